#include "cache_server/operation/fleet_section.h"

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>

#include "artifact/fleet/summary.h"

namespace stoker::cache_server {
namespace {

using artifact::fleet::Holding;
using artifact::fleet::NodeStatus;
using artifact::fleet::Order;
using artifact::fleet::short_name;
using artifact::fleet::State;
using artifact::fleet::Status;
using artifact::fleet::to_string;
using std::to_string;

constexpr size_t kMaxNodesShown = 500;

Html coloured(State state, const std::string& prefix = "") {
  const char* const tag = state == State::kIdle       ? "b"
                          : state == State::kVerified ? "b class=good"
                          : state < State::kFailed    ? "b class=busy"
                                                      : "b class=bad";
  return element(tag, {prefix, name_of(state)});
}

Html order_line(const Order& order, const Status& status) {
  Html html = element("code", {short_name(order.release)});
  html += " on " + artifact::fleet::describe_selection(order.selector) + ": ";
  const std::map<State, size_t> counts = count_states(status, order);
  for (const auto& [state, count] : counts) {
    html += coloured(state, to_string(count) + " ");
    html += " ";
  }
  if (counts.empty()) html += "none";
  return element("p class=counts", {html});
}

Html node_row(const NodeStatus& node) {
  Html gpus;
  for (const auto& kind : node.gpus) gpus += element("code", {kind.to_string()});
  Html releases;
  for (const Holding& holding : node.holdings) {
    const Html state = node.holdings.size() > 1 ? coloured(holding.state) : Html();
    releases += element("div", {element("b", {short_name(holding.release)}), " ", state, " ",
                                element("span", {describe(holding)})});
  }
  if (node.holdings.empty()) releases = element("span", {node.reason});
  return element("tr", {element("td", {element("b", {node.name}),
                                       element("code class=key", {to_string(node.labels)})}),
                        element("td", {gpus}), element("td", {coloured(node.state)}),
                        element("td", {releases})});
}

}  // namespace

Html fleet_section(const Status& status) {
  const size_t count = status.nodes.size();
  Html html = element("h3", {"Fleet: " + to_string(count) + (count == 1 ? " node" : " nodes")});
  if (!status.gap.empty()) html += element("p class=bad", {"Nodes may be missing: " + status.gap});
  for (const Order& order : status.orders) html += order_line(order, status);
  if (count == 0) return html;

  std::vector<const NodeStatus*> worst_first;
  for (const NodeStatus& node : status.nodes) worst_first.push_back(&node);
  std::ranges::stable_sort(worst_first, std::greater(), &NodeStatus::state);
  const std::string headings[] = {"Node", "GPUs", "State", "Releases"};
  Html rows = element("tr", {each("th", headings)});
  for (const NodeStatus* node : worst_first | std::views::take(kMaxNodesShown)) {
    rows += node_row(*node);
  }
  html += element("table class=nodes", {rows});
  if (count > kMaxNodesShown) {
    html += element("p", {"`stoker fleet status` lists all " + to_string(count) + "."});
  }
  return html;
}

}  // namespace stoker::cache_server
