#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "cache_server/api/options.h"
#include "cache_server/auth/tokens.h"
#include "cache_server/fleet/fleet.h"
#include "cache_server/http/message.h"
#include "cache_server/operation/log.h"
#include "cache_server/operation/metrics.h"
#include "cache_server/storage/storage.h"

namespace stoker::cache_server {

// What all requests share.
struct Context {
  Storage& storage;
  Tokens& tokens;
  Log& log;
  ApiOptions options;
  Metrics metrics;
  fleet::Fleet fleet{storage, options.fleet, log, metrics};
  std::atomic<bool> storage_is_ready = false;
  std::atomic<bool> is_stopping = false;

  bool is_ready() const { return storage_is_ready && !is_stopping; }
};

// A request that has a route, and the permission for it.
struct Call {
  Context& context;
  const http::Request& request;
  std::string_view space;
  std::string_view argument;           // The last part of the path, for a route that takes one.
  std::shared_ptr<const Grant> grant;  // Null without a known token.

  void require_token() const {
    if (!grant) throw http::Refusal(401, "this needs a known token");
  }
  // Throws `http::Refusal` unless the argument is one.
  artifact::Digest digest() const;
  // Adds to the namespace's statistic, and to this server's metric.
  void count(std::string_view statistic, Metrics::Counter& metric, uint64_t amount) const;
};

// Blames the client, where a plain `Error` would blame the storage.
template <typename Result>
Result decode_body(Result (*decode)(std::string_view), std::string_view body) {
  try {
    return decode(body);
  } catch (const Error& error) {
    throw http::Refusal(400, error.what());
  }
}

// Has a worker call `handler` with the whole body.
http::Work on_worker(const Call& call, uint64_t max_body_bytes,
                     http::Response (*handler)(const Call&, std::string_view body));

// Keeps the order, and drops repeats.
std::vector<artifact::Digest> decode_key_list(std::string_view body);

// Logs who did this to the call's argument.
void audit(const Call& call, std::string_view event);

// Clients check again. This only keeps a false signature from replacing a true one.
void check_signatures(const artifact::Batch& batch, std::string_view space);

}  // namespace stoker::cache_server
