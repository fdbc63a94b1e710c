#include "cli/fleet/prewarm.h"

#include <fmt/format.h>

#include "artifact/fleet/summary.h"
#include "artifact/store/settings_text.h"
#include "cli/fleet/flags.h"
#include "cli/fleet/gate_report.h"
#include "client/release/registry.h"

namespace stoker::cli {
namespace {

namespace fleet = artifact::fleet;

// A server that hangs delays the verdict by no more.
constexpr std::chrono::seconds kRequestTimeout{15};

struct Arguments {
  std::string release;
  std::optional<std::string> url;
  std::vector<std::string> selector;
  bool waits = false;
  std::optional<std::string> min_ready;
  std::optional<std::string> timeout;
  bool allows_fetched = false;
  bool json = false;
};

Verdict watch(client::FleetClient& server, const Goal& goal, std::chrono::milliseconds timeout) {
  LiveProgress progress;
  return wait_for_fleet(server, goal, timeout,
                        {.on_tally = [&](const Tally& tally) { progress.show(tally); },
                         .on_trouble = [&](const std::string& text) { progress.warn(text); }});
}

Verdict glance(client::FleetClient& server, const Goal& goal) {
  const Tally tally = tally_up(server.status(goal.order.selector), goal);
  return {tally, why_hopeless(tally, goal)};
}

// Fills in the goal as far as it gets.
Verdict order_and_judge(const Arguments& arguments, Goal& goal, std::chrono::milliseconds timeout) {
  const auto settings = client::CacheSettings::from_environment(arguments.url);
  client::FleetClient server(settings, goal.order.release.space, kRequestTimeout);
  artifact::SignedRelease release =
      client::Registry(settings, server.space()).get(goal.order.release);
  goal.order.release = release.reference;
  client::require_trusted(release, settings);
  goal.order = server.place(goal.order);
  goal.release = std::move(release.release);
  fmt::print(stderr, "Ordered {} for {}.\n", goal.order.release.text(),
             fleet::describe_selection(goal.order.selector));
  return arguments.waits ? watch(server, goal, timeout) : glance(server, goal);
}

void prewarm_fleet(const Arguments& arguments) {
  // Or a script that forgot it would deploy at once.
  if (!arguments.waits && (arguments.min_ready || arguments.timeout || arguments.allows_fetched)) {
    throw UsageError("--min-ready, --timeout and --allow-fetched need --wait.");
  }
  const auto reference = artifact::ReleaseReference::parse(arguments.release);
  const auto timeout =
      parse_flag("--timeout", artifact::parse_duration, arguments.timeout.value_or("10m"));
  Goal goal{
      .order = {.release = reference,
                .selector = parse_flag("--selector", fleet::parse_labels, arguments.selector)},
      .quorum = parse_flag("--min-ready", Quorum::parse, arguments.min_ready.value_or("100%")),
      .allows_fetched = arguments.allows_fetched};

  Verdict verdict;
  try {
    verdict = order_and_judge(arguments, goal, timeout);
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    if (arguments.json) fmt::print("{}", verdict_as_json({.failure = error.what()}, goal, false));
    throw;
  }

  const std::string name = fleet::short_name(goal.order.release);
  const Tally& tally = verdict.tally;
  if (arguments.json) {
    fmt::print("{}", verdict_as_json(verdict, goal, arguments.waits));
  } else {
    fmt::print("{}: {} of {} nodes ready{}.\n{}", name, tally.ready, tally.nodes.size(),
               arguments.waits ? fmt::format(", with {} needed", tally.needed) : " so far",
               verdict_as_text(verdict));
  }
  std::fflush(stdout);
  if (!verdict.failure.empty()) {
    throw Error("the fleet is not ready for " + name + ": " + verdict.failure + ".");
  }
}

}  // namespace

void add_fleet_prewarm_command(const Command& fleet) {
  const Command command =
      fleet.add("prewarm", "Have the nodes fetch a release, and wait until they are ready",
                "stoker fleet prewarm search:v42 --selector pool=search --wait --min-ready 95%");
  Arguments& arguments = command.runs(prewarm_fleet);
  command.option("release", "NAME:TAG", &arguments.release, "Or NAME@sha256:DIGEST").required();
  command.option("--selector", "KEY=VALUE", &arguments.selector,
                 "Only the nodes with this label; may be repeated");
  command.flag("--wait", &arguments.waits, "Exit with 0 only once enough nodes are ready");
  command.option("--min-ready", "95%|N", &arguments.min_ready,
                 "A share of the matching nodes, or a number [default: 100%]");
  command.option("--timeout", "TIME", &arguments.timeout, "How long to wait [default: 10m]");
  command.flag("--allow-fetched", &arguments.allows_fetched,
               "Count the nodes that have no driver to load the kernels with");
  command.cache_option(&arguments.url);
  command.json_flag(&arguments.json);
}

}  // namespace stoker::cli
