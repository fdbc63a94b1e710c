#include "cache_server/storage/hot_cache.h"

#include <utility>

#include "cache_server/storage/memory_file.h"

namespace stoker::cache_server {
namespace {

// How long another server's eviction or repair may go unnoticed.
constexpr std::chrono::seconds kConfirmedFor{10};
// No blob may take more than this part of the cache.
constexpr uint64_t kLargestShare = 4;
constexpr uint64_t kSlotBytes = 512;
// From here on, saving the copy into the socket is worth a descriptor.
constexpr uint64_t kMemoryFileBytes = 1 << 20;

class StringContent : public Content {
 public:
  explicit StringContent(std::string bytes) : bytes_(std::move(bytes)) {}

  uint64_t size() const override { return bytes_.size(); }
  std::string read(uint64_t offset, uint64_t length) const override {
    return bytes_.substr(offset, length);
  }
  std::optional<std::string_view> in_memory() const override { return bytes_; }

 private:
  std::string bytes_;
};

// Gives its bytes back to the cache when the last reader lets go.
struct Resident {
  Resident(std::atomic<uint64_t>& total, uint64_t bytes) : total(total), bytes(bytes) {}
  Resident(const Resident&) = delete;
  Resident& operator=(const Resident&) = delete;
  ~Resident() { total -= bytes; }

  std::atomic<uint64_t>& total;
  uint64_t bytes;
  std::unique_ptr<Content> content;
};

}  // namespace

SharedContent content_of(std::string bytes) {
  return std::make_shared<StringContent>(std::move(bytes));
}

SharedContent HotCache::find(const std::string& name, const std::string& version) {
  const std::scoped_lock lock(mutex_);
  Slot* const slot = use(name);
  if (slot == nullptr || slot->version != version) return nullptr;
  slot->confirmed = Clock::now();
  return slot->content;
}

SharedContent HotCache::find_recent(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  const Slot* const slot = use(name);
  return slot != nullptr && Clock::now() - slot->confirmed < kConfirmedFor ? slot->content
                                                                           : nullptr;
}

SharedContent HotCache::add(const std::string& name, const std::string& version,
                            SharedContent source, const Check& is_sound) {
  forget(name);
  const uint64_t bytes = source->size() + kSlotBytes;
  if (bytes > capacity_ / kLargestShare || !reserve(bytes)) return source;
  const auto resident = std::make_shared<Resident>(bytes_, bytes);
  resident->content = source->size() >= kMemoryFileBytes
                          ? copy_to_memory_file(*source)
                          : std::make_unique<StringContent>(source->read(0, source->size()));
  if (!resident->content) return source;
  if (is_sound && !is_sound(*resident->content->in_memory())) return nullptr;
  SharedContent copy(resident, resident->content.get());

  const std::scoped_lock lock(mutex_);
  if (!by_name_.contains(name)) {
    slots_.push_front({name, version, copy, Clock::now()});
    by_name_.emplace(slots_.front().name, slots_.begin());
  }
  return copy;
}

void HotCache::forget(const std::string& name) {
  std::list<Slot> removed;  // Freed after the lock, which an I/O thread may be waiting for.
  const std::scoped_lock lock(mutex_);
  if (const auto found = by_name_.extract(name)) {
    removed.splice(removed.end(), slots_, found.mapped());
  }
}

HotCache::Slot* HotCache::use(const std::string& name) {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) return nullptr;
  slots_.splice(slots_.begin(), slots_, found->second);
  return &slots_.front();
}

bool HotCache::reserve(uint64_t bytes) {
  while (true) {
    std::string oldest;
    {
      const std::scoped_lock lock(mutex_);
      if (bytes_ + bytes <= capacity_) {
        bytes_ += bytes;
        return true;
      }
      if (slots_.empty()) return false;
      oldest = slots_.back().name;
    }
    forget(oldest);
  }
}

}  // namespace stoker::cache_server
