#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

#include <cstddef>
#include <vector>

#include "client/runtime/executor.h"

namespace stoker::client {

// By buffer: tensors that a frame uses but does not own, or null.
using LentTensors = std::vector<const at::Tensor*>;

// One run of a program: the values of its buffers, and the steps that give them those.
// It needs an `InferenceScope`, and for a plan `Backend::enter` and tensors that conform.
class Frame final : private Operands {
 public:
  // For the executor's plan. The sizes and the lent tensors must outlive the frame.
  Frame(const Executor& executor, Sizes& sizes, StreamHandle stream, LentTensors lent = {});
  // For a graph, or an arm of a branch.
  Frame(const Executor& executor, const Block& block, Sizes& sizes, StreamHandle stream,
        LentTensors lent = {});

  bool has(artifact::BufferId buffer) const {
    return lent_[buffer] || owned_[buffer].tensor.defined();
  }
  void give(artifact::BufferId buffer, DeviceTensor value) { owned_[buffer] = std::move(value); }
  const DeviceTensor& owned(artifact::BufferId buffer) const { return owned_[buffer]; }
  // Allocates it if it has no value yet.
  const at::Tensor& tensor_in(artifact::BufferId buffer);

  void run_step(size_t index);
  // Drops the buffers that no later step names.
  void release_after(size_t index);

  // The steps after setup.
  void run(const ArenaLayout& layout);
  // The same for made-up inputs, so that libraries load and choose their kernels. Zeros stand in
  // for the results of a step that writes state, or that might do more than queue work. Kernels
  // report their faults to `error_word`.
  void rehearse(const ArenaLayout& layout, unsigned* error_word);
  // Every step, with no arena.
  std::vector<Value> run_whole(std::vector<DeviceTensor> parameters);

  std::vector<Value> outputs();

 private:
  using Dims = c10::SmallVector<int64_t, 6>;

  void run_step(const artifact::Call& call, const Block::Step& step);
  void run_step(const artifact::Launch& launch, const Block::Step& step);
  void run_step(const artifact::Check& check, const Block::Step& step);
  void run_step(const artifact::Branch& branch, const Block::Step& step);
  std::vector<Value> simulate(const artifact::Call& call, const OperatorCall& resolved);
  bool stand_in_for(const artifact::Step& step);

  void store(std::vector<Value> values, const std::vector<artifact::Result>& results);
  void bind_sizes(artifact::BufferId buffer, const at::Tensor& tensor);
  DeviceTensor in_promised_layout(artifact::BufferId buffer, at::Tensor tensor);

  void open_arena(const ArenaLayout& layout);
  // Null for a buffer that lies elsewhere.
  void* place_in_arena(artifact::BufferId buffer);
  at::Tensor allocate(artifact::BufferId buffer);

  Value value_of(const artifact::Argument& argument) override;
  at::Tensor tensor_of(const artifact::TensorRef& ref);
  void for_each_tensor(const artifact::Argument& argument,
                       c10::function_ref<void(const at::Tensor&)> visit);
  Dims evaluate(const std::vector<SizeId>& ids);
  Dims evaluate(const artifact::Shape& shape) const;

  const Executor& executor_;
  const Backend* backend_;
  const bool simulated_;
  const Block& block_;
  Sizes& sizes_;
  StreamHandle stream_;
  unsigned* error_word_override_ = nullptr;

  const ArenaLayout* arena_layout_ = nullptr;
  at::Tensor arena_;
  std::byte* arena_start_ = nullptr;
  LentTensors lent_;
  std::vector<DeviceTensor> owned_;
  std::vector<void*> addresses_;
};

}  // namespace stoker::client
