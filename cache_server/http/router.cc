#include "cache_server/http/router.h"

#include <utility>

namespace stoker::cache_server::http {

Response Response::text(unsigned status, std::string_view line) {
  return {.status = status,
          .content_type = "text/plain; charset=utf-8",
          .body = std::string(line) + "\n"};
}

Response Response::binary(std::string body) {
  return {.content_type = "application/octet-stream", .body = std::move(body)};
}

void Router::add(Route route) { routes_.push_back(std::move(route)); }

std::variant<const Route*, Response> Router::match(std::string_view method,
                                                   std::string_view target) const {
  const std::string_view path = target.substr(0, target.find('?'));
  std::string allowed;
  for (const Route& route : routes_) {
    if (!path.ends_with(route.path)) continue;
    if (method == route.method || (method == "HEAD" && route.method == "GET")) return &route;
    allowed += (allowed.empty() ? "" : ", ") + route.method;
  }
  if (!allowed.empty()) {
    Response refusal = Response::text(405, "this path takes " + allowed);
    refusal.allow = allowed;
    return refusal;
  }
  std::string known;
  for (const Route& route : routes_) known += (known.empty() ? "" : ", ") + route.path;
  return Response::text(404, "no such path; this server has " + known);
}

}  // namespace stoker::cache_server::http
