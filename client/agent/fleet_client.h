#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "artifact/fleet/messages.h"
#include "client/cache/open_cache.h"

namespace stoker::client {

namespace fleet = artifact::fleet;

// The fleet's API in one namespace of a server, over one connection. Each method is one request,
// and throws `Error` with the cause if it fails. One thread may use it at a time.
class FleetClient {
 public:
  // An empty `space` is that of the URL. Throws `UsageError` if there is no URL, or if
  // STOKER_OFFLINE is set.
  FleetClient(const CacheSettings& settings, const std::string& space,
              std::chrono::milliseconds timeout);

  fleet::Assignment poll(const fleet::Poll& poll, const std::stop_token& stop = {});

  fleet::Status status(const fleet::Labels& selector);
  void forget(const std::string& node);

  // Returns it with its ID and sequence.
  fleet::Order place(const fleet::Order& order);
  uint64_t cancel(const std::string& name, const fleet::Labels& selector);
  uint64_t call_roll();

  const std::string& space() const { return url_.space; }

 private:
  std::string call(const char* method, const std::string& path, std::string_view body = {},
                   const std::stop_token& stop = {});

  ServerUrl url_;
  ServerAccess access_;
  Patience patience_;
  std::unique_ptr<ServerClient> server_;
};

}  // namespace stoker::client
