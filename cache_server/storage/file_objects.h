#pragma once

#include <memory>

#include "artifact/store/store_directory.h"
#include "cache_server/storage/object_store.h"

namespace stoker::cache_server {

// Objects as files, under blobs/ in the server's directory.
std::unique_ptr<ObjectStore> open_file_objects(const artifact::StoreDirectory& directory);

}  // namespace stoker::cache_server
