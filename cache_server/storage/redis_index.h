#pragma once

#include <memory>

#include "cache_server/storage/index.h"
#include "cache_server/storage/redis_address.h"

namespace stoker::cache_server {

// An index that any number of servers share. It needs Redis 7 or Valkey, though not yet running.
std::unique_ptr<Index> open_redis_index(RedisAddress address);

}  // namespace stoker::cache_server
