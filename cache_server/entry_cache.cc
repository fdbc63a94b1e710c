#include "cache_server/entry_cache.h"

#include <algorithm>
#include <deque>
#include <set>
#include <utility>

#include "artifact/error.h"
#include "cache_server/storage/pins.h"

namespace stoker::cache_server {
namespace {

using artifact::Batch;
using artifact::BlobRef;
using artifact::Digest;
using artifact::Entry;
using artifact::Signatures;

template <typename Value>
Value value_or_empty(const std::map<Digest, Value>& map, const Digest& key) {
  const auto found = map.find(key);
  return found == map.end() ? Value() : found->second;
}

std::optional<std::string> bytes_of(const SharedContent& content) {
  return content ? std::optional(content->read(0, content->size())) : std::nullopt;
}

// An entry is stored as a batch of itself, without frames.
std::string encode_stored(const Digest& key, const Entry& entry, const Signatures& fresh,
                          Signatures kept) {
  // The earliest stay, or any writer could push a trusted one out with keys of its own.
  for (const auto& [signer, signature] : fresh) {
    if (kept.size() < artifact::kMaxSignatures || kept.contains(signer)) kept[signer] = signature;
  }
  return encode_batch(Batch{.entries = {{key, entry}}, .signatures = {{key, std::move(kept)}}});
}

}  // namespace

Batch EntryCache::lookup(Keys keys, uint64_t max_bytes) {
  Batch found = find(keys);
  if (found.entries.empty()) return found;
  for (const auto& [key, entry] : found.entries) {
    storage_.mark_used(item_name(space_, kind::kEntry, key));
  }
  const Items blobs = storage_.find(blob_names(found.entries), Detail::kWithoutData);
  Items small;  // Fetched together, which saves a round trip to Redis for each.
  uint64_t small_bytes = 0;
  for (const auto& [name, item] : blobs) {
    storage_.mark_used(name);
    if (!item.is_object && (small_bytes += item.size) <= max_bytes) small.emplace(name, item);
  }
  const std::map<std::string, SharedContent> fetched = storage_.open_all(small);

  const auto read_frame = [&](const Digest& digest) -> std::optional<std::string> {
    const auto blob = blobs.find(item_name(space_, kind::kBlob, digest));
    if (blob == blobs.end()) return std::nullopt;
    if (blob->second.compile_ms > 0) found.compile_ms[digest] = blob->second.compile_ms;
    return bytes_of(fetched.contains(blob->first) ? fetched.at(blob->first)
                                                  : storage_.open(blob->first, blob->second));
  };
  Batch whole = artifact::gather(std::move(found.entries), read_frame, max_bytes);
  whole.signatures = std::move(found.signatures);
  whole.compile_ms = std::move(found.compile_ms);
  const std::vector<Digest> sent = keys_of(whole.entries);
  return subset(std::move(whole), sent);
}

std::vector<Digest> EntryCache::missing(Keys keys,
                                        const std::optional<artifact::PublicKey>& signer) {
  const Batch found = find(keys);
  Items blobs = storage_.find(blob_names(found.entries), Detail::kWithoutData);
  std::erase_if(blobs,
                [&](const auto& blob) { return !storage_.has_bytes(blob.first, blob.second); });
  const auto is_stored = [&](const BlobRef& blob) {
    return blobs.contains(item_name(space_, kind::kBlob, blob.digest));
  };
  std::vector<Digest> wanted;
  for (const Digest& key : keys) {
    const auto entry = found.entries.find(key);
    if (entry == found.entries.end() || !std::ranges::all_of(entry->second, is_stored) ||
        (signer && !value_or_empty(found.signatures, key).contains(*signer))) {
      wanted.push_back(key);
    } else {
      // A local hit is a use too, or what everyone builds daily would be the first to go.
      storage_.mark_used(item_name(space_, kind::kEntry, key));
    }
  }
  for (const auto& [name, item] : blobs) storage_.mark_used(name);
  std::erase_if(wanted, [&](const Digest& key) {
    std::vector<Digest> lacking{key};
    for (const BlobRef& blob : value_or_empty(found.entries, key)) {
      if (!is_stored(blob)) lacking.push_back(blob.digest);
    }
    return !storage_.find(names_of(kind::kPurged, lacking), Detail::kWithoutData).empty();
  });
  return wanted;
}

artifact::LeaseAnswer EntryCache::lease(Keys keys, const LeaseRequest& request,
                                        uint64_t max_bytes) {
  // In this order: a holder stores its result before its lease ends, so none can slip between.
  const Names leased = storage_.index().lease(names_of(kind::kEntry, keys), request);
  const std::set<std::string> granted(leased.begin(), leased.end());
  artifact::LeaseAnswer answer{.found = request.count > 0 ? lookup(keys, max_bytes) : Batch()};
  Names needless;
  for (const Digest& key : keys) {
    std::string name = item_name(space_, kind::kEntry, key);
    if (!granted.contains(name)) continue;
    if (answer.found.entries.contains(key)) {
      needless.push_back(std::move(name));
    } else {
      answer.granted.push_back(key);
    }
  }
  storage_.index().end_leases(needless);
  return answer;
}

void EntryCache::add_stored_frames(Batch& upload, uint64_t max_bytes) {
  std::map<std::string, Digest> left_out;
  Names names;
  for (const auto& [key, entry] : upload.entries) {
    for (const BlobRef& blob : entry) {
      if (upload.frames.contains(blob.digest)) continue;
      std::string name = item_name(space_, kind::kBlob, blob.digest);
      if (left_out.emplace(name, blob.digest).second) names.push_back(std::move(name));
    }
  }
  Items stored = storage_.find(names, Detail::kWithoutData);
  uint64_t bytes = 0;
  std::erase_if(stored, [&](const auto& blob) { return (bytes += blob.second.size) > max_bytes; });
  for (const auto& [name, content] : storage_.open_all(stored)) {
    upload.frames.emplace(left_out.at(name), content->read(0, content->size()));
  }
}

std::vector<Digest> EntryCache::commit(const Batch& upload) {
  const std::vector<Digest> keys = keys_of(upload.entries);
  const Names entry_names = names_of(kind::kEntry, keys);
  Names names = blob_names(upload.entries);
  names.insert(names.end(), entry_names.begin(), entry_names.end());

  std::vector<Digest> conflicts;
  std::deque<std::string> records;
  storage_.update(names, Detail::kWithData, [&](const Items& present) {
    conflicts.clear();
    const Batch old = decode(keys, present);
    std::vector<Write> writes;
    std::set<Digest> blobs;
    for (const auto& [key, entry] : upload.entries) {
      const bool differs = old.entries.contains(key) && old.entries.at(key) != entry;
      // A first result that can no longer be served must not block its key for ever.
      if (differs && is_sound(old.entries.at(key))) {
        conflicts.push_back(key);
        continue;
      }
      for (const BlobRef& blob : entry) blobs.insert(blob.digest);
      const std::string& record = records.emplace_back(
          encode_stored(key, entry, value_or_empty(upload.signatures, key),
                        differs ? Signatures() : value_or_empty(old.signatures, key)));
      Write& write = writes.emplace_back(Write{item_name(space_, kind::kEntry, key)});
      write.is_blob = false;
      if (stored_frame(write.name, present) != record) write.payload = record;
    }
    for (const Digest& digest : blobs) {
      Write& write = writes.emplace_back(Write{item_name(space_, kind::kBlob, digest)});
      write.compile_ms = value_or_empty(upload.compile_ms, digest);
      // Comparing the bytes, rather than asking whether the blob exists, is what repairs damage.
      const std::string& frame = upload.frames.at(digest);
      if (stored_frame(write.name, present) != frame) write.payload = frame;
    }
    return writes;
  });
  storage_.index().end_leases(entry_names);
  return conflicts;
}

bool EntryCache::purge(const Digest& key) {
  const std::optional<Names> items = items_of({&key, 1});
  if (!items) return false;
  // The blobs are marked too, or they would come back with the other entries that list them.
  std::set<Digest> purged{key};
  for (const BlobRef& blob : value_or_empty(find({&key, 1}).entries, key))
    purged.insert(blob.digest);
  std::vector<Write> marks;
  const Names names = names_of(kind::kPurged, std::vector(purged.begin(), purged.end()));
  for (const std::string& name : names)
    marks.push_back({.name = name, .payload = "", .is_blob = false});
  storage_.remove(*items);
  storage_.update(names, Detail::kWithoutData, [&](const Items&) { return marks; });
  save_pins(storage_);  // Or it would come back from S3 when Redis loses its data.
  return true;
}

std::optional<Names> EntryCache::items_of(Keys keys) {
  const Batch found = find(keys);
  if (found.entries.size() < keys.size()) return std::nullopt;
  Names items = blob_names(found.entries);
  std::ranges::move(names_of(kind::kEntry, keys), std::back_inserter(items));
  return items;
}

Names EntryCache::names_of(std::string_view kind, Keys digests) const {
  Names names;
  for (const Digest& digest : digests) names.push_back(item_name(space_, kind, digest));
  return names;
}

Names EntryCache::blob_names(const artifact::Entries& entries) const {
  std::set<Digest> digests;
  for (const auto& [key, entry] : entries) {
    for (const BlobRef& blob : entry) digests.insert(blob.digest);
  }
  return names_of(kind::kBlob, std::vector(digests.begin(), digests.end()));
}

Batch EntryCache::find(Keys keys) {
  return decode(keys, storage_.find(names_of(kind::kEntry, keys), Detail::kWithData));
}

Batch EntryCache::decode(Keys keys, const Items& items) const {
  Batch batch;
  for (const Digest& key : keys) {
    const auto item = items.find(item_name(space_, kind::kEntry, key));
    if (item == items.end()) continue;
    try {
      Batch stored = subset(artifact::decode_batch(item->second.data), {&key, 1});
      batch.entries.merge(stored.entries);
      batch.signatures.merge(stored.signatures);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // A damaged record is a miss, which the next upload repairs.
    }
  }
  return batch;
}

bool EntryCache::is_sound(const Entry& entry) {
  return std::ranges::all_of(entry, [&](const BlobRef& blob) {
    const std::string name = item_name(space_, kind::kBlob, blob.digest);
    const auto frame = stored_frame(name, storage_.find({name}, Detail::kWithData));
    return frame && open_blob(blob, *frame);
  });
}

std::optional<std::string> EntryCache::stored_frame(const std::string& name, const Items& items) {
  const auto item = items.find(name);
  return bytes_of(item == items.end() ? nullptr : storage_.open_stored(name, item->second));
}

}  // namespace stoker::cache_server
