#include "artifact/store/entry.h"

#include "artifact/compression.h"
#include "artifact/error.h"
#include "artifact/store/wire.h"

namespace stoker::artifact {
namespace {

constexpr WireFormat kEntryFormat{.name = "cache entry", .magic = "STKE", .version = 1};

void check_limits(const Entry& entry) {
  uint64_t total = 0;
  for (const BlobRef& blob : entry) {
    if (blob.size > kMaxBlobBytes) {
      throw Error("a blob of " + std::to_string(blob.size) + " bytes is over the limit of " +
                  std::to_string(kMaxBlobBytes));
    }
    total += blob.size;
  }
  if (total > kMaxEntryBytes) {
    throw Error("a cache entry of " + std::to_string(total) + " bytes is over the limit of " +
                std::to_string(kMaxEntryBytes));
  }
}

}  // namespace

std::string encode_entry(const Digest& key, const Entry& entry) {
  check_limits(entry);
  WireWriter out(kEntryFormat);
  out.digest(key);
  out.integer(entry.size());
  for (const BlobRef& blob : entry) {
    out.digest(blob.digest);
    out.integer(blob.size);
  }
  out.digest(Digest::of(out.written()));
  return std::move(out).finish();
}

std::pair<Digest, Entry> decode_entry(std::string_view record) {
  WireReader in(kEntryFormat, record);
  const Digest key = in.digest();
  Entry entry;
  for (uint64_t left = in.integer(); left > 0; --left) {
    entry.push_back({.digest = in.digest(), .size = in.integer()});
  }
  const Digest checksum = Digest::of(in.consumed());
  if (in.digest() != checksum) in.fail("does not match its checksum");
  in.expect_end();
  check_limits(entry);
  return {key, std::move(entry)};
}

std::optional<Entry> decode_stored_entry(const Digest& key, std::string_view record) {
  try {
    auto [stored_key, entry] = decode_entry(record);
    if (stored_key != key) return std::nullopt;
    return std::move(entry);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<std::string> open_blob(const BlobRef& blob, std::string_view frame) {
  try {
    std::string data = decompress(frame, blob.size);
    if (data.size() != blob.size || Digest::of(data) != blob.digest) return std::nullopt;
    return data;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace stoker::artifact
