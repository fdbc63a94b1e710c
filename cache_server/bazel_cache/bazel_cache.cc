#include "cache_server/bazel_cache/bazel_cache.h"

#include <memory>
#include <utility>

#include "artifact/sha256.h"
#include "cache_server/bazel_cache/action_result.h"

namespace stoker::cache_server {
namespace {

using artifact::BlobRef;
using artifact::Digest;

constexpr uint64_t kMaxTreeBytes = 64 << 20;

class FileUpload {
 public:
  FileUpload(Storage& storage, std::string name, const Digest& digest)
      : storage_(storage), name_(std::move(name)), digest_(digest) {}

  void add(std::string_view piece) {
    if (!file_) file_.emplace(storage_.stage());
    hash_.add(piece);
    file_->append(piece);
    // Or the last sync would have gigabytes to write, with the client waiting.
    if (++pieces_ % kPiecesPerSync == 0) file_->start_sync();
  }

  void finish(std::string_view rest) {
    file_ ? add(rest) : hash_.add(rest);
    if (const Digest found = hash_.finish(); found != digest_) {
      throw http::Refusal(400, "the upload's SHA-256 is " + found.hex() + ", not " + digest_.hex());
    }
    storage_.replace({name_, file_ ? Payload(&*file_) : Payload(rest)});
  }

 private:
  static constexpr int kPiecesPerSync = 32;

  Storage& storage_;
  std::string name_;
  Digest digest_;
  artifact::Sha256 hash_;
  std::optional<artifact::StagedFile> file_;
  uint64_t pieces_ = 0;
};

template <typename Result>
std::optional<Result> read_stored(Result (*read)(std::string_view), std::string_view message) {
  try {
    return read(message);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::optional<std::string> BazelCache::find_action(const Digest& key) {
  const std::string name = item_name(space_, kind::kAction, key);
  Items found = storage_.find({name}, Detail::kWithData);
  if (found.empty()) return std::nullopt;
  std::string& result = found.at(name).data;
  std::optional<ActionOutputs> outputs = read_stored(read_action_result, result);
  if (!outputs) return std::nullopt;
  storage_.mark_used(name);

  for (const BlobRef& blob : outputs->trees) {
    const SharedContent tree = open_file(blob.digest);
    if (!tree || tree->size() > kMaxTreeBytes) return std::nullopt;
    const auto files = read_stored(read_tree, tree->read(0, tree->size()));
    if (!files) return std::nullopt;
    outputs->files.insert(outputs->files.end(), files->begin(), files->end());
    outputs->files.push_back(blob);  // It may have come from memory, and be gone from storage.
  }
  Names names;
  for (const BlobRef& blob : outputs->files) {
    names.push_back(item_name(space_, kind::kFile, blob.digest));
  }
  const Items files = storage_.find(names, Detail::kWithoutData);
  for (const std::string& file : names) {
    if (!files.contains(file) || !storage_.has_bytes(file, files.at(file))) return std::nullopt;
    storage_.mark_used(file);  // Bazel may fetch it much later in the build.
  }
  return std::move(result);
}

void BazelCache::put_action(const Digest& key, std::string_view result) {
  try {
    read_action_result(result);
  } catch (const Error& error) {
    throw http::Refusal(400, std::string("the body is not an ActionResult: ") + error.what());
  }
  storage_.replace(
      {.name = item_name(space_, kind::kAction, key), .payload = result, .is_blob = false});
}

SharedContent BazelCache::open_file(const Digest& digest) {
  if (digest == Digest::of("")) return content_of("");
  return storage_.open(item_name(space_, kind::kFile, digest),
                       [&](std::string_view bytes) { return Digest::of(bytes) == digest; });
}

http::Work BazelCache::receive_file(const Digest& digest, uint64_t max_bytes) {
  const auto upload =
      std::make_shared<FileUpload>(storage_, item_name(space_, kind::kFile, digest), digest);
  return {.max_body_bytes = max_bytes,
          .finish =
              [upload](std::string_view rest) {
                upload->finish(rest);
                return http::Response();
              },
          .consume = [upload](std::string_view piece) { upload->add(piece); }};
}

}  // namespace stoker::cache_server
