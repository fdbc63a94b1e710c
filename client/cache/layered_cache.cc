#include "client/cache/layered_cache.h"

#include <algorithm>
#include <exception>
#include <utility>
#include <vector>

namespace stoker::client {

using artifact::Batch;
using artifact::CacheEntries;
using artifact::Digest;

LayeredCache::LayeredCache(std::unique_ptr<artifact::LocalStore> local,
                           std::unique_ptr<ServerClient> server,
                           std::function<void(const std::string&)> warn, Trust trust,
                           std::chrono::milliseconds max_lease_wait)
    : local_(std::move(local)),
      server_(std::move(server)),
      warn_(std::move(warn)),
      trust_(std::move(trust)),
      wait_left_(max_lease_wait) {}

LayeredCache::~LayeredCache() { give_up_leases(); }

CacheEntries LayeredCache::get(std::span<const Digest> keys, const artifact::PartsOf& parts_of) {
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
  CacheEntries fetched;
  if (!absent.empty()) with_server([&] { fetched = admit(server_->lookup(absent)); });
  offer(subset(std::move(stored), keys_of(found)), parts_of);
  found.merge(fetched);
  return found;
}

artifact::Claim LayeredCache::claim(std::span<const Digest> keys, size_t count) {
  std::vector<Digest> asked;
  artifact::Claim claim;
  for (const Digest& key : keys) (unusable_.contains(key) ? claim.granted : asked).push_back(key);
  if (!asked.empty() && wait_left_ > Clock::duration::zero()) {
    with_server([&] {
      artifact::LeaseAnswer answer = server_->lease(asked, count);
      leased_ = std::move(answer.granted);
      claim.granted.insert(claim.granted.end(), leased_.begin(), leased_.end());
      claim.found = admit(std::move(answer.found));
      note_waiting(claim.granted.empty() && claim.found.size() < asked.size());
    });
  }
  if (!server_ || wait_left_ <= Clock::duration::zero()) {
    claim.granted.assign(keys.begin(), keys.end());
  }
  return claim;
}

void LayeredCache::note_waiting(bool is_waiting) {
  const Clock::time_point now = Clock::now();
  if (waiting_since_) wait_left_ -= now - *waiting_since_;
  waiting_since_ = is_waiting ? std::optional(now) : std::nullopt;
  if (is_waiting && wait_left_ <= Clock::duration::zero()) {
    warn_about_server("another build is taking too long over some kernels. Compiling them here.");
  }
}

void LayeredCache::give_up_leases() {
  try {
    if (server_ && !leased_.empty()) server_->lease(std::exchange(leased_, {}), 0);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // They expire in any case.
  }
}

void LayeredCache::put(const CacheEntries& entries, const artifact::CompileTimes& times) {
  if (entries.empty() || (!local_ && !server_)) return;
  Batch batch = pack(entries);
  // Kept with a blob, so that a hit on any entry that lists it counts as time saved.
  for (const auto& [key, time] : times) {
    batch.compile_ms[batch.entries.at(key).at(0).digest] = time.count();
  }
  with_local([&] { local_->write(batch); });
  with_server([&] { upload(std::move(batch)); });
  std::erase_if(leased_, [&](const Digest& key) { return entries.contains(key); });
}

void LayeredCache::describe(const std::function<artifact::ModelNote()>& make_note) {
  if (has_uploaded_) with_server([&] { server_->describe(make_note()); });
}

CacheEntries LayeredCache::admit(Batch batch) {
  const std::vector<Digest> sent = keys_of(batch.entries);
  if (trust_.remove_untrusted(batch) > 0) {
    warn_about_server("it sent entries that no trusted key has signed, which will be rebuilt.");
  }
  CacheEntries found = unpack(batch);
  // The server stays in use, because the upload that follows this miss is what heals it.
  if (found.size() < batch.entries.size()) {
    warn_about_server("it sent corrupt data, which will be rebuilt and uploaded again.");
  }
  for (const Digest& key : sent) {
    if (!found.contains(key)) unusable_.insert(key);
  }
  const Batch sound = subset(std::move(batch), keys_of(found));
  for (const auto& [digest, frame] : sound.frames) on_server_.insert(digest);
  if (!found.empty()) with_local([&] { local_->write(sound); });
  return found;
}

// A local hit is followed by no `put`, so this is its only way to the server.
void LayeredCache::offer(Batch batch, const artifact::PartsOf& parts_of) {
  if (batch.entries.empty()) return;
  with_server([&] {
    const std::vector<Digest> wanted = server_->missing(keys_of(batch.entries), trust_.signer());
    if (wanted.empty()) return;
    batch = subset(std::move(batch), wanted);
    if (parts_of) add_missing_parts(batch, parts_of);
    upload(std::move(batch));
  });
}

void LayeredCache::add_missing_parts(Batch& batch, const artifact::PartsOf& parts_of) {
  CacheEntries parts;
  for (const auto& [key, entry] : unpack(batch)) parts.merge(parts_of(key, entry));
  if (parts.empty()) return;
  Batch wanted = subset(pack(parts), server_->missing(keys_of(parts), trust_.signer()));
  batch.entries.merge(wanted.entries);
  batch.frames.merge(wanted.frames);
}

void LayeredCache::upload(Batch batch) {
  trust_.sign(batch);
  const std::vector<Digest> conflicts = send_new_blobs(batch);
  has_uploaded_ = true;
  for (const auto& [key, entry] : batch.entries) {
    if (std::ranges::count(conflicts, key) > 0) continue;
    for (const artifact::BlobRef& blob : entry) on_server_.insert(blob.digest);
  }
  if (conflicts.empty()) return;
  warn_about_server("it holds a different result for key " + conflicts.front().hex() +
                    ", and keeps it. Equal keys should give equal bytes: tell its operator.");
}

// Most of a model's blobs are its kernels' images, which have crossed the network already.
std::vector<Digest> LayeredCache::send_new_blobs(Batch& batch) {
  decltype(batch.frames) held_back;
  for (const Digest& digest : keys_of(batch.frames)) {
    if (on_server_.contains(digest)) held_back.insert(batch.frames.extract(digest));
  }
  try {
    return server_->upload(batch);
  } catch (const ServerRefusal&) {
    if (held_back.empty()) throw;
  }
  // It may have lost some of them since.
  batch.frames.merge(held_back);
  return server_->upload(batch);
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
    // One that is merely full still answers, and its other builds should not wait for this one.
    if (dynamic_cast<const ServerRefusal*>(&error) != nullptr) give_up_leases();
    server_.reset();
  }
}

void LayeredCache::warn_about_server(const std::string& problem) {
  if (std::exchange(warned_about_server_, true)) return;
  warn_("cache server " + server_->url() + ": " + problem);
}

}  // namespace stoker::client
