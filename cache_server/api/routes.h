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
  std::optional<Permission>
      permission;                     // In the call's namespace. Without one, no token is needed.
  http::Reply (*start)(const Call&);  // On an I/O thread.
};

std::vector<Route> entry_routes();
std::vector<Route> file_routes();
std::vector<Route> fleet_routes();
std::vector<Route> operator_routes();
std::vector<Route> release_routes();

}  // namespace stoker::cache_server
