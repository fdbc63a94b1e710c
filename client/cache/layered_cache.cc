#include "client/cache/layered_cache.h"

#include <exception>
#include <utility>
#include <vector>

namespace stoker::client {

using artifact::Batch;
using artifact::CacheEntries;
using artifact::Digest;

LayeredCache::LayeredCache(std::unique_ptr<artifact::LocalStore> local,
                           std::unique_ptr<ServerClient> server,
                           std::function<void(const std::string&)> warn)
    : local_(std::move(local)), server_(std::move(server)), warn_(std::move(warn)) {}

CacheEntries LayeredCache::get(std::span<const Digest> keys) {
  Batch stored;
  CacheEntries found;
  with_local([&] {
    stored = local_->read(keys);
    found = unpack(stored);
  });
  std::vector<Digest> absent;
  for (const Digest& key : keys) {
    if (!found.contains(key)) absent.push_back(key);
  }
  // Reading comes first, since a server that refuses uploads is dropped.
  CacheEntries fetched = fetch(absent);
  offer(subset(std::move(stored), keys_of(found)));
  found.merge(fetched);
  return found;
}

void LayeredCache::put(const CacheEntries& entries) {
  if (entries.empty() || (!local_ && !server_)) return;
  const Batch batch = pack(entries);
  with_local([&] { local_->write(batch); });
  with_server([&] { upload(batch); });
}

CacheEntries LayeredCache::fetch(std::span<const Digest> keys) {
  if (keys.empty()) return {};
  Batch batch;
  CacheEntries found;
  with_server([&] {
    batch = server_->lookup(keys);
    found = unpack(batch);
    // The server stays in use, because the upload that follows this miss is what heals it.
    if (found.size() < batch.entries.size()) {
      warn_about_server("it sent corrupt data, which will be rebuilt and uploaded again.");
    }
  });
  if (!found.empty()) with_local([&] { local_->write(subset(std::move(batch), keys_of(found))); });
  return found;
}

// A local hit is followed by no `put`, so this is its only way to the server.
void LayeredCache::offer(Batch batch) {
  if (batch.entries.empty()) return;
  with_server([&] {
    const std::vector<Digest> wanted = server_->missing(keys_of(batch.entries));
    if (!wanted.empty()) upload(subset(std::move(batch), wanted));
  });
}

void LayeredCache::upload(const Batch& batch) {
  const std::vector<Digest> conflicts = server_->upload(batch);
  if (conflicts.empty()) return;
  warn_about_server("it holds a different result for key " + conflicts.front().hex() +
                    ", and keeps it. Equal keys should give equal bytes: tell its operator.");
}

void LayeredCache::with_local(const std::function<void()>& action) {
  if (!local_) return;
  try {
    action();
  } catch (const std::exception& error) {
    warn_("local store " + local_->directory().string() + ": " + error.what() +
          ". Continuing without it; STOKER_CACHE_DIR names another.");
    local_.reset();
  }
}

void LayeredCache::with_server(const std::function<void()>& action) {
  if (!server_) return;
  try {
    action();
  } catch (const std::exception& error) {
    warn_about_server(error.what() + std::string(". Continuing without it."));
    server_.reset();
  }
}

void LayeredCache::warn_about_server(const std::string& problem) {
  if (std::exchange(warned_about_server_, true)) return;
  warn_("cache server " + server_->url() + ": " + problem);
}

}  // namespace stoker::client
