// `stoker fleet`, and its subcommands that make one request.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "artifact/fleet/summary.h"
#include "artifact/store/namespace_name.h"
#include "cli/fleet/commands.h"
#include "cli/fleet/flags.h"
#include "cli/fleet/prewarm.h"
#include "client/agent/fleet_client.h"

namespace stoker::cli {
namespace {

namespace fleet = artifact::fleet;

struct Row {
  std::array<std::string, 5> cells;
  std::string detail;  // Too long for a column.
};

struct Arguments {
  std::optional<std::string> url;
  std::vector<std::string> selector;
  std::string name;
  std::vector<std::string> nodes;
  bool json = false;

  client::FleetClient server() const {
    return {client::CacheSettings::from_environment(url), "", std::chrono::seconds(30)};
  }
  fleet::Labels selected() const { return parse_flag("--selector", fleet::parse_labels, selector); }
};

void print_table(const std::vector<Row>& rows) {
  std::array<size_t, Row().cells.size()> widths{};
  for (const Row& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row.cells[i].size());
  }
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < widths.size(); ++i)
      line += fmt::format("{:<{}}  ", row.cells[i], widths[i]);
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
    if (!row.detail.empty()) fmt::print("    {}\n", row.detail);
  }
}

void add_rows(const fleet::NodeStatus& node, std::vector<Row>& rows) {
  std::string gpus;
  for (const fleet::Gpus& kind : node.gpus) gpus += (gpus.empty() ? "" : ", ") + kind.to_string();
  const std::string labels = node.labels.empty() ? "-" : fleet::to_string(node.labels);
  const auto add = [&](const std::string& release, fleet::State state, const std::string& detail) {
    rows.push_back(
        {{node.name, std::string(name_of(state)), release, gpus.empty() ? "-" : gpus, labels},
         detail});
  };
  for (const fleet::Holding& holding : node.holdings) {
    add(fleet::short_name(holding.release), holding.state, describe(holding));
  }
  if (node.holdings.empty()) add("-", node.state, node.reason);
}

void show_status(const Arguments& arguments) {
  const fleet::Labels selector = arguments.selected();
  const fleet::Status status = arguments.server().status(selector);
  if (arguments.json) return fmt::print("{}\n", encode(status));
  for (const fleet::Order& order : status.orders) {
    const auto counts = count_states(status, order);
    if (counts.empty() && !selector.empty()) continue;
    fmt::print("{} on {}: {}\n", fleet::short_name(order.release),
               fleet::describe_selection(order.selector), fleet::describe(counts));
  }
  if (!status.gap.empty()) fmt::print("Nodes may be missing, as {}.\n", status.gap);
  if (status.nodes.empty()) return fmt::print("No node has reported, or none matches.\n");
  std::vector<Row> rows{{.cells = {"NODE", "STATE", "RELEASE", "GPUS", "LABELS"}}};
  for (const fleet::NodeStatus& node : status.nodes) add_rows(node, rows);
  if (!status.orders.empty()) fmt::print("\n");
  print_table(rows);
}

void cancel(const Arguments& arguments) {
  if (!artifact::is_plain_name(arguments.name)) {
    throw UsageError(fmt::format("give the release's name alone: {}.", artifact::kNameRule));
  }
  const fleet::Labels selector = arguments.selected();
  const uint64_t count = arguments.server().cancel(arguments.name, selector);
  fmt::print("Cancelled {} {}.\n", count, count == 1 ? "order" : "orders");
}

void forget(const Arguments& arguments) {
  std::ranges::for_each(arguments.nodes, fleet::check_node_name);
  client::FleetClient server = arguments.server();
  for (const std::string& node : arguments.nodes) {
    try {
      server.forget(node);
    } catch (const Error& error) {
      throw Error("cannot forget " + node + ": " + error.what());
    }
  }
}

}  // namespace

void add_fleet_commands(const Command& root) {
  const Command fleet = root.add("fleet", "Prewarm the nodes that run `stoker agent`, and see them",
                                 "stoker fleet prewarm search:v42 --wait");
  add_fleet_prewarm_command(fleet);

  const Command status = fleet.add("status", "Show each node's state, and the reason for a failure",
                                   "stoker fleet status --selector pool=search");
  Arguments& shown = status.runs(show_status);
  status.option("--selector", "KEY=VALUE", &shown.selector, "Only the nodes with this label");
  status.cache_option(&shown.url);
  status.json_flag(&shown.json);

  const Command cancelling = fleet.add("cancel", "Withdraw the orders for a release's name",
                                       "stoker fleet cancel search --selector ring=canary");
  Arguments& cancelled = cancelling.runs(cancel);
  cancelling.option("name", "NAME", &cancelled.name, "Without a tag").required();
  cancelling.option("--selector", "KEY=VALUE", &cancelled.selector,
                    "Only the orders whose selectors have this label");
  cancelling.cache_option(&cancelled.url);

  const Command forgetting =
      fleet.add("forget", "Drop nodes that are gone for good", "stoker fleet forget gpu-17");
  Arguments& forgotten = forgetting.runs(forget);
  forgetting.option("nodes", "NODE", &forgotten.nodes, "Their names").required();
  forgetting.cache_option(&forgotten.url);
}

}  // namespace stoker::cli
