#include "cli/fleet/gate_report.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "artifact/fleet/summary.h"
#include "artifact/store/settings_text.h"

namespace stoker::cli {
namespace {

using artifact::format_size;
using artifact::fleet::Holding;
using artifact::fleet::State;
using nlohmann::json;

constexpr std::chrono::seconds kLogInterval{2};
constexpr size_t kNamesShown = 3;

// Of a fleet in trouble, many nodes have the same to say.
struct Group {
  const Holding* example = nullptr;
  std::vector<std::string_view> names;

  std::string text() const {
    std::string list;
    for (size_t i = 0; i < std::min(names.size(), kNamesShown); ++i) {
      list.append(i == 0 ? "" : ", ").append(names[i]);
    }
    if (names.size() > kNamesShown) list += fmt::format(" and {} more", names.size() - kNamesShown);
    const std::string detail = describe(*example);
    return fmt::format("{}: {}{}{}", list, name_of(example->state), detail.empty() ? "" : ": ",
                       detail);
  }
};

// By state and reason, apart from the reason's digits, which may be sizes or times.
std::map<std::string, Group> unready_groups(const Tally& tally) {
  std::map<std::string, Group> groups;
  for (const Tally::Node& node : tally.nodes) {
    if (node.is_ready) continue;
    const Holding& holding = node.holding;
    const bool is_about_gpu =
        holding.failure == "unsupported_gpu" || holding.failure == "old_driver";
    std::string key = std::string(name_of(holding.state)) + holding.reason;
    if (!is_about_gpu) std::erase_if(key, [](char c) { return c >= '0' && c <= '9'; });
    Group& group = groups.try_emplace(key, Group{&holding}).first->second;
    group.names.push_back(node.name);
  }
  return groups;
}

size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col : 80;
}

}  // namespace

LiveProgress::LiveProgress() : is_terminal_(isatty(STDERR_FILENO) != 0) {}

void LiveProgress::show(const Tally& tally) {
  for (const auto& [key, group] : unready_groups(tally)) {
    const State state = group.example->state;
    if (state == State::kWaiting || state == State::kFetching) continue;
    if (troubles_.insert(key).second) warn(group.text());
  }
  if (!tally.gap.empty()) warn("waiting, as " + tally.gap);

  std::map<State, size_t> states;
  uint64_t fetched_bytes = 0;
  for (const Tally::Node& node : tally.nodes) {
    ++states[node.holding.state];
    fetched_bytes += node.holding.fetched_bytes;
  }
  const std::string counts =
      fmt::format("{} of {} ready, {} needed: {}", tally.ready, tally.nodes.size(), tally.needed,
                  artifact::fleet::describe(states));
  const std::string line = counts + "; " + format_size(fetched_bytes) + " fetched";
  const auto now = std::chrono::steady_clock::now();
  if (is_terminal_) {
    fmt::print(stderr, "\r{}\033[K", line.substr(0, terminal_width() - 1));
  } else if (now >= next_line_ && std::exchange(last_line_, line) != line) {
    next_line_ = now + kLogInterval;
    fmt::print(stderr, "{}\n", line);
  }
}

void LiveProgress::warn(const std::string& text) {
  if (!warnings_.insert(text).second) return;
  erase_line();
  fmt::print(stderr, "stoker: warning: {}\n", text);
}

void LiveProgress::erase_line() const {
  if (is_terminal_) std::fputs("\r\033[K", stderr);
}

std::string verdict_as_text(const Verdict& verdict) {
  const Tally& tally = verdict.tally;
  std::string text;
  bool has_fetched = false;
  for (const auto& [key, group] : unready_groups(tally)) {
    text += "  " + group.text() + "\n";
    has_fetched = has_fetched || group.example->state == State::kFetched;
  }
  if (has_fetched) text += "With --allow-fetched, nodes without a driver count as ready.\n";
  if (!tally.archs_to_add.empty()) {
    text += "To serve every GPU, add " +
            artifact::to_string({tally.archs_to_add.begin(), tally.archs_to_add.end()}) +
            " to `archs`, and push again.\n";
  }
  return text;
}

std::string verdict_as_json(const Verdict& verdict, const Goal& goal, bool has_waited) {
  const Tally& tally = verdict.tally;
  json nodes = json::array();
  for (const Tally::Node& node : tally.nodes) {
    nodes.push_back({{"name", node.name},
                     {"is_ready", node.is_ready},
                     {"state", name_of(node.holding.state)},
                     {"failure", node.holding.failure},
                     {"reason", node.holding.reason},
                     {"fetched_bytes", node.holding.fetched_bytes}});
  }
  json architectures = json::array();
  for (const auto& architecture : tally.archs_to_add) architectures.push_back(architecture.name());
  const std::optional<artifact::Digest>& digest = goal.order.release.digest;
  const json report{{"release", goal.order.release.text()},
                    {"digest", digest ? json(artifact::digest_text(*digest)) : json()},
                    {"is_ready", has_waited && verdict.failure.empty()},
                    {"reason", verdict.failure},
                    {"matched", tally.nodes.size()},
                    {"needed", tally.needed},
                    {"ready", tally.ready},
                    {"archs_to_add", architectures},
                    {"nodes", nodes}};
  return report.dump(2, ' ', true, json::error_handler_t::replace) + "\n";
}

}  // namespace stoker::cli
