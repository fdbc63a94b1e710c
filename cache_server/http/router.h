#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace stoker::cache_server::http {

struct Request {
  std::string body;
};

struct Response {
  unsigned status = 200;
  std::string content_type;
  std::string body;
  std::string allow;  // The Allow header of a 405.

  static Response text(unsigned status, std::string_view line);
  static Response binary(std::string body);
};

enum class RunsOn : uint8_t {
  kIoThread,  // For handlers that touch nothing but memory.
  kWorker,    // For handlers that may block or compute.
};

struct Route {
  std::string method;
  std::string path;
  RunsOn runs_on = RunsOn::kWorker;
  uint64_t max_body_bytes = 0;
  // Called from many threads at once. Must not throw.
  std::function<Response(const Request&)> handler;
};

// Chooses from a request's first line alone, so that a refusal never waits for a body.
class Router {
 public:
  void add(Route route);

  // The route, or the refusal to send. A route's path may follow any prefix, since a reverse
  // proxy need not strip its own.
  std::variant<const Route*, Response> match(std::string_view method,
                                             std::string_view target) const;

 private:
  std::vector<Route> routes_;
};

}  // namespace stoker::cache_server::http
