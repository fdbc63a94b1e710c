#pragma once

#include <memory>
#include <span>
#include <vector>

#include "artifact/program.h"
#include "compiler/capture/tracer/size_ledger.h"
#include "compiler/capture/tracer/trace.h"

namespace stoker::compiler {

// Puts a `Trace` together, call by call, and follows its sizes. It is the half of a recording that
// needs no tensors.
class TraceBuilder {
 public:
  TraceBuilder(Point point, bool with_stacks);

  const artifact::Program& graph() const { return trace_.graph; }
  const std::shared_ptr<SizeLedger>& ledger() const { return ledger_; }

  artifact::BufferId add_buffer(artifact::TensorType type);
  void add_step(artifact::Call call);
  void add_output(artifact::Argument output);

  // The buffer's sizes in this run, as constants.
  artifact::Shape shape_now(artifact::BufferId buffer) const;
  // Whether any argument, or a size of one, varies.
  bool is_symbolic(const artifact::Call& call) const;
  // The symbolic shapes of a call's results. If no rule gives them, they are the `actual` ones, and
  // the ledger has lost track.
  std::vector<artifact::Shape> shapes_of(const artifact::Call& call,
                                         std::vector<artifact::Shape> actual, bool is_pointwise);

  // Numbers the buffers anew, so that these come first.
  Trace finish(std::span<const artifact::BufferId> parameters) &&;

 private:
  std::shared_ptr<SizeLedger> ledger_;
  bool with_stacks_;
  Trace trace_;
};

}  // namespace stoker::compiler
