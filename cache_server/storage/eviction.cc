#include "cache_server/storage/eviction.h"

#include <algorithm>
#include <unordered_set>
#include <vector>

#include "artifact/store/settings_text.h"

namespace stoker::cache_server {
namespace {

// Requests get their turn at the index between two steps.
constexpr size_t kItemsPerStep = 500;

std::unordered_set<std::string> pinned_items(Storage& storage) {
  std::unordered_set<std::string> items;
  for (const auto& [name, lines] : storage.records().list(kPinsTable)) {
    for (std::string& item : artifact::split(lines, "\n")) items.insert(std::move(item));
  }
  return items;
}

void touch_now(Storage& storage, const Names& items) {
  std::vector<LastUse> uses;
  for (const std::string& item : items) uses.push_back({item, now()});
  if (!uses.empty()) storage.index().touch(uses);
}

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
    touch_now(storage, spared);  // Out of the next step's way.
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
    for (const auto& [object, owner] : listed) {
      if (items.contains(owner.item) && items.at(owner.item).version == owner.version) continue;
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

bool pin(Storage& storage, const std::string& name, const Names& items) {
  const std::string before = storage.records().get(kPinsTable, name);
  std::string lines;
  for (const std::string& item : items) lines += item + "\n";
  // The old items stay listed until the new ones are known to be safe.
  storage.records().set(kPinsTable, name, before + lines);
  touch_now(storage, items);
  const Items present = storage.find(items, Detail::kWithoutData);
  const bool is_whole =
      std::ranges::all_of(items, [&](const std::string& item) { return present.contains(item); });
  if (!is_whole || !before.empty())
    storage.records().set(kPinsTable, name, is_whole ? lines : before);
  return is_whole;
}

bool unpin(Storage& storage, const std::string& name) {
  if (storage.records().get(kPinsTable, name).empty()) return false;
  storage.records().set(kPinsTable, name, "");
  return true;
}

}  // namespace stoker::cache_server
