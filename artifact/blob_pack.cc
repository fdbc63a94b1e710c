#include "artifact/blob_pack.h"

#include <fmt/format.h>

#include <bit>
#include <cstring>
#include <ranges>
#include <vector>

#include "artifact/compression.h"
#include "artifact/error.h"
#include "artifact/file_kind.h"

namespace stoker::artifact {
namespace {

static_assert(std::endian::native == std::endian::little);

// As in PNG, a transfer that mangles line ends or high bits shows in the first bytes.
constexpr std::string_view kMagic = "\x89STK\r\n\x1a\n";
constexpr uint32_t kVersion = 1;

template <class T>
void append(std::string& bytes, const T& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void append_blob(std::string& bytes, const Digest& digest, std::string_view blob) {
  const std::string frame = compress(blob);
  append(bytes, digest.bytes);
  append<uint64_t>(bytes, blob.size());
  append<uint64_t>(bytes, frame.size());
  bytes += frame;
}

[[noreturn]] void fail_damaged(std::string_view problem) {
  throw Error(fmt::format("is damaged: {}. Build or copy it again.", problem));
}

struct Record {
  Digest digest;
  uint64_t size;
  std::string_view frame;

  std::string contents() const {
    std::string blob;
    try {
      blob = decompress(frame, size);
    } catch (const Error& error) {
      fail_damaged(error.what());
    }
    if (blob.size() != size || Digest::of(blob) != digest) fail_damaged("a digest is wrong");
    return blob;
  }
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  bool done() const { return rest_.empty(); }

  std::string_view take(uint64_t size) {
    if (size > rest_.size()) throw Error("is cut short. Build or copy it again.");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  template <class T>
  T take() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  Record take_record() {
    const Digest digest{take<decltype(Digest::bytes)>()};
    const auto size = take<uint64_t>();
    const std::string_view frame = take(take<uint64_t>());
    if (size > allowance_) fail_damaged("it claims to hold more than 16 GiB");
    allowance_ -= size;
    return {digest, size, frame};
  }

 private:
  std::string_view rest_;
  uint64_t allowance_ = kMaxBundleContents;
};

}  // namespace

std::string encode_pack(const BlobPack& pack) {
  std::string bytes(kMagic);
  append(bytes, kVersion);
  append(bytes, static_cast<uint32_t>(pack.blobs.size()));
  append_blob(bytes, Digest::of(pack.manifest), pack.manifest);
  for (const auto& [digest, blob] : pack.blobs) append_blob(bytes, digest, blob);
  return bytes;
}

BlobPack decode_pack(std::string_view bytes) {
  if (bytes.empty() || !kMagic.starts_with(bytes.substr(0, 4))) {
    throw Error(
        fmt::format("is not a Stoker bundle: it is {}.\n`stoker compile` and the "
                    "stoker_model rule write bundles.",
                    describe_file_kind(bytes)));
  }
  Reader reader(bytes);
  if (reader.take(kMagic.size()) != kMagic) throw Error("is damaged. Was it copied as text?");
  if (const auto version = reader.take<uint32_t>(); version != kVersion) {
    throw Error(fmt::format("has bundle format {}, but this Stoker reads format {}. {}", version,
                            kVersion, version > kVersion ? "Upgrade Stoker." : "Build it again."));
  }
  const auto count = reader.take<uint32_t>();
  // The sizes are all checked before any time is spent on decompressing.
  std::vector<Record> records;
  while (records.size() <= count) records.push_back(reader.take_record());
  if (!reader.done()) fail_damaged("it goes on after its end");
  BlobPack pack{.manifest = records.front().contents(), .blobs = {}};
  for (const Record& record : records | std::views::drop(1)) {
    pack.blobs.emplace(record.digest, record.contents());
  }
  return pack;
}

}  // namespace stoker::artifact
