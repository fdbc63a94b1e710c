#pragma once

#include <string>
#include <unordered_set>

#include "cache_server/storage/storage.h"

// A pin keeps items from eviction and, with Redis and S3, from being lost with Redis's data. A
// pinned entry stands for its blobs too, whichever they are at the time.
namespace stoker::cache_server {

inline const std::string kPinsTable = "pins";

// Pins `items`, in place of whatever the pin listed before. Returns false, and changes nothing, if
// any of them is absent.
bool pin(Storage& storage, const std::string& name, const Names& items);
// Returns whether there was such a pin.
bool unpin(Storage& storage, const std::string& name);

std::unordered_set<std::string> pinned_items(Storage& storage);

// Saves to S3 what has become of pinned items since: a purge, a rebuild or a new signature.
void save_pins(Storage& storage);

}  // namespace stoker::cache_server
