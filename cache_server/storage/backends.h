#pragma once

#include <filesystem>
#include <optional>

#include "cache_server/storage/redis_address.h"
#include "cache_server/storage/s3_account.h"
#include "cache_server/storage/storage.h"

namespace stoker::cache_server {

struct BackendSettings {
  std::filesystem::path directory;
  std::optional<RedisAddress> redis;
  std::optional<S3Address> s3;
};

// Creates the directory if need be. Throws `Error` if it is in use, or holds another format.
// Redis and S3 may be down: storage is then not ready until they are up.
Backends open_backends(const BackendSettings& settings);

}  // namespace stoker::cache_server
