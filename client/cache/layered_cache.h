#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "artifact/cache.h"
#include "artifact/store/local_store.h"
#include "artifact/store/model_note.h"
#include "client/cache/server_client.h"
#include "client/cache/trust.h"

namespace stoker::client {

// The local store in front of a server. What one has and the other lacks is copied across as it is
// asked for. Each layer warns at most once, and one that fails is dropped.
class LayeredCache : public artifact::Cache {
 public:
  // The most that a build stands idle for kernels that others are compiling.
  static constexpr std::chrono::seconds kMaxLeaseWait{30};

  // Either layer may be null.
  LayeredCache(std::unique_ptr<artifact::LocalStore> local, std::unique_ptr<ServerClient> server,
               std::function<void(const std::string&)> warn, Trust trust = {},
               std::chrono::milliseconds max_lease_wait = kMaxLeaseWait);
  // Gives up its leases, so that nobody waits for a build that has failed.
  ~LayeredCache() override;

  artifact::CacheEntries get(std::span<const artifact::Digest> keys,
                             const artifact::PartsOf& parts_of = {}) override;
  artifact::Claim claim(std::span<const artifact::Digest> keys, size_t count) override;
  void put(const artifact::CacheEntries& entries,
           const artifact::CompileTimes& times = {}) override;

  // Tells the server's status page of a model, but only after an upload: a hit pays nothing.
  void describe(const std::function<artifact::ModelNote()>& make_note);

 private:
  using Clock = std::chrono::steady_clock;

  // Checks what the server sent, and keeps the good part in the local store.
  artifact::CacheEntries admit(artifact::Batch batch);
  void offer(artifact::Batch batch, const artifact::PartsOf& parts_of);
  void add_missing_parts(artifact::Batch& batch, const artifact::PartsOf& parts_of);
  void upload(artifact::Batch batch);
  std::vector<artifact::Digest> send_new_blobs(artifact::Batch& batch);
  void note_waiting(bool is_waiting);
  void give_up_leases();

  // These run `action` if the layer is still there, and drop the layer if it throws.
  void with_local(const std::function<void()>& action);
  void with_server(const std::function<void()>& action);
  void warn_about_server(const std::string& problem);

  std::unique_ptr<artifact::LocalStore> local_;
  std::unique_ptr<ServerClient> server_;
  std::function<void(const std::string&)> warn_;
  Trust trust_;
  bool warned_about_server_ = false;
  bool has_uploaded_ = false;

  std::set<artifact::Digest> on_server_;  // Blobs that it has taken, or has sent whole.
  std::vector<artifact::Digest> leased_;
  std::set<artifact::Digest> unusable_;  // The server has these, damaged or untrusted.
  Clock::duration wait_left_;
  std::optional<Clock::time_point> waiting_since_;
};

}  // namespace stoker::client
