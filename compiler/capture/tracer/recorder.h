#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <span>
#include <string>
#include <vector>

#include "compiler/capture/tracer/trace.h"

namespace stoker::compiler {

struct TracedInput {
  std::string name;
  at::Tensor tensor;
  artifact::Shape shape;  // equal to the tensor's at the point
};

// A tensor that the function used, and was not given.
struct ReachedTensor {
  at::Tensor tensor;
  bool is_written = false;
  bool is_temporary = false;  // the function made it without an operator, and nothing else holds it
};

// The graph's parameters are the inputs, and then the reached tensors.
struct Recording {
  Trace trace;
  std::vector<ReachedTensor> reached;
};

using TracedFunction = c10::function_ref<std::vector<at::Tensor>(std::span<const at::Tensor>)>;

struct RecordOptions {
  std::span<const at::Tensor> weights;  // they count as reached first, used or not
  // For a capture on the CPU: inputs, results, `weights` and `constants` say that they are on a
  // GPU, so that a test of the device takes the branch that the deployed model would.
  bool poses_as_gpu = false;
  std::span<const at::Tensor> constants;
  bool with_stacks = false;
};

// Runs the function in eager and records its operators, at the level of `torch.export`. Then undoes
// what it wrote to tensors, and the random numbers that it drew. Throws `Error`, with the user's
// line, for what a trace would get wrong and for an operator that fails, even if the function
// caught that.
Recording record(TracedFunction function, std::span<const TracedInput> inputs, Point point,
                 const RecordOptions& options = {});

// Whether this thread is inside `record`.
bool is_recording();

// Throws `Error` if autocast is on. Its casts happen below the level that is recorded.
void refuse_autocast();

}  // namespace stoker::compiler
