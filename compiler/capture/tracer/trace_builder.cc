#include "compiler/capture/tracer/trace_builder.h"

#include <algorithm>
#include <utility>

#include "compiler/capture/tracer/size_rules.h"

namespace stoker::compiler {
namespace {

using artifact::BufferId;
using artifact::Call;
using artifact::Shape;

void put_first(std::span<const BufferId> parameters, artifact::Program& graph) {
  std::vector<BufferId> new_ids(graph.buffers.size(), -1);
  std::vector<artifact::Buffer> buffers;
  const auto place = [&](BufferId id) {
    if (new_ids[id] >= 0) return;
    new_ids[id] = static_cast<BufferId>(buffers.size());
    buffers.push_back(std::move(graph.buffers[id]));
  };
  std::ranges::for_each(parameters, place);
  for (BufferId id = 0; id < std::ssize(new_ids); ++id) place(id);
  const auto rename = [&](BufferId id) { return new_ids[id]; };
  for (artifact::Step& step : graph.steps) rename_buffers(step, rename);
  for (artifact::Argument& output : graph.outputs) rename_buffers(output, rename);
  graph.buffers = std::move(buffers);
  graph.parameter_count = static_cast<int>(parameters.size());
}

}  // namespace

TraceBuilder::TraceBuilder(Point point, bool with_stacks)
    : ledger_(std::make_shared<SizeLedger>(point)), with_stacks_(with_stacks) {
  trace_.point = std::move(point);
}

BufferId TraceBuilder::add_buffer(artifact::TensorType type) {
  ledger_->decide_if_degenerate(type.shape);
  trace_.graph.buffers.push_back({std::move(type), {}});
  return static_cast<BufferId>(graph().buffers.size() - 1);
}

void TraceBuilder::add_step(Call call) {
  call.node = static_cast<artifact::NodeId>(graph().steps.size());
  trace_.graph.steps.emplace_back(std::move(call));
  if (with_stacks_) trace_.stacks.push_back(CallStack::here());
}

void TraceBuilder::add_output(artifact::Argument output) {
  trace_.graph.outputs.push_back(std::move(output));
}

Shape TraceBuilder::shape_now(BufferId buffer) const {
  Shape shape = graph().buffers[buffer].type.shape;
  for (artifact::Expr& size : shape) size = ledger_->value_of(size);
  return shape;
}

bool TraceBuilder::is_symbolic(const Call& call) const {
  bool found = false;
  const auto look = [&](const artifact::Expr& size) { found |= !size.as_constant(); };
  for (artifact::NamedArgument named : call.arguments) {
    for_each_expr(named.value, look);
    for_each_buffer(named.value, [&](BufferId id) {
      std::ranges::for_each(graph().buffers[id].type.shape, look);
    });
  }
  return found;
}

std::vector<Shape> TraceBuilder::shapes_of(const Call& call, std::vector<Shape> actual,
                                           bool is_pointwise) {
  if (!is_symbolic(call)) return actual;
  if (auto inferred = infer_sizes({call, graph(), is_pointwise, actual}, *ledger_)) {
    return *std::move(inferred);
  }
  ledger_->lose_track("Stoker has no rule for the sizes of this " + call.op);
  return actual;
}

Trace TraceBuilder::finish(std::span<const BufferId> parameters) && {
  put_first(parameters, trace_.graph);
  trace_.guards = ledger_->guards();
  trace_.leak = ledger_->first_leak();
  trace_.is_narrow = ledger_->is_narrow();
  return std::move(trace_);
}

}  // namespace stoker::compiler
