#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/store/batch.h"
#include "cache_server/storage/storage.h"

namespace stoker::cache_server {

// Stoker's own entries, in one namespace. Keys must be distinct.
class EntryCache {
 public:
  using Keys = std::span<const artifact::Digest>;

  EntryCache(Storage& storage, std::string_view space) : storage_(storage), space_(space) {}

  // The entries that are whole, as far as they fit. Blobs are not hashed here: clients check them.
  artifact::Batch lookup(Keys keys, uint64_t max_bytes);
  // The keys that are worth uploading from a local store. That includes those that `signer` has
  // not signed, but not those that were purged, which only a new compile may fill.
  std::vector<artifact::Digest> missing(Keys keys,
                                        const std::optional<artifact::PublicKey>& signer);
  // Sends the entries that are there, and leases others.
  artifact::LeaseAnswer lease(Keys keys, const LeaseRequest& request, uint64_t max_bytes);

  // An upload may leave out blobs that are stored. Adds those, unchecked, up to `max_bytes`.
  void add_stored_frames(artifact::Batch& upload, uint64_t max_bytes);
  // Stores an upload that the caller has checked, and replaces any damaged copies of its blobs.
  // Returns the keys that already have a different, sound result: nothing is kept of those entries.
  std::vector<artifact::Digest> commit(const artifact::Batch& upload);

  // Removes the entry and its blobs, and so every other entry with the same code. Returns whether
  // there was one.
  bool purge(const artifact::Digest& key);
  // The items that make up these entries, or nothing if one is absent.
  std::optional<Names> items_of(Keys keys);

 private:
  Names names_of(std::string_view kind, Keys digests) const;
  Names blob_names(const artifact::Entries& entries) const;
  // Without frames.
  artifact::Batch find(Keys keys);
  artifact::Batch decode(Keys keys, const Items& items) const;
  bool is_sound(const artifact::Entry& entry);
  std::optional<std::string> stored_frame(const std::string& name, const Items& items);

  Storage& storage_;
  std::string space_;
};

}  // namespace stoker::cache_server
