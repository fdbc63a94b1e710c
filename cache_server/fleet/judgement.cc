#include "cache_server/fleet/judgement.h"

#include <algorithm>

#include "artifact/store/settings_text.h"

namespace stoker::cache_server::fleet {
namespace {

using artifact::fleet::Holding;
using artifact::fleet::NodeStatus;
using artifact::fleet::State;
using artifact::fleet::Status;
using std::chrono::milliseconds;

// Another server's clock may be ahead.
milliseconds since(Moment earlier, Moment moment) {
  return milliseconds(std::max<Moment>(moment - earlier, 0) / 1000);
}

// What makes all that a node has said worthless, if anything does.
std::optional<Holding> trouble_with(const NodeRecord& record, const FleetOptions& options,
                                    Moment moment) {
  if (record.report.is_stopping) {
    return Holding{.state = State::kStopped, .reason = "its agent was stopped"};
  }
  if (const milliseconds silence = since(record.heard, moment); silence >= options.node_timeout) {
    return Holding{.state = State::kLost,
                   .reason = "no heartbeat for " + artifact::format_duration(silence)};
  }
  if (since(record.clashed, moment) < options.node_timeout) {
    return Holding{.state = State::kFailed,
                   .failure = "name_clash",
                   .reason = "more than one agent has this name; give each its own with --name"};
  }
  return std::nullopt;
}

NodeStatus status_of(const NodeRecord& record, const Plan& plan, const FleetOptions& options,
                     Moment moment) {
  const std::vector<Holding>& reported = record.report.node.holdings;
  const std::optional<Holding> trouble = trouble_with(record, options, moment);
  NodeStatus node{record.report.node};
  node.silence = since(record.heard, moment);
  node.holdings.clear();
  for (const Order& order : plan.assignment_for(node.labels).orders) {
    const auto found = std::ranges::find(reported, order.id, &Holding::order);
    Holding holding = trouble ? *trouble : found != reported.end() ? *found : Holding();
    holding.order = order.id;
    holding.release = order.release;
    node.holdings.push_back(std::move(holding));
  }
  const auto worst = std::ranges::max_element(node.holdings, {}, &Holding::state);
  if (trouble || worst != node.holdings.end()) {
    const Holding& telling = trouble ? *trouble : *worst;
    node.state = telling.state;
    node.reason = telling.reason;
  }
  return node;
}

}  // namespace

std::optional<NodeRecord> updated(const std::optional<NodeRecord>& record, const Report& report,
                                  const FleetOptions& options, Moment moment) {
  if (!record || is_expired(*record, options, moment)) {
    return NodeRecord{.report = report, .heard = moment, .rejoined = report.is_known ? moment : 0};
  }
  const bool is_same_run = record->report.run == report.run;
  if (is_same_run && report.sequence <= record->report.sequence) return std::nullopt;
  // An agent that restarts is not yet known. One that is known was displaced by a namesake.
  return NodeRecord{.report = report,
                    .heard = moment,
                    .rejoined = record->rejoined,
                    .clashed = !is_same_run && report.is_known ? moment : record->clashed};
}

bool is_expired(const NodeRecord& record, const FleetOptions& options, Moment moment) {
  // One that has stopped counts for a while, since it may only be restarting.
  return since(record.heard, moment) >=
         (record.report.is_stopping ? options.node_timeout : options.node_expiry);
}

Status judge(std::span<const NodeRecord> records, const Plan& plan, const Labels& selector,
             const FleetOptions& options, Moment moment) {
  Status status{.orders = plan.orders};
  for (const NodeRecord& record : records) {
    if (is_expired(record, options, moment)) continue;
    if (since(record.rejoined, moment) < options.node_timeout) {
      status.gap = "the server had no record of " + record.report.node.name +
                   ", which had reported before, so others may be yet to return";
    }
    if (artifact::fleet::matches(selector, record.report.node.labels)) {
      status.nodes.push_back(status_of(record, plan, options, moment));
    }
  }
  if (records.size() >= options.max_nodes) {
    status.gap = "the namespace is at its limit of " + std::to_string(options.max_nodes) + " nodes";
  }
  return status;
}

}  // namespace stoker::cache_server::fleet
