#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// What `stoker doctor` looks at. Each checkup tries the real thing, and none throws `Error`.
namespace stoker::cli {

struct Finding {
  // A machine may lack what it has no use for: a build machine a GPU, a serving node NVRTC.
  enum class State : uint8_t { kOk, kAbsent, kBroken };

  std::string subject;
  State state = State::kOk;
  std::string detail;  // unless it is ok, with how to mend it
};
using Findings = std::vector<Finding>;

// NVRTC, the driver, the GPUs and LibTorch.
Findings check_machine();
// The local store, the keys, the server and the token.
Findings check_caches(const std::optional<std::string>& url);

}  // namespace stoker::cli
