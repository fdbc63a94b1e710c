#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "cache_server/api/context.h"

namespace stoker::cache_server {

struct Route {
  std::string_view method;
  // It may follow any prefix, since a reverse proxy need not strip its own. A final "*" takes an
  // argument.
  std::string_view path;
  // In the call's namespace. Without one, no token is needed.
  std::optional<Permission> permission;
  http::Reply (*start)(const Call&);  // On an I/O thread.
};

// The usual starts: a worker calls the handler with the whole body.
template <auto kHandler, uint64_t kMaxBodyBytes = 0>
http::Reply with_body(const Call& call) {
  return on_worker(call, kMaxBodyBytes, kHandler);
}

template <auto kHandler>
http::Reply with_key_list(const Call& call) {
  return on_worker(call, call.context.options.max_key_list_bytes, kHandler);
}

std::vector<Route> entry_routes();
std::vector<Route> file_routes();
std::vector<Route> fleet_routes();
std::vector<Route> operator_routes();
std::vector<Route> release_routes();

}  // namespace stoker::cache_server
