// What operators and their monitors call.
#include "artifact/store/namespace_name.h"
#include "artifact/store/settings_text.h"
#include "cache_server/api/routes.h"
#include "cache_server/entry_cache.h"
#include "cache_server/operation/statistics.h"
#include "cache_server/operation/status_page.h"
#include "cache_server/storage/eviction.h"

namespace stoker::cache_server {
namespace {

using http::Refusal;
using http::Reply;
using http::Response;
using std::to_string;

std::string pin_name(const Call& call) {
  if (!artifact::is_plain_name(call.argument)) {
    throw Refusal(400, "a pin's name has " + std::string(artifact::kNameRule));
  }
  return std::string(call.space).append("/").append(call.argument);
}

Response put_pin(const Call& call, std::string_view body) {
  const std::string name = pin_name(call);
  Storage& storage = call.context.storage;
  const std::optional<Names> items =
      EntryCache(storage, call.space).items_of(decode_key_list(body));
  if (items && items->empty()) throw Refusal(400, "a pin needs a key");
  if (!items || !pin(storage, name, *items)) {
    throw Refusal(404, "one of the keys is not cached; build it against this server first");
  }
  audit(call, "pinned");
  return Response::text(200, "pinned");
}

Response delete_pin(const Call& call, std::string_view /*body*/) {
  if (!unpin(call.context.storage, pin_name(call))) throw Refusal(404, "there is no such pin");
  audit(call, "unpinned");
  return Response::text(200, "unpinned");
}

Response purge(const Call& call, std::string_view /*body*/) {
  if (!EntryCache(call.context.storage, call.space).purge(call.digest())) {
    throw Refusal(404, "that key is not cached");
  }
  audit(call, "purged");
  return Response::text(200, "purged");
}

Response collect_garbage(const Call& call, std::string_view /*body*/) {
  if (!call.grant->allows(Permission::kAdmin, Grant::kEveryNamespace)) {
    throw Refusal(403, "gc touches every namespace, so it needs an admin token for *");
  }
  uint64_t max_bytes = call.context.options.max_stored_bytes;
  if (const auto size = call.request.parameter("max_size")) {
    max_bytes = decode_body(artifact::parse_size, *size);
  }
  Storage& storage = call.context.storage;
  const Freed evicted = evict(storage, max_bytes);
  call.context.metrics.evicted_items.Increment(static_cast<double>(evicted.items));
  const Freed swept = sweep(storage);
  audit(call, "collected");
  return {.content_type = "application/json",
          .body = R"({"freed_bytes": )" + to_string(evicted.bytes + swept.bytes) +
                  R"(, "bytes": )" + to_string(used_bytes(storage.index().counters())) + "}\n"};
}

Statistics statistics_for(const Call& call) {
  call.context.storage.flush();
  return gather_statistics(call.context.storage, call.context.options.max_stored_bytes,
                           *call.grant);
}

Response statistics(const Call& call, std::string_view /*body*/) {
  return {.content_type = "application/json", .body = to_json(statistics_for(call))};
}

Response status_page(const Call& call, std::string_view /*body*/) {
  return {.content_type = "text/html; charset=utf-8",
          .headers = "Content-Security-Policy: default-src 'none'; style-src 'unsafe-inline'\r\n",
          .body = render_status_page(statistics_for(call), call.context.fleet.statuses(*call.grant),
                                     call.context.is_ready())};
}

// Any token will do, since the answer holds only what that token may read.
template <auto kHandler>
Reply for_any_token(const Call& call) {
  call.require_token();
  return on_worker(call, 0, kHandler);
}

Reply health(const Call& /*call*/) { return Response::text(200, "ok"); }

Reply readiness(const Call& call) {
  if (call.context.is_ready()) return Response::text(200, "ready");
  return Response::text(
      503, call.context.is_stopping ? "stopping" : "storage is unavailable; see the server's log");
}

Reply metrics(const Call& call) {
  Context& context = call.context;
  context.metrics.ready.Set(context.is_ready() ? 1 : 0);
  context.metrics.hot_bytes.Set(static_cast<double>(context.storage.hot_bytes()));
  return Response{.content_type = "text/plain; version=0.0.4; charset=utf-8",
                  .body = context.metrics.render()};
}

}  // namespace

std::vector<Route> operator_routes() {
  return {
      {"PUT", "/v1/pins/*", Permission::kAdmin, with_key_list<put_pin>},
      {"DELETE", "/v1/pins/*", Permission::kAdmin, with_key_list<delete_pin>},
      {"DELETE", "/v1/entries/*", Permission::kAdmin, with_key_list<purge>},
      {"POST", "/v1/gc", Permission::kAdmin, with_key_list<collect_garbage>},
      {"GET", "/v1/stats", std::nullopt, for_any_token<statistics>},
      {"GET", "/healthz", std::nullopt, health},
      {"GET", "/readyz", std::nullopt, readiness},
      {"GET", "/metrics", std::nullopt, metrics},
      {"GET", "/", std::nullopt, for_any_token<status_page>},
      {"GET", "/ns/*", std::nullopt, for_any_token<status_page>},
  };
}

}  // namespace stoker::cache_server
