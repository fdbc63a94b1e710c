#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "tests/fuzz/mutator.h"

namespace stoker::fuzz {

// A reader under test. An input is a whole file, so Stoker's commands can reproduce a finding.
struct Target {
  std::string_view name;
  std::vector<std::string> (*seeds)();
  // Mostly keeps the container, its checksums and the syntax valid, to reach what is behind them.
  std::string (*mutate)(const std::string& input, Mutator& mutator);
  // Throws `Error` to refuse the input. Any other exception is a fault.
  void (*read)(const std::filesystem::path& input);
};

Target bundle_target();
Target expression_target();
Target pt2_target();
Target request_target();
Target safetensors_target();

inline std::vector<Target> all_targets() {
  return {bundle_target(), expression_target(), pt2_target(), request_target(),
          safetensors_target()};
}

}  // namespace stoker::fuzz
