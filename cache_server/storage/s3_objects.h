#pragma once

#include <memory>

#include "cache_server/storage/object_store.h"
#include "cache_server/storage/s3_account.h"

namespace stoker::cache_server {

// Objects in a bucket that exists, under a prefix that belongs to one cache.
std::unique_ptr<ObjectStore> open_s3_objects(S3Address address);

}  // namespace stoker::cache_server
