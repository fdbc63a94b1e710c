#include "cache_server/api/api.h"

#include "artifact/store/namespace_name.h"
#include "artifact/store/store_file.h"

namespace stoker::cache_server {
namespace {

using http::Refusal;
using http::Response;

struct Match {
  std::string_view prefix;
  std::string_view argument;
};

std::optional<Match> match(std::string_view pattern, std::string_view path) {
  std::string_view argument;
  if (pattern.ends_with('*')) {
    pattern.remove_suffix(1);
    argument = path.substr(path.rfind('/') + 1);
    path.remove_suffix(argument.size());
    if (argument.empty()) return std::nullopt;
  }
  if (!path.ends_with(pattern)) return std::nullopt;
  return Match{path.substr(0, path.size() - pattern.size()), argument};
}

// Comes before any look at storage, so that a refusal says nothing of what a namespace holds.
void check_access(const Call& call, Permission permission) {
  if (!artifact::is_plain_name(call.space)) {
    throw Refusal(400, "a namespace's name has " + std::string(artifact::kNameRule));
  }
  call.require_token();
  if (!call.grant->allows(permission, call.space)) {
    throw Refusal(403, "the token " + call.grant->name + " lacks the role " +
                           std::string(name_of(permission)) + " in the namespace " +
                           std::string(call.space));
  }
  // Any web page can make a browser send such a request, with the token that it remembers.
  if (call.request.has_origin && call.request.method != "GET") {
    throw Refusal(403, "a web page may not call this");
  }
}

bool is_from_monitor(std::string_view path) {
  return path.ends_with("/healthz") || path.ends_with("/readyz") || path.ends_with("/metrics");
}

}  // namespace

Api::Api(Context& context) : context_(context) {
  for (const std::vector<Route>& routes :
       {file_routes(), entry_routes(), release_routes(), fleet_routes(), operator_routes()}) {
    routes_.insert(routes_.end(), routes.begin(), routes.end());
  }
}

http::Reply Api::accept(const http::Request& request) {
  std::string allowed;
  for (const Route& route : routes_) {
    const std::optional<Match> found = match(route.path, request.path);
    if (!found) continue;
    if (request.method != route.method && (request.method != "HEAD" || route.method != "GET")) {
      allowed.append(allowed.empty() ? "" : ", ").append(route.method);
      continue;
    }
    const Call call{context_, request, artifact::namespace_of(found->prefix), found->argument,
                    context_.tokens.find(request.authorization)};
    if (route.permission) check_access(call, *route.permission);
    return route.start(call);
  }
  if (allowed.empty()) {
    return Response::text(
        404, "no such path; this server has /v1/, /ac/, /cas/, /healthz, /readyz, /metrics and /");
  }
  Response refusal = Response::text(405, "this path takes " + allowed);
  refusal.headers = "Allow: " + allowed + "\r\n";
  return refusal;
}

// The cause names paths and hosts, so it goes to the log alone.
Response Api::explain(const std::exception& error) {
  context_.metrics.storage_errors.Increment();
  context_.log.write(Level::kError, "storage failed", {{"cause", error.what()}});
  return dynamic_cast<const artifact::DiskFullError*>(&error) != nullptr
             ? Response::text(507, "no space is left, so nothing was stored")
             : Response::text(503, "storage failed; see the server's log");
}

void Api::record(const http::Exchange& exchange) {
  const auto& [request, response, peer, received_bytes, duration] = exchange;
  if (is_from_monitor(request.path)) return;
  const unsigned status = response.status;
  const bool is_denied = status == 401 || status == 403;
  // A miss is no refusal, and `explain` has told of storage's failures.
  const bool is_rejected =
      status >= 400 && status != 404 && !is_denied && (status < 500 || request.method.empty());
  Metrics& metrics = context_.metrics;
  metrics.requests.Increment();
  if (is_denied) metrics.denied_requests.Increment();
  if (is_rejected) metrics.rejected_requests.Increment();
  metrics.received_bytes.Increment(static_cast<double>(received_bytes));
  metrics.sent_bytes.Increment(request.method == "HEAD" ? 0 : static_cast<double>(response.size()));
  // An agent's poll is meant to take long.
  if (!request.path.ends_with("/v1/fleet/polls")) {
    metrics.request_seconds.Observe(std::chrono::duration<double>(duration).count());
  }

  const bool is_refused = is_denied || is_rejected || status >= 500;
  if (!is_refused && !context_.options.logs_requests) return;
  const auto grant = context_.tokens.find(request.authorization);
  const std::string_view reason = is_refused ? std::string_view(response.body) : "";
  context_.log.write(is_refused ? Level::kWarning : Level::kInfo, "request",
                     {{"method", request.method},
                      {"path", request.path},
                      {"status", uint64_t{status}},
                      {"peer", peer},
                      {"token", grant ? grant->name : ""},
                      {"received", received_bytes},
                      {"sent", response.size()},
                      {"microseconds", static_cast<uint64_t>(duration.count() / 1000)},
                      {"reason", reason.substr(0, reason.find('\n'))}});
}

}  // namespace stoker::cache_server
