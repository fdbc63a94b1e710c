#pragma once

#include <map>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "cache_server/fleet/judgement.h"
#include "cache_server/storage/index.h"

namespace stoker::cache_server::fleet {

using NodeRecords = std::map<std::string, std::vector<NodeRecord>>;  // By namespace, then name.

// Each node's last report, in the index. It is not backed up, since agents soon report again.
// Thread-safe. Methods block, and throw as `Index` does.
class Roster {
 public:
  struct Arrival {
    const std::string* space;
    const Report* report;
  };

  Roster(Index& index, const FleetOptions& options) : index_(index), options_(options) {}

  // Stores them together. Returns the reports that were refused, as their namespace is full.
  std::set<const Report*> record(std::vector<Arrival> arrivals);

  // An empty `space` means all.
  NodeRecords read(const std::string& space);
  // Returns whether there was such a node.
  bool forget(const std::string& space, const std::string& name);
  // Removes the nodes that have expired, and returns the rest.
  NodeRecords prune();

 private:
  bool admit_to(const std::string& space);

  Index& index_;
  FleetOptions options_;
  std::mutex mutex_;
  // As of the last `prune`, plus those that have joined through this server.
  std::map<std::string, size_t> sizes_;
};

}  // namespace stoker::cache_server::fleet
