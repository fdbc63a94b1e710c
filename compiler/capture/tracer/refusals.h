#pragma once

#include "artifact/program.h"

namespace stoker::compiler {

// What LibTorch knows of a call.
struct OperatorTraits {
  bool gives_host_value = false;         // a result is not a tensor
  bool is_foregone = false;              // an `equal` of a tensor and itself, or of two shapes
  bool has_dynamic_shape = false;        // tagged so
  bool changes_layout = false;           // tagged as a view in place
  bool reads_whole_memory = true;        // its first argument is contiguous, from offset 0
  bool has_other_default_dtype = false;  // than float32
};

// Throws `Error` for a call that a trace would get wrong on other values.
void refuse_untraceable(const artifact::Call& call, const artifact::Program& graph,
                        const OperatorTraits& traits);

}  // namespace stoker::compiler
