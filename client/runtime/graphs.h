#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "client/runtime/frame.h"

namespace stoker::client {

// A model's CUDA graphs. A graph has fixed addresses, so inputs are copied in and results out,
// except for inputs that have been at one address in every call of their shape.
//
// Callers must take turns, in time and in stream order, inside `Backend::enter`.
class Graphs {
 public:
  // Graphs are never dropped, since they share a pool of memory. Further shapes run without one.
  static constexpr size_t kCapacity = 32;

  explicit Graphs(const Backend& backend);
  ~Graphs();

  // In place of `frame.run`. False if no graph fits.
  bool replay(const ShapePlan& shape, Frame& frame, StreamHandle stream);

  // For a call that has just run without a graph. It captures one if the shape came before.
  // The same thread must have run the call, because libraries make their handles per thread and
  // cannot during a capture. `lent` is what its frame was lent.
  void observe(const Executor& executor, const ShapePlan& shape, const LentTensors& lent);
  // The same, but at once, and with all inputs copied.
  void capture_ahead(const Executor& executor, const ShapePlan& shape, const LentTensors& lent);

 private:
  struct Input {
    const void* address = nullptr;  // where the graph takes it from, if it is not copied
    at::Tensor copy;
    bool mutated = false;
  };
  struct Graph {
    size_t number = 0;
    std::vector<Input> inputs;
    std::map<artifact::BufferId, at::Tensor> results;
  };
  struct History {
    std::vector<const void*> addresses;  // of the inputs; null for one that has moved
    std::vector<Graph> graphs;
  };

  void capture(const Executor& executor, const ShapePlan& shape, LentTensors lent,
               History& history);
  Graph record(const Executor& executor, const ShapePlan& shape, LentTensors lent,
               const History& history);

  const Backend& backend_;
  std::unique_ptr<Recorder> recorder_;
  std::map<size_t, std::map<std::vector<int64_t>, History>> histories_;  // by variant and symbols
  size_t room_ = kCapacity;
};

}  // namespace stoker::client
