#include "artifact/fleet/summary.h"

#include <fmt/format.h>

#include "artifact/store/settings_text.h"

namespace stoker::artifact::fleet {

std::string short_name(const ReleaseReference& release) {
  constexpr size_t kShownDigits = 12;
  if (!release.tag.empty() || !release.digest) return release.name + ":" + release.tag;
  return release.name + "@sha256:" + release.digest->hex().substr(0, kShownDigits);
}

std::string describe_selection(const Labels& selector) {
  return selector.empty() ? "all nodes" : "nodes with " + to_string(selector);
}

std::string describe(const Holding& holding) {
  if (holding.state != State::kFetching || holding.needed_bytes == 0) return holding.reason;
  return format_size(holding.fetched_bytes) + " of " + format_size(holding.needed_bytes);
}

std::map<State, size_t> count_states(const Status& status, const Order& order) {
  std::map<State, size_t> counts;
  for (const NodeStatus& node : status.nodes) {
    for (const Holding& holding : node.holdings) {
      if (holding.order == order.id) ++counts[holding.state];
    }
  }
  return counts;
}

std::string describe(const std::map<State, size_t>& counts) {
  std::string text;
  for (const auto& [state, count] : counts) {
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, name_of(state));
  }
  return text.empty() ? "none" : text;
}

}  // namespace stoker::artifact::fleet
