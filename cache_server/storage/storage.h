#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "artifact/store/store_directory.h"
#include "cache_server/storage/hot_cache.h"
#include "cache_server/storage/index.h"
#include "cache_server/storage/object_store.h"
#include "cache_server/storage/pin_copies.h"
#include "cache_server/storage/records.h"

namespace stoker::cache_server {

struct Backends {
  artifact::StoreDirectory directory;  // For uploads in progress, at least.
  std::unique_ptr<Index> index;
  std::unique_ptr<ObjectStore> objects;  // Without one, everything goes into the index.
  uint64_t max_index_blob_bytes = 0;     // Larger blobs are objects.
  uint64_t max_blob_bytes = 0;
  bool backs_up_records = false;
};

// What a write does to one item.
struct Write {
  std::string name;
  std::optional<Payload> payload;  // Without one, the item stays, and is only marked used.
  uint64_t compile_ms = 0;
  bool is_blob = true;  // Otherwise it is kept in the index whatever its size.
};

// The one interface to whatever a server stands on: items, with the hot ones in memory, and
// records. Thread-safe. Methods may block, and throw as `Index` does, unless they say otherwise.
class Storage {
 public:
  Storage(Backends backends, uint64_t hot_bytes);

  // These two do not count as uses.
  Items find(const Names& names, Detail detail) {
    return names.empty() ? Items() : index().find(names, detail);
  }
  bool has_bytes(const std::string& name, const Item& item);

  // An item's bytes, which become hot, or null if they are gone. `is_sound` is asked about them as
  // they enter memory.
  using Check = HotCache::Check;
  SharedContent open(const std::string& name, const Item& item, const Check& is_sound = {});
  // Finds the item first, and counts as a use.
  SharedContent open(const std::string& name, const Check& is_sound = {});
  // Fetches those that are in the index together, and leaves out those that are gone.
  std::map<std::string, SharedContent> open_all(const Items& items);
  // From the back end itself.
  SharedContent open_stored(const std::string& name, const Item& item);

  // Calls `plan` with those of `names` that exist, and makes its writes durable together, or not
  // at all. If another writer gets in between, it is called again.
  using Plan = std::function<std::vector<Write>(const Items&)>;
  void update(const Names& names, Detail detail, const Plan& plan);
  void replace(const Write& write);
  // Removes those that have not been used since the given moments, and returns them.
  Items remove_unused(std::span<const LastUse> uses);
  void remove(const Names& names);
  // A use that the index knows of on return.
  void touch_now(const Names& names);

  // These three never block or fail. Uses and counts reach the index with the next `flush`.
  SharedContent open_hot(const std::string& name);
  void mark_used(const std::string& name);
  void count(const std::string& counter, int64_t amount);
  void flush();

  void check_ready();
  // Copies back from S3 the records and pinned items that Redis has lost, if any.
  void restore();

  artifact::StagedFile stage() const { return backends_.directory.stage(""); }
  const Backends& backends() const { return backends_; }
  Index& index() { return *backends_.index; }
  Records& records() { return records_; }
  // Only where the records are backed up.
  std::optional<PinCopies>& pin_copies() { return pin_copies_; }
  uint64_t hot_bytes() const { return hot_.bytes(); }

 private:
  void restore_pinned(const std::string& epoch);
  Item item_for(const Write& write) const;
  void discard(const std::string& name, const Item& item) noexcept;

  Backends backends_;
  std::optional<PinCopies> pin_copies_;
  Records records_;
  HotCache hot_;
  std::mutex flushing_;
  std::mutex pending_mutex_;
  std::unordered_map<std::string, Moment> pending_uses_;
  Counters pending_counts_;
};

}  // namespace stoker::cache_server
