#include "cache_server/storage/backends.h"

#include "cache_server/storage/file_objects.h"
#include "cache_server/storage/redis_index.h"
#include "cache_server/storage/s3_objects.h"
#include "cache_server/storage/sqlite_index.h"

namespace stoker::cache_server {
namespace {

constexpr artifact::StoreFormat kFormat{.kind = "server", .version = 2};

// Most kernels are below this, so that a hit seldom waits for S3.
constexpr uint64_t kSmallBlobBytes = 256 << 10;
// Redis serves nobody else while it takes a blob.
constexpr uint64_t kMaxRedisBlobBytes = 64 << 20;
// The most that S3 takes in one request.
constexpr uint64_t kMaxObjectBytes = uint64_t{5} << 30;

}  // namespace

Backends open_backends(const BackendSettings& settings) {
  Backends backends{.directory = {std::filesystem::absolute(settings.directory), kFormat},
                    .max_blob_bytes = kMaxObjectBytes};
  backends.directory.claim();
  backends.index =
      settings.redis ? open_redis_index(*settings.redis) : open_sqlite_index(backends.directory);
  if (settings.s3) {
    backends.objects = open_s3_objects(*settings.s3);
    backends.max_index_blob_bytes = kSmallBlobBytes;
    backends.backs_up_records = settings.redis.has_value();
  } else if (settings.redis) {
    // A file would be hidden from the other servers.
    backends.max_blob_bytes = kMaxRedisBlobBytes;
  } else {
    backends.objects = open_file_objects(backends.directory);
  }
  return backends;
}

}  // namespace stoker::cache_server
