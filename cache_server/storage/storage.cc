#include "cache_server/storage/storage.h"

#include <algorithm>
#include <fstream>
#include <utility>

#include "artifact/error.h"

namespace stoker::cache_server {
namespace {

using artifact::StagedFile;

// Each failed attempt means that another writer has succeeded.
constexpr int kMaxAttempts = 64;
// Keeps one transaction from holding up uploads for long.
constexpr size_t kUsesPerWrite = 2000;

uint64_t size_of(const Payload& payload) {
  const auto* const bytes = std::get_if<std::string_view>(&payload);
  return bytes ? bytes->size() : std::filesystem::file_size(std::get<StagedFile*>(payload)->path());
}

std::string read(const Payload& payload, uint64_t offset, uint64_t length) {
  if (const auto* const bytes = std::get_if<std::string_view>(&payload)) {
    return std::string(bytes->substr(offset, length));
  }
  const std::filesystem::path& path = std::get<StagedFile*>(payload)->path();
  std::string bytes(length, '\0');
  std::ifstream file(path, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(offset));
  if (!file.read(bytes.data(), std::ssize(bytes))) artifact::throw_file_error("read", path);
  return bytes;
}

bool are_equal(const Content& stored, const Payload& payload) {
  constexpr uint64_t kStep = 4 << 20;
  if (stored.size() != size_of(payload)) return false;
  for (uint64_t done = 0; done < stored.size(); done += kStep) {
    const uint64_t length = std::min(kStep, stored.size() - done);
    if (stored.read(done, length) != read(payload, done, length)) return false;
  }
  return true;
}

}  // namespace

Storage::Storage(Backends backends, uint64_t hot_bytes)
    : backends_(std::move(backends)),
      records_(*backends_.index, backends_.backs_up_records ? backends_.objects.get() : nullptr,
               [this](const std::string& epoch) { restore_pinned(epoch); }),
      hot_(hot_bytes) {
  if (backends_.backs_up_records) pin_copies_.emplace(*backends_.index, *backends_.objects);
}

void Storage::restore() {
  const std::string epoch = records_.restore();
  if (pin_copies_) pin_copies_->restore(epoch);
}

void Storage::restore_pinned(const std::string& epoch) {
  try {
    if (pin_copies_) pin_copies_->restore(epoch);
  } catch (const artifact::DiskFullError&) {  // NOLINT(bugprone-empty-catch)
    // Eviction must be able to read the pins and make room. `restore` tries again.
  }
}

bool Storage::has_bytes(const std::string& name, const Item& item) {
  return !item.is_object || open_stored(name, item) != nullptr;
}

SharedContent Storage::open_stored(const std::string& name, const Item& item) {
  if (item.is_object) {
    ObjectStore* const objects = backends_.objects.get();
    return objects ? objects->open(object_name(name, item.version), item.size) : nullptr;
  }
  if (item.data.size() == item.size) return content_of(item.data);
  Items found = find({name}, Detail::kWithData);
  return found.empty() ? nullptr : content_of(std::move(found.at(name).data));
}

SharedContent Storage::open(const std::string& name, const Item& item, const Check& is_sound) {
  if (SharedContent hot = hot_.find(name, item.version)) return hot;
  SharedContent content = open_stored(name, item);
  if (content) content = hot_.add(name, item.version, std::move(content), is_sound);
  return content;
}

SharedContent Storage::open(const std::string& name, const Check& is_sound) {
  const LastUse start{name, now()};
  // An upload may replace the item between finding and opening it.
  for (std::string version;;) {
    const Items found = find({name}, Detail::kWithoutData);
    if (found.empty()) return nullptr;
    if (std::exchange(version, found.at(name).version) == found.at(name).version) break;
    if (SharedContent content = open(name, found.at(name), is_sound)) {
      mark_used(name);
      return content;
    }
  }
  // Its bytes are lost or damaged, so nothing that lists it should be a hit.
  remove_unused({&start, 1});
  return nullptr;
}

std::map<std::string, SharedContent> Storage::open_all(const Items& items) {
  std::map<std::string, SharedContent> contents;
  Names cold;
  for (const auto& [name, item] : items) {
    if (SharedContent hot = hot_.find(name, item.version)) {
      contents.emplace(name, std::move(hot));
    } else {
      cold.push_back(name);
    }
  }
  for (const auto& [name, item] : find(cold, Detail::kWithData)) {
    if (SharedContent content = open(name, item)) contents.emplace(name, std::move(content));
  }
  return contents;
}

Item Storage::item_for(const Write& write) const {
  Item item{.version = artifact::random_name(),
            .size = size_of(*write.payload),
            .compile_ms = write.compile_ms};
  item.is_object = write.is_blob && backends_.objects && item.size > backends_.max_index_blob_bytes;
  if (!item.is_object) item.data = read(*write.payload, 0, item.size);
  return item;
}

void Storage::update(const Names& names, Detail detail, const Plan& plan) {
  Items uploaded;  // Objects that the index does not name yet. They serve every attempt.
  // Redis may have made a change whose answer was lost.
  const auto forget_named = [&](const Items& present) {
    std::erase_if(uploaded, [&](const auto& own) {
      return present.contains(own.first) && present.at(own.first).version == own.second.version;
    });
  };
  bool is_in_doubt = false;
  const auto discard_uploaded = [&] {
    for (const auto& [name, item] : uploaded) discard(name, item);
  };
  try {
    for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
      const Items present = find(names, detail);
      forget_named(present);
      is_in_doubt = false;
      std::vector<Change> changes;
      std::vector<NewObject> objects;
      for (const Write& write : plan(present)) {
        const auto old = present.find(write.name);
        Change& change = changes.emplace_back(
            Change{write.name, old == present.end() ? "" : old->second.version});
        // A blob must not be evicted ahead of the entries that came with it.
        change.moment = write.is_blob ? 0 : -1;
        if (!write.payload) continue;
        if (const auto earlier = uploaded.find(write.name); earlier != uploaded.end()) {
          change.item = earlier->second;
        } else if ((change.item = item_for(write))->is_object) {
          uploaded.emplace(write.name, *change.item);
          objects.push_back({object_name(write.name, change.item->version), *write.payload});
        }
      }
      // Objects are durable before the index names them.
      if (!objects.empty()) backends_.objects->put(objects);
      const Moment moment = now();
      for (Change& change : changes) change.moment += moment;
      is_in_doubt = true;
      if (!changes.empty() && !index().apply(changes)) continue;

      for (const Change& change : changes) {
        if (!change.item) continue;
        uploaded.erase(change.name);
        if (present.contains(change.name)) discard(change.name, present.at(change.name));
      }
      discard_uploaded();
      return;
    }
    throw Error("too many writers are changing the same items");
  } catch (const artifact::DiskFullError&) {
    forget_named(find(names, Detail::kWithoutData));
    discard_uploaded();
    throw;
  } catch (...) {
    // A change that timed out may still be made. If it is not, the sweep takes its objects.
    if (!is_in_doubt) discard_uploaded();
    throw;
  }
}

void Storage::replace(const Write& write) {
  update({write.name}, Detail::kWithoutData, [&](const Items& present) {
    // Replacing an S3 object cuts off whoever is reading it, so the same bytes are left alone.
    const SharedContent stored =
        present.empty() ? nullptr : open_stored(write.name, present.at(write.name));
    return std::vector{stored && are_equal(*stored, *write.payload) ? Write{write.name} : write};
  });
}

Items Storage::remove_unused(std::span<const LastUse> uses) {
  Names names;
  for (const LastUse& use : uses) names.push_back(use.name);
  Items present = find(names, Detail::kWithoutData);
  Items removed;
  for (const std::string& name : index().remove_unused(uses)) removed.insert(present.extract(name));
  for (const auto& [name, item] : removed) discard(name, item);
  return removed;
}

void Storage::remove(const Names& names) {
  std::vector<LastUse> uses;
  for (const std::string& name : names) uses.push_back({name, INT64_MAX});
  remove_unused(uses);
}

void Storage::touch_now(const Names& names) {
  std::vector<LastUse> uses;
  for (const std::string& name : names) uses.push_back({name, now()});
  if (!uses.empty()) index().touch(uses);
}

void Storage::discard(const std::string& name, const Item& item) noexcept {
  hot_.forget(name);
  try {
    if (item.is_object && backends_.objects) {
      backends_.objects->remove(object_name(name, item.version));
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // It is an orphan now, and the next sweep removes it.
  }
}

SharedContent Storage::open_hot(const std::string& name) {
  SharedContent content = hot_.find_recent(name);
  if (content) mark_used(name);
  return content;
}

void Storage::mark_used(const std::string& name) {
  const Moment moment = now();
  const std::scoped_lock lock(pending_mutex_);
  pending_uses_[name] = moment;
}

void Storage::count(const std::string& counter, int64_t amount) {
  if (amount == 0) return;
  const std::scoped_lock lock(pending_mutex_);
  pending_counts_[counter] += amount;
}

void Storage::flush() {
  // Whoever returns from here may rely on all earlier uses, even those that another flush took.
  const std::scoped_lock flushing(flushing_);
  std::unordered_map<std::string, Moment> moments;
  Counters counts;
  {
    const std::scoped_lock lock(pending_mutex_);
    moments.swap(pending_uses_);
    counts.swap(pending_counts_);
  }
  if (!counts.empty()) index().add_to_counters(counts);
  std::vector<LastUse> uses;
  for (const auto& [name, moment] : moments) uses.push_back({name, moment});
  for (size_t done = 0; done < uses.size(); done += kUsesPerWrite) {
    index().touch(std::span(uses).subspan(done, std::min(kUsesPerWrite, uses.size() - done)));
  }
}

void Storage::check_ready() {
  index().check();
  if (backends_.objects) backends_.objects->check();
}

}  // namespace stoker::cache_server
