#pragma once

#include <optional>
#include <span>
#include <vector>

#include "artifact/program.h"
#include "compiler/capture/tracer/size_ledger.h"

// LibTorch infers symbolic sizes only with Python's help, so these rules do it for the common
// operators. A missing rule is safe: the model is then checked by tracing.
namespace stoker::compiler {

struct SizeQuestion {
  const artifact::Call& call;
  const artifact::Program& graph;
  bool is_pointwise;
  std::span<const artifact::Shape> results;  // the sizes that the call gave in this run
};

// The symbolic shape of each result, wherever the ledger's guards hold afterwards. Nothing if there
// is no rule, or if the rule disagrees with this run.
std::optional<std::vector<artifact::Shape>> infer_sizes(const SizeQuestion& question,
                                                        SizeLedger& ledger);

}  // namespace stoker::compiler
