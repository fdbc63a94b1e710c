#include "cache_server/fleet/orders.h"

#include <algorithm>
#include <tuple>

#include "cache_server/http/message.h"
#include "cache_server/releases/releases.h"

namespace stoker::cache_server::fleet {
namespace {

using artifact::fleet::kMaxReleaseNames;
using artifact::fleet::matches;
using artifact::fleet::to_string;
using http::Refusal;
using std::to_string;

const std::string kOrdersTable = "orders";
const std::string kRollCallsTable = "roll_calls";
// In place of an order's key, for the record that outlives a name's orders.
const std::string kCancelled = "cancelled";

// An order takes the place of the one with the same name and selector, in a single write.
std::string key_of(const Order& order) {
  constexpr size_t kDigits = 16;
  return artifact::Digest::of_fields({order.release.name, to_string(order.selector)})
      .hex()
      .substr(0, kDigits);
}

std::string record_name(const std::string& space, const std::string& name, const std::string& key) {
  return space + "/" + name + "/" + key;
}

std::string holder_name(const Order& order) { return "fleet-order-" + key_of(order); }

bool is_within(const Order& order, const std::string& name, const Labels& selector) {
  return order.release.name == name && matches(selector, order.selector);
}

void check_room(const std::vector<Order>& staying, const Order& order, size_t max_orders) {
  std::set<std::string> names{order.release.name};
  for (const Order& other : staying) names.insert(other.release.name);
  if (staying.size() < max_orders && names.size() <= kMaxReleaseNames) return;
  throw Refusal(400, "a namespace takes " + to_string(max_orders) + " orders, for " +
                         to_string(kMaxReleaseNames) + " names; `stoker fleet cancel` makes room");
}

}  // namespace

Assignment Plan::assignment_for(const Labels& labels) const {
  std::map<std::string_view, const Order*> newest;
  for (const Order& order : orders) {
    if (matches(order.selector, labels)) newest[order.release.name] = &order;
  }
  Assignment assignment{.roll_call = roll_call};
  for (const std::string& name : names) {
    if (const auto found = newest.find(name); found != newest.end()) {
      assignment.orders.push_back(*found->second);
    } else {
      assignment.unwanted.push_back(name);
    }
  }
  return assignment;
}

Plans Orders::plans() {
  Plans plans;
  // Roll calls first: whoever hears one then has the orders that came before it.
  for (const auto& [space, number] : storage_.index().records(kRollCallsTable)) {
    plans[space].roll_call = std::stoull(number);
  }
  for (const auto& [record, value] : storage_.records().list(kOrdersTable)) {
    const size_t first = record.find('/');
    const size_t last = record.rfind('/');
    Plan& plan = plans[record.substr(0, first)];
    plan.names.insert(record.substr(first + 1, last - first - 1));
    if (value != kCancelled) plan.orders.push_back(artifact::fleet::decode<Order>(value));
  }
  // Two may have one sequence, if a turn has lapsed. Every server then picks the same.
  for (auto& [space, plan] : plans) {
    std::ranges::sort(plan.orders, {}, [](const Order& o) { return std::tie(o.sequence, o.id); });
  }
  return plans;
}

Order Orders::place(const std::string& space, Order order) {
  const Turn turn(storage_.index(), space + "/orders");
  const std::vector<Order> earlier = plans()[space].orders;
  order.id = artifact::random_name();
  order.sequence = earlier.empty() ? 1 : earlier.back().sequence + 1;
  std::vector<Order> staying;
  std::vector<Order> covered;
  for (const Order& other : earlier) {
    (is_within(other, order.release.name, order.selector) ? covered : staying).push_back(other);
  }
  check_room(staying, order, options_.max_orders);
  // Its tag may move on, and a node that joins later must still find it.
  Releases(storage_, space).hold(order.release, holder_name(order));
  storage_.records().set(kOrdersTable, record_name(space, order.release.name, key_of(order)),
                         encode(order));
  for (const Order& other : covered) {
    if (other.selector != order.selector) remove(space, other);
  }
  return order;
}

size_t Orders::cancel(const std::string& space, const std::string& name, const Labels& selector) {
  const Turn turn(storage_.index(), space + "/orders");
  std::vector<Order> orders = plans()[space].orders;
  std::erase_if(orders, [&](const Order& order) { return !is_within(order, name, selector); });
  if (orders.empty()) return 0;
  storage_.records().set(kOrdersTable, record_name(space, name, kCancelled), kCancelled);
  for (const Order& order : orders) remove(space, order);
  return orders.size();
}

uint64_t Orders::call_roll(const std::string& space) {
  Index& index = storage_.index();
  while (true) {
    const std::string last = index.record(kRollCallsTable, space);
    // The time keeps it rising even after Redis has lost the last one.
    const uint64_t next = std::max<uint64_t>(last.empty() ? 0 : std::stoull(last) + 1, now());
    if (index.set_record(kRollCallsTable, space, to_string(next), last)) return next;
  }
}

void Orders::remove(const std::string& space, const Order& order) {
  storage_.records().set(kOrdersTable, record_name(space, order.release.name, key_of(order)), "");
  Releases(storage_, space).let_go(order.release.name, holder_name(order));
}

}  // namespace stoker::cache_server::fleet
