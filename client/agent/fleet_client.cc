#include "client/agent/fleet_client.h"

#include <charconv>

namespace stoker::client {
namespace {

std::string query_for(const fleet::Labels& selector) {
  return selector.empty() ? "" : "?selector=" + fleet::to_string(selector);
}

uint64_t number_in(std::string_view answer) {
  uint64_t number = 0;
  if (std::from_chars(answer.data(), answer.data() + answer.size(), number).ec != std::errc()) {
    throw Error("the cache server's answer is not Stoker's");
  }
  return number;
}

}  // namespace

FleetClient::FleetClient(const CacheSettings& settings, const std::string& space,
                         std::chrono::milliseconds timeout)
    : url_(require_server(settings, space)),
      access_(settings.access),
      patience_{.balance = {}, .per_request = timeout} {}

fleet::Assignment FleetClient::poll(const fleet::Poll& poll, const std::stop_token& stop) {
  return fleet::decode<fleet::Assignment>(call("POST", "/v1/fleet/polls", encode(poll), stop));
}

fleet::Status FleetClient::status(const fleet::Labels& selector) {
  return fleet::decode<fleet::Status>(call("GET", "/v1/fleet/nodes" + query_for(selector)));
}

void FleetClient::forget(const std::string& node) { call("DELETE", "/v1/fleet/nodes/" + node); }

fleet::Order FleetClient::place(const fleet::Order& order) {
  return fleet::decode<fleet::Order>(call("POST", "/v1/fleet/orders", encode(order)));
}

uint64_t FleetClient::cancel(const std::string& name, const fleet::Labels& selector) {
  return number_in(call("DELETE", "/v1/fleet/orders/" + name + query_for(selector)));
}

uint64_t FleetClient::call_roll() { return number_in(call("POST", "/v1/fleet/roll-calls")); }

std::string FleetClient::call(const char* method, const std::string& path, std::string_view body,
                              const std::stop_token& stop) {
  if (!server_) server_ = std::make_unique<ServerClient>(url_, access_, patience_);
  try {
    return server_->call(method, path, body, stop);
  } catch (const Error& error) {
    // The next call reads the token again, and may reach another server behind the balancer.
    server_.reset();
    throw Error("cache server " + url_.base + ": " + error.what());
  }
}

}  // namespace stoker::client
