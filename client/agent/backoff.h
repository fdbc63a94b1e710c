#pragma once

#include <algorithm>
#include <chrono>
#include <random>

namespace stoker::client {

// Pauses that double up to a limit. Each is cut by up to half at random, so that the nodes which
// failed together do not come back together.
class Backoff {
 public:
  using Pause = std::chrono::milliseconds;

  Backoff(Pause first, Pause longest) : ceiling_(std::min(first, longest)), longest_(longest) {}

  Pause next() {
    std::random_device random;
    std::uniform_int_distribution<Pause::rep> jittered(ceiling_.count() / 2, ceiling_.count());
    ceiling_ = std::min(2 * ceiling_, longest_);
    return Pause(jittered(random));
  }

 private:
  Pause ceiling_;
  Pause longest_;
};

}  // namespace stoker::client
