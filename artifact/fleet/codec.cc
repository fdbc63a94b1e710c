// Each message lists its members once, in a `members` function that both directions walk.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "artifact/error.h"
#include "artifact/fleet/messages.h"
#include "artifact/json_text.h"

namespace stoker::artifact::fleet {
namespace {

using nlohmann::json;
using std::chrono::milliseconds;

// Picks the overload, which leaves the message free to be const or not.
template <typename Message>
struct As {};

constexpr int64_t kVersion = 1;
constexpr size_t kMaxTextBytes = 600;

void members(auto& visit, As<Order> /*type*/, auto& order) {
  visit("id", order.id);
  visit("release", order.release);
  visit("selector", order.selector);
  visit("sequence", order.sequence);
}

void members(auto& visit, As<Holding> /*type*/, auto& holding) {
  visit("order", holding.order);
  visit("release", holding.release);
  visit("state", holding.state);
  visit("failure", holding.failure);
  visit("reason", holding.reason);
  visit("fetched_bytes", holding.fetched_bytes);
  visit("needed_bytes", holding.needed_bytes);
}

void members(auto& visit, As<Gpus> /*type*/, auto& gpus) {
  visit("name", gpus.name);
  visit("arch", gpus.architecture);
  visit("driver", gpus.driver);
  visit("count", gpus.count);
}

void members(auto& visit, As<Inventory> /*type*/, auto& inventory) {
  visit("gpus", inventory.gpus);
  visit("releases", inventory.holdings);
}

void members(auto& visit, As<Node> /*type*/, auto& node) {
  members(visit, As<Inventory>(), node);
  visit("name", node.name);
  visit("labels", node.labels);
  visit("roll_call", node.roll_call);
}

void members(auto& visit, As<Report> /*type*/, auto& report) {
  visit("node", report.node);
  visit("run", report.run);
  visit("sequence", report.sequence);
  visit("is_known", report.is_known);
  visit("is_stopping", report.is_stopping);
}

void members(auto& visit, As<Assignment> /*type*/, auto& assignment) {
  visit("orders", assignment.orders);
  visit("unwanted", assignment.unwanted);
  visit("roll_call", assignment.roll_call);
  visit("heartbeat_ms", assignment.heartbeat);
}

void members(auto& visit, As<Poll> /*type*/, auto& poll) {
  visit("report", poll.report);
  visit("seen", poll.seen);
  visit("wait_ms", poll.longest_wait);
}

void members(auto& visit, As<NodeRecord> /*type*/, auto& record) {
  visit("report", record.report);
  visit("heard", record.heard);
  visit("rejoined", record.rejoined);
  visit("clashed", record.clashed);
}

void members(auto& visit, As<NodeStatus> /*type*/, auto& node) {
  members(visit, As<Node>(), node);
  visit("state", node.state);
  visit("reason", node.reason);
  visit("silence_ms", node.silence);
}

void members(auto& visit, As<Status> /*type*/, auto& status) {
  visit("orders", status.orders);
  visit("nodes", status.nodes);
  visit("gap", status.gap);
}

// Nodes choose such text, and it ends up on terminals.
std::string printable(std::string_view text) {
  std::string result(text.substr(0, kMaxTextBytes));
  std::ranges::replace(result, '\n', ' ');
  std::ranges::replace_if(result, [](char c) { return c < ' ' || c > '~'; }, '?');
  return result;
}

json write(bool value) { return value; }
json write(std::integral auto value) { return value; }
json write(milliseconds value) { return value.count(); }
json write(const std::string& text) { return printable(text); }
json write(const Labels& labels) { return labels; }
json write(const Digest& digest) { return digest.hex(); }
json write(const Architecture& architecture) { return architecture.name(); }
json write(const ReleaseReference& release) { return release.text(); }
json write(State state) { return name_of(state); }

template <typename Value>
  requires std::is_class_v<Value>
json write(const Value& value) {
  if constexpr (std::ranges::range<Value>) {
    json list = json::array();
    for (const auto& element : value) list.push_back(write(element));
    return list;
  } else {
    json object = json::object();
    auto visit = [&](const char* name, const auto& member) { object[name] = write(member); };
    members(visit, As<Value>(), value);
    return object;
  }
}

const std::string& text_in(const json& value) { return value.get_ref<const std::string&>(); }

template <std::integral Integer>
void read(const json& from, Integer& value) {
  const int64_t number = integer_in(from);
  if (number < 0 || !std::in_range<Integer>(number)) throw Error("a number is out of range");
  value = static_cast<Integer>(number);
}

void read(const json& from, bool& value) { value = from.get<bool>(); }
void read(const json& from, std::string& text) { text = printable(text_in(from)); }

void read(const json& from, milliseconds& value) {
  int64_t count = 0;
  read(from, count);
  value = milliseconds(count);
}

void read(const json& from, Labels& labels) {
  labels = from.get<Labels>();
  check_labels(labels);
}

void read(const json& from, Digest& digest) {
  const std::optional<Digest> found = Digest::from_hex(text_in(from));
  if (!found) throw Error("a digest is malformed");
  digest = *found;
}

void read(const json& from, Architecture& architecture) {
  architecture = parse_architecture(text_in(from));
}

void read(const json& from, ReleaseReference& release) {
  release = ReleaseReference::parse(text_in(from));
  if (!release.digest) throw Error("a release lacks its digest");
}

void read(const json& from, State& state) {
  const auto* const found = std::ranges::find(kStates, std::string_view(text_in(from)), name_of);
  if (found == kStates.end()) throw Error("there is no state '" + text_in(from) + "'");
  state = *found;
}

void check(const Node& node) {
  check_node_name(node.name);
  if (node.gpus.size() > kMaxGpuKinds || node.holdings.size() > kMaxReleaseNames) {
    throw Error("a node has more than " + std::to_string(kMaxGpuKinds) + " kinds of GPU or " +
                std::to_string(kMaxReleaseNames) + " releases");
  }
}

template <typename Value>
  requires std::is_class_v<Value>
void read(const json& from, Value& value) {
  if constexpr (std::ranges::range<Value>) {
    for (const json& element : list_in(from)) read(element, value.emplace_back());
  } else {
    auto visit = [&](const char* name, auto& member) { read(from.at(name), member); };
    members(visit, As<Value>(), value);
    if constexpr (std::derived_from<Value, Node>) check(value);
  }
}

}  // namespace

template <typename Message>
std::string encode(const Message& message) {
  json object = write(message);
  object["version"] = kVersion;
  return object.dump();
}

template <typename Message>
Message decode(std::string_view text) try {
  const json object = parse_json(text);
  if (const int64_t version = integer_in(object.at("version")); version != kVersion) {
    throw Error("it has version " + std::to_string(version) + ", but this Stoker reads version " +
                std::to_string(kVersion));
  }
  Message message;
  read(object, message);
  return message;
} catch (const json::exception& error) {
  throw Error("cannot read a fleet message: " + printable(error.what()));
} catch (const Error& error) {
  throw Error("cannot read a fleet message: " + printable(error.what()));
}

template std::string encode(const Order&);
template std::string encode(const Inventory&);
template std::string encode(const Assignment&);
template std::string encode(const Poll&);
template std::string encode(const NodeRecord&);
template std::string encode(const Status&);
template Order decode(std::string_view);
template Inventory decode(std::string_view);
template Assignment decode(std::string_view);
template Poll decode(std::string_view);
template NodeRecord decode(std::string_view);
template Status decode(std::string_view);

}  // namespace stoker::artifact::fleet
