// Bazel's HTTP cache, and single blobs.
#include <algorithm>

#include "cache_server/api/routes.h"
#include "cache_server/bazel_cache/bazel_cache.h"
#include "cache_server/operation/statistics.h"

namespace stoker::cache_server {
namespace {

using http::Reply;
using http::Response;

constexpr uint64_t kMaxActionResultBytes = 16 << 20;

BazelCache bazel(const Call& call) { return {call.context.storage, call.space}; }

Response send(const Call& call, SharedContent content) {
  return content ? Response::of(std::move(content), call.request)
                 : Response::text(404, "not stored");
}

// A hot blob never leaves the I/O thread.
Reply hot_or(const Call& call, std::string_view kind,
             Response (*from_storage)(const Call&, std::string_view)) {
  SharedContent hot = call.context.storage.open_hot(item_name(call.space, kind, call.digest()));
  if (hot) return send(call, std::move(hot));
  return on_worker(call, 0, from_storage);
}

Reply get_blob(const Call& call) {
  return hot_or(call, kind::kBlob, [](const Call& call, std::string_view) {
    return send(call, call.context.storage.open(item_name(call.space, kind::kBlob, call.digest())));
  });
}

Reply get_file(const Call& call) {
  return hot_or(call, kind::kFile, [](const Call& call, std::string_view) {
    return send(call, bazel(call).open_file(call.digest()));
  });
}

Reply put_file(const Call& call) {
  return bazel(call).receive_file(call.digest(),
                                  std::min(call.context.storage.backends().max_blob_bytes,
                                           call.context.options.max_stored_bytes));
}

Reply get_action(const Call& call) {
  return on_worker(call, 0, [](const Call& call, std::string_view) {
    std::optional<std::string> result = bazel(call).find_action(call.digest());
    Metrics& metrics = call.context.metrics;
    if (!result) {
      call.count(statistic::kBazelMisses, metrics.bazel_misses, 1);
      return send(call, nullptr);
    }
    call.count(statistic::kBazelHits, metrics.bazel_hits, 1);
    return Response{.body = std::move(*result)};
  });
}

Reply put_action(const Call& call) {
  return on_worker(call, kMaxActionResultBytes, [](const Call& call, std::string_view body) {
    bazel(call).put_action(call.digest(), body);
    return Response();
  });
}

}  // namespace

std::vector<Route> file_routes() {
  return {
      {"GET", "/cas/*", Permission::kRead, get_file},
      {"PUT", "/cas/*", Permission::kBazel, put_file},
      {"GET", "/ac/*", Permission::kRead, get_action},
      {"PUT", "/ac/*", Permission::kBazel, put_action},
      {"GET", "/v1/blobs/*", Permission::kRead, get_blob},
  };
}

}  // namespace stoker::cache_server
