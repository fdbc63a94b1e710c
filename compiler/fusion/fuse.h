#pragma once

#include <string>
#include <variant>
#include <vector>

#include "compiler/fusion/group.h"

namespace stoker::compiler {

// A kernel's work, or a staged value that needs no kernel: an `External`, a `Copy` of memory as it
// is, or an empty tensor.
using Task = std::variant<LoopNest, ValueId>;

// Gathers the staged values into kernels, and puts all the work in an order that is safe to run.
std::vector<Task> fuse(const TensorGraph& graph, const Outcome& outcome,
                       const std::vector<Fate>& fates);

// For people who work on the compiler: what each kernel reads and writes.
std::string dump(const std::vector<Task>& tasks);

}  // namespace stoker::compiler
