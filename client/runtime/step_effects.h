#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

#include "artifact/program.h"

// What the runtime needs to know about a plan's steps without running them.
namespace stoker::client {

// Visits the buffers that a step makes or changes.
void for_each_written(const artifact::Step& step,
                      const std::function<void(artifact::BufferId)>& visit);

// Whether a step only queues work on the stream: it never waits for the device, draws no random
// numbers, and fails on no values. Such a step can be captured, and can be run on made-up data.
bool only_queues_work(const artifact::Step& step);

// The steps that name a buffer, both ends included. An output is named by one past the last step.
struct Lifetime {
  size_t first = 0;
  size_t last = 0;
};
// By buffer. Nothing for one that is never named.
std::vector<std::optional<Lifetime>> lifetimes_in(const artifact::Program& program);

}  // namespace stoker::client
