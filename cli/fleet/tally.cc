#include "cli/fleet/tally.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "artifact/error.h"
#include "artifact/store/settings_text.h"
#include "client/release/gpus.h"

namespace stoker::cli {
namespace {

using artifact::fleet::Holding;
using artifact::fleet::NodeStatus;
using artifact::fleet::Order;
using artifact::fleet::State;

bool read_all(std::string_view text, auto& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

Holding failed(std::string_view failure, std::string reason) {
  return {.state = State::kFailed, .failure = std::string(failure), .reason = std::move(reason)};
}

// Another order for the same release does as well, so that two runs of one pipeline both pass.
std::string why_order_is_gone(const std::vector<Order>& orders, const Order& own) {
  std::string reason = "the order was cancelled, or the server has lost it";
  for (const Order& order : orders) {
    if (order.release.name != own.release.name) continue;
    if (!artifact::fleet::matches(order.selector, own.selector)) continue;
    if (order.release == own.release) return "";
    if (order.sequence >= own.sequence) {
      reason = "an order for " + order.release.text() + " has replaced this one";
    }
  }
  return reason;
}

// What no wait can mend. It need not be heard from the node, which may be busy or backing off.
std::optional<Holding> obstacle_for(const NodeStatus& node, const Holding* holding,
                                    const Goal& goal, Tally& tally) {
  if (holding == nullptr) return failed("superseded", "it no longer has the order");
  if (holding->release != goal.order.release) {
    return failed("superseded", "it is to hold " + holding->release.text() + " instead");
  }
  std::optional<Holding> obstacle;
  for (const artifact::fleet::Gpus& gpus : node.gpus) {
    const auto unservable =
        client::why_unservable(goal.release, {gpus.architecture, gpus.driver, gpus.name});
    if (!unservable) continue;
    if (unservable->arch_to_add) tally.archs_to_add.insert(*unservable->arch_to_add);
    obstacle = failed(name_of(unservable->failure), unservable->message);
  }
  return obstacle;
}

}  // namespace

Quorum Quorum::parse(std::string_view text) {
  text = artifact::trimmed(text);
  Quorum quorum;
  double percent = 0;
  if (text.ends_with('%') && read_all(text.substr(0, text.size() - 1), percent) && percent > 0 &&
      percent <= 100) {
    quorum.millionths_ = std::llround(percent * (kWhole / 100.0));
  } else if (read_all(text, quorum.count_) && quorum.count_ > 0) {
    quorum.millionths_ = 0;
  } else {
    throw UsageError("'" + std::string(text) +
                     "' is neither a share above 0, such as 95%, nor a number of nodes.");
  }
  return quorum;
}

size_t Quorum::out_of(size_t nodes) const {
  return std::max<size_t>(count_, (nodes * millionths_ + kWhole - 1) / kWhole);
}

size_t Tally::confirmed(uint64_t roll_call) const {
  return std::ranges::count_if(
      nodes, [&](const Node& node) { return node.is_ready && node.roll_call >= roll_call; });
}

Tally tally_up(const artifact::fleet::Status& status, const Goal& goal) {
  Tally tally{.needed = goal.quorum.out_of(status.nodes.size()),
              .gap = status.gap,
              .dead_end = why_order_is_gone(status.orders, goal.order)};
  size_t blocked = 0;
  for (const NodeStatus& node : status.nodes) {
    const auto found = std::ranges::find_if(node.holdings, [&](const Holding& holding) {
      return holding.release.name == goal.order.release.name;
    });
    const Holding* const holding = found == node.holdings.end() ? nullptr : &*found;
    const std::optional<Holding> obstacle = obstacle_for(node, holding, goal, tally);
    if (obstacle) ++blocked;
    Tally::Node& counted = tally.nodes.emplace_back(
        Tally::Node{node.name, obstacle ? *obstacle : *holding, false, node.roll_call});
    const State state = counted.holding.state;
    counted.is_ready =
        state == State::kVerified || (state == State::kFetched && goal.allows_fetched);
    if (counted.is_ready) ++tally.ready;
  }
  if (tally.dead_end.empty() && blocked > 0 && status.nodes.size() - blocked < tally.needed) {
    tally.dead_end = fmt::format("{} of the nodes cannot take this release", blocked);
  }
  return tally;
}

}  // namespace stoker::cli
