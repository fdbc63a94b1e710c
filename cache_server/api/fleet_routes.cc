// What agents, and those who deploy, call.
#include "cache_server/api/routes.h"

namespace stoker::cache_server {
namespace {

using artifact::fleet::decode;
using artifact::fleet::Labels;
using artifact::fleet::Order;
using artifact::fleet::Poll;
using artifact::fleet::State;
using http::Refusal;
using http::Response;

// The largest message that the limits on its parts allow fits.
constexpr uint64_t kMaxMessageBytes = 128 << 10;

Response as_json(const auto& message) {
  return {.content_type = "application/json", .body = encode(message)};
}

Labels selector_of(const Call& call) {
  const auto text = call.request.parameter("selector");
  if (!text) return {};
  return decode_body<Labels>(
      [](std::string_view pairs) {
        return artifact::fleet::parse_labels(std::array{std::string(pairs)});
      },
      *text);
}

void check_claims(const artifact::fleet::Node& node) {
  for (const artifact::fleet::Holding& holding : node.holdings) {
    if (holding.state < State::kVerified || holding.state > State::kFailed) {
      throw Refusal(400, "only a server finds a node " + std::string(name_of(holding.state)));
    }
    if (holding.state == State::kVerified && !can_verify(node.gpus)) {
      throw Refusal(400, "a node without a driver cannot have verified a release");
    }
  }
}

http::Reply poll(const Call& call) {
  return http::Deferral{.max_body_bytes = kMaxMessageBytes,
                        .start = [call](std::string_view body, http::Deferral::Answer answer) {
                          Poll poll = decode_body(decode<Poll>, body);
                          check_claims(poll.report.node);
                          call.context.fleet.room().enter(std::string(call.space), std::move(poll),
                                                          std::move(answer));
                        }};
}

Response list_nodes(const Call& call, std::string_view /*body*/) {
  return as_json(call.context.fleet.status(std::string(call.space), selector_of(call)));
}

Response forget_node(const Call& call, std::string_view /*body*/) {
  if (!call.context.fleet.roster().forget(std::string(call.space), std::string(call.argument))) {
    throw Refusal(404, "there is no such node");
  }
  audit(call, "forgot node");
  return Response::text(200, "forgotten");
}

Response place_order(const Call& call, std::string_view body) {
  Context& context = call.context;
  const std::string space(call.space);
  Order order = decode_body(decode<Order>, body);
  if (order.release.space != space) throw Refusal(400, "the release is of another namespace");
  order = context.fleet.orders().place(space, std::move(order));
  context.fleet.room().notify_of_change();
  context.metrics.fleet_orders.Increment();
  context.log.write(Level::kInfo, "ordered",
                    {{"namespace", space},
                     {"of", order.release.text()},
                     {"selector", artifact::fleet::to_string(order.selector)},
                     {"token", call.grant->name}});
  return as_json(order);
}

Response cancel_orders(const Call& call, std::string_view /*body*/) {
  const size_t count = call.context.fleet.orders().cancel(
      std::string(call.space), std::string(call.argument), selector_of(call));
  if (count == 0) throw Refusal(404, "there is no such order");
  call.context.fleet.room().notify_of_change();
  audit(call, "cancelled orders");
  return Response::text(200, std::to_string(count));
}

Response call_roll(const Call& call, std::string_view /*body*/) {
  const uint64_t number = call.context.fleet.orders().call_roll(std::string(call.space));
  call.context.fleet.room().notify_of_change();
  return Response::text(200, std::to_string(number));
}

}  // namespace

std::vector<Route> fleet_routes() {
  return {
      {"POST", "/v1/fleet/polls", Permission::kAgent, poll},
      {"GET", "/v1/fleet/nodes", Permission::kRead, with_body<list_nodes, kMaxMessageBytes>},
      {"DELETE", "/v1/fleet/nodes/*", Permission::kDeploy,
       with_body<forget_node, kMaxMessageBytes>},
      {"POST", "/v1/fleet/orders", Permission::kDeploy, with_body<place_order, kMaxMessageBytes>},
      {"DELETE", "/v1/fleet/orders/*", Permission::kDeploy,
       with_body<cancel_orders, kMaxMessageBytes>},
      {"POST", "/v1/fleet/roll-calls", Permission::kDeploy, with_body<call_roll, kMaxMessageBytes>},
  };
}

}  // namespace stoker::cache_server
