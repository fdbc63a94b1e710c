#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/architecture.h"

namespace stoker::client::simulator {

inline constexpr size_t kMaxThreadsPerBlock = 1024;

// What a real driver would know about one kernel.
struct ImageKernel {
  struct Parameter {
    size_t offset = 0;
    size_t size = 0;
  };

  std::vector<Parameter> parameters;
  size_t max_threads = kMaxThreadsPerBlock;  // From __launch_bounds__.

  // PTX has none of these yet.
  size_t registers = 0;
  size_t spills = 0;        // Instructions that save or restore a register.
  size_t stack_bytes = 0;   // For spills, and for arrays that registers cannot hold.
  size_t shared_bytes = 0;  // From sm_90 on, this includes 1 KiB that CUDA reserves.
};

// The metadata of a cubin or of PTX text. The simulator never runs their instructions.
struct Image {
  bool is_ptx = false;
  artifact::Architecture architecture;
  int cuda_version = 0;  // Of the toolkit that made it, as 1000 * major + 10 * minor.
  std::map<std::string, ImageKernel, std::less<>> kernels;

  // Throws `Fault` if `bytes` is neither.
  static Image parse(std::string_view bytes);

  // Throws the fault that such a GPU and driver would give when loading this image.
  void require_runs_on(artifact::Architecture device, int driver_version) const;
};

// The driver is given no length: an ELF file ends with its tables, and PTX at its null.
std::string_view image_bytes(const void* image);

}  // namespace stoker::client::simulator
