#pragma once

#include <vector>

#include "cache_server/api/routes.h"

namespace stoker::cache_server {

// Finds a request's route and namespace, checks its token, and counts and logs what came of it.
// docs/cache-formats.md describes the routes.
class Api : public http::Service {
 public:
  explicit Api(Context& context);

  http::Reply accept(const http::Request& request) override;
  http::Response explain(const std::exception& error) override;
  void record(const http::Exchange& exchange) override;

 private:
  Context& context_;
  std::vector<Route> routes_;
};

}  // namespace stoker::cache_server
