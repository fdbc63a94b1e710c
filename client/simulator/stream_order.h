#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "client/simulator/access.h"

namespace stoker::client::simulator {

// Work runs as soon as it is queued, but counts as finished only when someone has waited for it.
struct StreamState {
  enum class Kind : uint8_t { kLegacy, kBlocking, kNonBlocking };

  Kind kind;
  int device;
  std::string name;
  uint64_t queued = 0;
  uint64_t finished = 0;

  void synchronize() { finished = queued; }
};

// The work on one allocation that a GPU might still be doing.
class PendingWork {
 public:
  // Throws `Fault`, naming `what`, if conflicting work on another stream has not been waited for.
  void add(const std::shared_ptr<StreamState>& stream, AccessSet accesses, std::string_view what);

 private:
  struct Use {
    std::shared_ptr<StreamState> stream;
    uint64_t ticket;
    AccessSet accesses;
  };

  std::vector<Use> uses_;
};

}  // namespace stoker::client::simulator
