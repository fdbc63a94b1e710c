#include "cache_server/fleet/fleet.h"

namespace stoker::cache_server::fleet {

using artifact::fleet::State;
using artifact::fleet::Status;

Status Fleet::status(const std::string& space, const Labels& selector) {
  // Orders last, so that no report is judged by one that has been replaced.
  const std::vector<NodeRecord> records = std::move(roster_.read(space)[space]);
  return judge(records, orders_.plans()[space], selector, options_, now());
}

std::map<std::string, Status> Fleet::statuses(const Grant& grant) {
  NodeRecords records = roster_.read("");
  Plans plans = orders_.plans();
  for (const auto& [space, plan] : plans) {
    if (!plan.orders.empty()) records.try_emplace(space);
  }
  std::map<std::string, Status> statuses;
  for (const auto& [space, nodes] : records) {
    if (!grant.allows(Permission::kRead, space)) continue;
    statuses[space] = judge(nodes, plans[space], {}, options_, now());
  }
  return statuses;
}

void Fleet::survey() {
  const NodeRecords records = roster_.prune();
  Plans plans = records.empty() ? Plans() : orders_.plans();
  std::map<State, double> counts;
  for (const auto& [space, nodes] : records) {
    for (const auto& node : judge(nodes, plans[space], {}, options_, now()).nodes) {
      ++counts[node.state];
    }
  }
  for (const State state : artifact::fleet::kStates) {
    metrics_.nodes.Add({{"state", std::string(name_of(state))}}).Set(counts[state]);
  }
}

}  // namespace stoker::cache_server::fleet
