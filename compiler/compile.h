#pragma once

#include <vector>

#include "artifact/bundle.h"
#include "artifact/cache.h"
#include "compiler/capture/pt2_reader.h"
#include "compiler/hot_shapes.h"
#include "compiler/kernel_builds.h"
#include "compiler/passes.h"

namespace stoker::compiler {

struct CompileOptions {
  std::vector<artifact::Architecture> architectures;  // sorted, as `parse_architectures` gives them
  std::vector<HotShape> hot_shapes;

  // These change no output.
  int jobs = 1;
  CompileProgress progress;
  PassObserver observer;  // makes the passes run even on a hit
};

// A model key that the cache lacked.
struct Miss {
  artifact::Digest key;
  size_t variant = 0;
  artifact::Architecture architecture;
};

struct Compilation {
  artifact::Bundle bundle;
  std::vector<artifact::Digest> model_keys;  // for each variant, for each architecture
  std::vector<Miss> misses;                  // in the same order
  // Over all architectures.
  size_t kernels = 0;
  size_t compiled = 0;
};

// Makes one bundle of captures of one model, most general first. The bundle is the same whatever
// the cache holds. A hit asks it once.
Compilation compile(std::vector<CapturedModel> captures, const CompileOptions& options,
                    artifact::Cache& cache);

}  // namespace stoker::compiler
