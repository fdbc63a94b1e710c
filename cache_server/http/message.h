#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "artifact/error.h"
#include "cache_server/content.h"

// What the HTTP server and the service behind it say to each other.
namespace stoker::cache_server::http {

// A request's head, with the few fields that the service reads.
struct Request {
  std::string method;
  std::string path;
  std::string query;
  std::string authorization;
  std::string range;
  bool has_origin = false;  // A web page has made a browser send it.

  // The value that the query gives `name`, as it was sent.
  std::optional<std::string_view> parameter(std::string_view name) const;
};

struct Response {
  unsigned status = 200;
  std::string_view content_type = "application/octet-stream";
  std::string headers;  // Further lines, each with its "\r\n".
  std::string body;
  // In place of `body`: `length` bytes from `offset`.
  SharedContent content;
  uint64_t offset = 0;
  uint64_t length = 0;

  static Response text(unsigned status, std::string_view line);
  // All of `content`, or the one range of it that the request asks for.
  static Response of(SharedContent content, const Request& request);

  uint64_t size() const { return content ? length : body.size(); }
  std::string head(bool keep_alive) const;
};

// Ends a request with this status, and the message as its body.
class Refusal : public Error {
 public:
  Refusal(unsigned status, const std::string& reason) : Error(reason), status_(status) {}
  unsigned status() const { return status_; }

 private:
  unsigned status_;
};

// What a request needs a worker for. Its functions may block, and may throw.
struct Work {
  uint64_t max_body_bytes = 0;
  // Gets the body, or what `consume` has left of it.
  std::function<Response(std::string_view)> finish;
  // If set, gets a large body piece by piece.
  std::function<void(std::string_view)> consume;
};

// A request that is answered later, and holds no thread until then.
struct Deferral {
  // Any thread may call it.
  using Answer = std::function<void(Response)>;

  uint64_t max_body_bytes = 0;
  // Gets the body, and must not block. Unless it throws, `Answer` must be called exactly once, or
  // the server cannot stop.
  std::function<void(std::string_view, Answer)> start;
};

using Reply = std::variant<Response, Work, Deferral>;

struct Exchange {
  const Request& request;  // Its fields are empty if it could not be read.
  const Response& response;
  std::string_view peer;
  uint64_t received_bytes;
  std::chrono::nanoseconds duration;
};

// Every method is called from many threads at once, and must not block.
class Service {
 public:
  virtual ~Service() = default;

  // Decides from the head alone, so that a refusal never waits for a body. The request outlives
  // the calls of the work.
  virtual Reply accept(const Request& request) = 0;
  // For whatever `accept` or its work throws, other than a `Refusal`.
  virtual Response explain(const std::exception& error) = 0;
  virtual void record(const Exchange& exchange) = 0;
};

}  // namespace stoker::cache_server::http
