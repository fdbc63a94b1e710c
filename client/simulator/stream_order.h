#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/simulator/access.h"
#include "client/simulator/capture.h"

namespace stoker::client::simulator {

struct StreamState;

// For each of some streams, how many pieces of its work.
using Progress = std::map<std::weak_ptr<StreamState>, uint64_t, std::owner_less<>>;

// Work runs as soon as it is queued, but counts as finished only when someone has waited for it.
struct StreamState {
  enum class Kind : uint8_t { kLegacy, kBlocking, kNonBlocking };

  Kind kind;
  int device;
  std::string name;
  uint64_t queued = 0;
  uint64_t finished = 0;
  Progress awaited{};  // Through events: what this stream's next work follows.
  std::optional<Capture> capture{};

  void synchronize();
  void wait_for(const Progress& progress);
  // While the stream is being captured: spoils the capture, as CUDA does, and throws `Fault`.
  void refuse_capture(std::string_view reason);
};

// What an event records: the stream's work so far, and all that it follows.
Progress progress_of(const std::shared_ptr<StreamState>& stream);

// The work on one allocation that a GPU might still be doing. Copies share it.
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

  std::shared_ptr<std::vector<Use>> uses_ = std::make_shared<std::vector<Use>>();
};

}  // namespace stoker::client::simulator
