#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "artifact/cache.h"
#include "artifact/store/local_store.h"
#include "client/cache/server_client.h"

namespace stoker::client {

// The local store in front of a server. What one has and the other lacks is copied across as it is
// asked for. Each layer warns at most once, and one that fails is dropped.
class LayeredCache : public artifact::Cache {
 public:
  // Either layer may be null.
  LayeredCache(std::unique_ptr<artifact::LocalStore> local, std::unique_ptr<ServerClient> server,
               std::function<void(const std::string&)> warn);

  artifact::CacheEntries get(std::span<const artifact::Digest> keys) override;
  void put(const artifact::CacheEntries& entries) override;

 private:
  artifact::CacheEntries fetch(std::span<const artifact::Digest> keys);
  void offer(artifact::Batch batch);
  void upload(const artifact::Batch& batch);

  // These run `action` if the layer is still there, and drop the layer if it throws.
  void with_local(const std::function<void()>& action);
  void with_server(const std::function<void()>& action);
  void warn_about_server(const std::string& problem);

  std::unique_ptr<artifact::LocalStore> local_;
  std::unique_ptr<ServerClient> server_;
  std::function<void(const std::string&)> warn_;
  bool warned_about_server_ = false;
};

}  // namespace stoker::client
