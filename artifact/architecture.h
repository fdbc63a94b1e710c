#pragma once

#include <compare>
#include <string>
#include <string_view>
#include <vector>

namespace stoker::artifact {

// What a cubin is built for, or the compute capability of a device.
struct Architecture {
  int number = 0;   // 10 * major + minor
  char suffix = 0;  // 'a': this capability alone; 'f': its family

  std::string name() const;  // "sm_90a"
  bool cubin_runs_on(Architecture device) const;
  bool ptx_runs_on(Architecture device) const;

  auto operator<=>(const Architecture&) const = default;
};

// Reads "sm_90", "SM90", "90", "9.0", "compute_90" and "9.0+PTX". Throws `UsageError`.
Architecture parse_architecture(std::string_view text);
// Reads a list split at commas, semicolons or spaces. The result is sorted and has no repeats.
std::vector<Architecture> parse_architectures(std::string_view text);
std::string to_string(const std::vector<Architecture>& architectures);

}  // namespace stoker::artifact
