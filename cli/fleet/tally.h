#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/fleet/messages.h"
#include "artifact/release/release.h"

// How near a fleet is to what a deploy needs, by one look at its status.
namespace stoker::cli {

// How many nodes must be ready: a share of those that match, or a number.
class Quorum {
 public:
  // "95%", "99.5%" or "190". Throws `UsageError`.
  static Quorum parse(std::string_view text);

  // Rounds up, and is never 0.
  size_t out_of(size_t nodes) const;

 private:
  static constexpr uint64_t kWhole = 1'000'000;

  uint64_t millionths_ = kWhole;
  size_t count_ = 1;
};

struct Goal {
  artifact::fleet::Order order;
  artifact::Release release;
  Quorum quorum;
  bool allows_fetched = false;
};

struct Tally {
  struct Node {
    std::string name;
    artifact::fleet::Holding holding;
    bool is_ready = false;
    uint64_t roll_call = 0;
  };

  std::vector<Node> nodes;
  size_t needed = 0;
  size_t ready = 0;
  std::set<artifact::Architecture> archs_to_add;
  std::string gap;       // See `Status`.
  std::string dead_end;  // Why waiting cannot help, if so.

  bool is_enough() const { return ready >= needed && gap.empty() && dead_end.empty(); }
  // The ready nodes that have answered this roll call, or a later one.
  size_t confirmed(uint64_t roll_call) const;
};

// `status` has the nodes that match the order's selector.
Tally tally_up(const artifact::fleet::Status& status, const Goal& goal);

}  // namespace stoker::cli
