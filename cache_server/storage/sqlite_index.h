#pragma once

#include <memory>

#include "artifact/store/store_directory.h"
#include "cache_server/storage/index.h"

namespace stoker::cache_server {

// The index of a single server, in its directory. Every change is synced before it returns, and
// reads do not wait for that. Throws `Error` if another server is using the directory.
std::unique_ptr<Index> open_sqlite_index(const artifact::StoreDirectory& directory);

}  // namespace stoker::cache_server
