#include "cache_server/storage/eviction.h"

#include <algorithm>
#include <unordered_set>
#include <vector>

namespace stoker::cache_server {
namespace {

// Requests get their turn at the index between two steps.
constexpr size_t kItemsPerStep = 500;

}  // namespace

uint64_t used_bytes(const Counters& counters) {
  int64_t bytes = 0;
  for (const auto& [name, value] : counters) bytes += name.ends_with("/bytes") ? value : 0;
  return std::max<int64_t>(bytes, 0);
}

Freed evict(Storage& storage, uint64_t max_bytes, const std::stop_token& stop) {
  storage.flush();
  const Moment start = now();
  Freed freed;
  while (!stop.stop_requested()) {
    storage.flush();  // A long eviction must see what is being used meanwhile.
    uint64_t bytes = used_bytes(storage.index().counters());
    if (bytes <= max_bytes) break;
    std::vector<LastUse> oldest = storage.index().least_recently_used(kItemsPerStep);
    std::erase_if(oldest, [&](const LastUse& use) { return use.moment >= start; });
    if (oldest.empty()) break;

    // Read after the candidates. A later pin touches its items, and then they are not removed.
    const std::unordered_set<std::string> pinned = pinned_items(storage);
    Names names;
    for (const LastUse& use : oldest) names.push_back(use.name);
    const Items items = storage.find(names, Detail::kWithoutData);
    std::vector<LastUse> victims;
    Names spared;
    for (const LastUse& use : oldest) {
      if (bytes <= max_bytes) break;
      if (pinned.contains(use.name)) {
        spared.push_back(use.name);
        continue;
      }
      victims.push_back(use);
      if (items.contains(use.name)) bytes -= std::min(bytes, items.at(use.name).space());
    }
    storage.touch_now(spared);  // Out of the next step's way.
    for (const auto& [name, item] : storage.remove_unused(victims)) {
      ++freed.items;
      freed.bytes += item.space();
    }
  }
  return freed;
}

Freed sweep(Storage& storage, std::chrono::seconds older_than, const std::stop_token& stop) {
  storage.backends().directory.remove_leftovers(older_than);
  ObjectStore* const objects = storage.backends().objects.get();
  if (objects == nullptr) return {};

  Freed freed;
  std::vector<std::pair<ListedObject, ObjectOwner>> listed;
  const auto remove_orphans = [&] {
    Names names;
    for (const auto& [object, owner] : listed) names.push_back(owner.item);
    const Items items = storage.find(names, Detail::kWithoutData);
    std::erase_if(listed, [&](const auto& candidate) {
      const ObjectOwner& owner = candidate.second;
      return items.contains(owner.item) && items.at(owner.item).version == owner.version;
    });
    if (listed.empty()) return;
    // Read after the items, which Redis may just have lost: their objects are needed again.
    const std::unordered_set<std::string> pinned = pinned_items(storage);
    for (const auto& [object, owner] : listed) {
      if (pinned.contains(owner.item)) continue;
      objects->remove(object.name);
      ++freed.items;
      freed.bytes += object.size;
    }
    listed.clear();
  };
  const auto cutoff = std::chrono::system_clock::now() - older_than;
  objects->list("", [&](const ListedObject& object) {
    const std::optional<ObjectOwner> owner = owner_of(object.name);
    if (owner && object.written <= cutoff) listed.emplace_back(object, *owner);
    if (listed.size() == kItemsPerStep) remove_orphans();
    return !stop.stop_requested();
  });
  remove_orphans();
  return freed;
}

}  // namespace stoker::cache_server
