#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "artifact/digest.h"
#include "cache_server/http/message.h"
#include "cache_server/storage/storage.h"

namespace stoker::cache_server {

// One namespace of Bazel's remote cache. Methods throw `http::Refusal` for a bad upload.
class BazelCache {
 public:
  BazelCache(Storage& storage, std::string_view space) : storage_(storage), space_(space) {}

  // Nothing unless every file that it lists is there too: Bazel fails a build over a missing one.
  std::optional<std::string> find_action(const artifact::Digest& key);
  // Actions need not be reproducible, so a later result replaces an earlier one.
  void put_action(const artifact::Digest& key, std::string_view result);

  SharedContent open_file(const artifact::Digest& digest);
  // Takes a file of any size in little memory. Does not block until the work runs.
  http::Work receive_file(const artifact::Digest& digest, uint64_t max_bytes);

 private:
  Storage& storage_;
  std::string space_;
};

}  // namespace stoker::cache_server
