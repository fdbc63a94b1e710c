#include "cache_server/fleet/roster.h"

#include "artifact/error.h"

namespace stoker::cache_server::fleet {
namespace {

const std::string kNodesTable = "nodes";
// Redis serves nobody else during one.
constexpr size_t kRecordsPerStep = 500;

std::string space_of(const std::string& record) { return record.substr(0, record.find('/')); }

// To skip a record would hide a node from the gate.
NodeRecord decode_record(const std::string& name, std::string_view value) try {
  return artifact::fleet::decode<NodeRecord>(value);
} catch (const Error& error) {
  throw Error("the node " + name + ": " + error.what() + ". `stoker fleet forget` removes it.");
}

// A record that cannot be read must not fail the other reports, and this one replaces it.
std::optional<NodeRecord> earlier_record(std::string_view value) try {
  if (value.empty()) return std::nullopt;
  return artifact::fleet::decode<NodeRecord>(value);
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

std::set<const Report*> Roster::record(std::vector<Arrival> arrivals) {
  std::set<const Report*> refused;
  // A step takes one report of each node. The rest wait, as do those that lose to another server.
  while (!arrivals.empty()) {
    std::map<std::string, Arrival> step;
    std::vector<Arrival> later;
    for (const Arrival& arrival : arrivals) {
      const std::string name = *arrival.space + "/" + arrival.report->node.name;
      if (step.size() == kRecordsPerStep || !step.emplace(name, arrival).second) {
        later.push_back(arrival);
      }
    }
    Names names;
    for (const auto& [name, arrival] : step) names.push_back(name);
    std::vector<std::string> values = index_.find_records(kNodesTable, names);
    std::vector<RecordChange> changes;
    for (size_t i = 0; i < names.size(); ++i) {
      const auto [space, report] = step.at(names[i]);
      if (values.at(i).empty() && !admit_to(*space)) {
        refused.insert(report);
      } else if (const auto record = updated(earlier_record(values[i]), *report, options_, now())) {
        changes.push_back({names[i], std::move(values[i]), encode(*record)});
      }
    }
    for (const std::string& name : index_.exchange_records(kNodesTable, changes)) {
      later.push_back(step.at(name));
    }
    arrivals = std::move(later);
  }
  return refused;
}

NodeRecords Roster::read(const std::string& space) {
  NodeRecords records;
  for (const auto& [name, value] : index_.records(kNodesTable)) {
    if (!space.empty() && space_of(name) != space) continue;
    records[space_of(name)].push_back(decode_record(name, value));
  }
  return records;
}

bool Roster::forget(const std::string& space, const std::string& name) {
  const std::string record = space + "/" + name;
  return !index_.record(kNodesTable, record).empty() &&
         index_.set_record(kNodesTable, record, "", std::nullopt);
}

NodeRecords Roster::prune() {
  NodeRecords kept;
  std::vector<RecordChange> removals;
  for (const auto& [name, value] : index_.records(kNodesTable)) {
    NodeRecord record = decode_record(name, value);
    if (!is_expired(record, options_, now())) {
      kept[space_of(name)].push_back(std::move(record));
    } else if (removals.size() < kRecordsPerStep) {
      removals.push_back({.name = name, .expected = value});
    }
  }
  if (!removals.empty()) index_.exchange_records(kNodesTable, removals);
  const std::scoped_lock lock(mutex_);
  sizes_.clear();
  for (const auto& [space, records] : kept) sizes_[space] = records.size();
  return kept;
}

bool Roster::admit_to(const std::string& space) {
  const std::scoped_lock lock(mutex_);
  size_t& size = sizes_[space];
  if (size >= options_.max_nodes) return false;
  ++size;
  return true;
}

}  // namespace stoker::cache_server::fleet
