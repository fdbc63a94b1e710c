#include "client/runtime/graphs.h"

#include <c10/util/strides.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "client/runtime/setup.h"
#include "client/runtime/tensors.h"

namespace stoker::client {
namespace {

using artifact::BufferId;

// Of shapes that have come once.
constexpr size_t kMaxRemembered = 1024;

}  // namespace

Graphs::Graphs(const Backend& backend) : backend_(backend), recorder_(backend.make_recorder()) {}

Graphs::~Graphs() = default;

bool Graphs::replay(const ShapePlan& shape, Frame& frame, StreamHandle stream) {
  const artifact::Selection& selection = shape.sizes.selection();
  const auto& histories = histories_[selection.variant];
  const auto history = histories.find(selection.symbols);
  if (history == histories.end()) return false;
  const auto graph = std::ranges::find_if(history->second.graphs, [&](const Graph& candidate) {
    BufferId buffer = 0;
    return std::ranges::all_of(candidate.inputs, [&](const Input& input) {
      const at::Tensor& given = frame.tensor_in(buffer++);
      return !input.address || input.address == given.const_data_ptr();
    });
  });
  if (graph == history->second.graphs.end()) return false;

  for (BufferId i = 0; i < std::ssize(graph->inputs); ++i) {
    const Input& input = graph->inputs[i];
    if (!input.address) backend_.copy_into(input.copy, frame.tensor_in(i));
  }
  recorder_->replay(graph->number, stream);
  for (BufferId i = 0; i < std::ssize(graph->inputs); ++i) {
    const Input& input = graph->inputs[i];
    if (!input.address && input.mutated) backend_.copy_into(frame.tensor_in(i), input.copy);
  }
  for (const auto& [buffer, result] : graph->results) {
    frame.give(buffer, backend_.copy(result, result.strides()));
  }
  return true;
}

void Graphs::observe(const Executor& executor, const ShapePlan& shape, const LentTensors& lent) {
  if (room_ == 0) return;
  const artifact::Selection& selection = shape.sizes.selection();
  auto& histories = histories_[selection.variant];
  if (histories.size() > kMaxRemembered) {
    std::erase_if(histories, [](const auto& entry) { return entry.second.graphs.empty(); });
  }
  const auto [entry, is_new] = histories.try_emplace(selection.symbols);
  std::vector<const void*>& addresses = entry->second.addresses;
  addresses.resize(first_stored(executor.variant()));
  for (size_t i = 0; i < addresses.size(); ++i) {
    const void* address = lent[i]->const_data_ptr();
    addresses[i] = is_new || addresses[i] == address ? address : nullptr;
  }
  if (!is_new) capture(executor, shape, lent, entry->second);
}

void Graphs::capture_ahead(const Executor& executor, const ShapePlan& shape,
                           const LentTensors& lent) {
  const artifact::Selection& selection = shape.sizes.selection();
  History& history = histories_[selection.variant][selection.symbols];
  if (room_ == 0 || !history.graphs.empty()) return;
  history.addresses.assign(first_stored(executor.variant()), nullptr);
  capture(executor, shape, lent, history);
}

// The call has its results already, so a failure costs speed alone.
void Graphs::capture(const Executor& executor, const ShapePlan& shape, LentTensors lent,
                     History& history) {
  try {
    history.graphs.push_back(record(executor, shape, std::move(lent), history));
    --room_;
  } catch (const InternalError&) {
    throw;
  } catch (const std::exception& error) {
    room_ = 0;
    TORCH_WARN("Stoker could not capture a CUDA graph, and will try no more for this model: ",
               error.what());
  }
}

Graphs::Graph Graphs::record(const Executor& executor, const ShapePlan& shape, LentTensors lent,
                             const History& history) {
  const artifact::Program& plan = executor.variant().plan;
  Graph graph;
  std::deque<at::Tensor> inputs;  // none is the caller's, which the graph must not keep alive
  for (size_t i = 0; i < history.addresses.size(); ++i) {
    const at::Tensor& given = *lent[i];
    const auto strides = c10::contiguous_strides(given.sizes());
    Input& input = graph.inputs.emplace_back(
        Input{.address = history.addresses[i], .mutated = plan.buffers[i].mutated});
    if (!input.address) input.copy = backend_.allocate(given.sizes(), strides, given.scalar_type());
    lent[i] =
        &inputs.emplace_back(input.address ? tensor_at(given.data_ptr(), given.sizes(), strides,
                                                       given.scalar_type(), given.device())
                                           : input.copy);
  }
  graph.number = recorder_->record([&](StreamHandle stream) {
    Sizes sizes = shape.sizes;
    Frame frame(executor, sizes, stream, lent);
    frame.run(shape.arena);
    for (const artifact::Argument& output : plan.outputs) {
      for_each_buffer(output, [&](BufferId buffer) {
        if (!lent[buffer]) graph.results[buffer] = frame.tensor_in(buffer);
      });
    }
  });
  return graph;
}

}  // namespace stoker::client
