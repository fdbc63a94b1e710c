#include "cache_server/storage/pins.h"

#include "artifact/error.h"
#include "artifact/store/batch.h"
#include "artifact/store/settings_text.h"

namespace stoker::cache_server {
namespace {

Names listed_in(const std::string& record) { return artifact::split(record, "\n"); }

// `items` in their order, then the blobs that the entries among them list now, each once.
Names with_blobs(Storage& storage, const Names& items) {
  Names all;
  std::unordered_set<std::string> seen;
  const auto add = [&](const std::string& item) {
    if (seen.insert(item).second) all.push_back(item);
  };
  for (const std::string& item : items) add(item);
  Names entries = all;
  std::erase_if(entries, [](const std::string& item) { return kind_of(item) != kind::kEntry; });
  for (const auto& [name, item] : storage.find(entries, Detail::kWithData)) {
    try {
      for (const auto& [key, entry] : artifact::decode_batch(item.data).entries) {
        for (const artifact::BlobRef& blob : entry)
          add(item_name(namespace_of(name), kind::kBlob, blob.digest));
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // A damaged entry is a miss, and needs no blobs.
    }
  }
  return all;
}

}  // namespace

bool pin(Storage& storage, const std::string& name, const Names& items) {
  const std::string epoch = storage.records().restore();
  const std::string before = storage.records().get(kPinsTable, name);
  const Names all = with_blobs(storage, items);
  std::string lines;
  for (const std::string& item : all) lines += item + "\n";
  // The old items stay listed until the new ones are known to be safe.
  storage.records().set(kPinsTable, name, before + lines);
  storage.touch_now(all);
  const bool is_whole = storage.find(all, Detail::kWithoutData).size() == all.size();
  if (is_whole && storage.pin_copies()) {
    storage.pin_copies()->save(name, with_blobs(storage, listed_in(before + lines)), epoch);
  }
  if (!is_whole || !before.empty())
    storage.records().set(kPinsTable, name, is_whole ? lines : before);
  return is_whole;
}

bool unpin(Storage& storage, const std::string& name) {
  if (storage.records().get(kPinsTable, name).empty()) return false;
  storage.records().set(kPinsTable, name, "");
  if (storage.pin_copies()) storage.pin_copies()->remove(name);
  return true;
}

std::unordered_set<std::string> pinned_items(Storage& storage) {
  Names listed;
  for (const auto& [name, record] : storage.records().list(kPinsTable)) {
    for (std::string& item : listed_in(record)) listed.push_back(std::move(item));
  }
  const Names all = with_blobs(storage, listed);
  return {all.begin(), all.end()};
}

void save_pins(Storage& storage) {
  if (!storage.pin_copies()) return;
  const std::string epoch = storage.records().restore();
  for (const auto& [name, record] : storage.records().list(kPinsTable)) {
    storage.pin_copies()->save(name, with_blobs(storage, listed_in(record)), epoch);
  }
}

}  // namespace stoker::cache_server
