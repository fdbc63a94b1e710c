#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "artifact/cache.h"
#include "compiler/nvrtc/nvrtc.h"

namespace stoker::compiler {

// Gets how many kernels are done, and how many there are to compile. Calls never overlap.
using CompileProgress = std::function<void(size_t, size_t)>;

// What a cache keeps under a kernel's key.
artifact::CacheEntry entry_of(KernelImages images);

// The images of one build's kernels, each found in a cache or compiled once.
class KernelBuilds {
 public:
  explicit KernelBuilds(Nvrtc& nvrtc) : nvrtc_(nvrtc) {}

  void want(const std::string& source, artifact::Architecture architecture);
  void provide(const std::string& source, artifact::Architecture architecture, KernelImages images);

  // Looks up all that is wanted and missing in one call, and shares out the rest with other
  // builds, compiling on `jobs` threads. Gives the cache what it compiles, and returns how many.
  size_t complete(artifact::Cache& cache, int jobs, const CompileProgress& progress);

  const KernelImages& images(const std::string& source, artifact::Architecture architecture) const {
    return builds_.at({source, architecture});
  }
  size_t size() const { return builds_.size(); }

 private:
  using Builds = std::map<std::pair<std::string, artifact::Architecture>, KernelImages>;
  using Missing = std::map<artifact::Digest, Builds::value_type*>;

  size_t share_out(const Missing& missing, artifact::Cache& cache, size_t jobs,
                   const CompileProgress& progress);

  Nvrtc& nvrtc_;
  Builds builds_;
};

}  // namespace stoker::compiler
