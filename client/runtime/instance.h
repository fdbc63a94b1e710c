#pragma once

#include <deque>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "artifact/bundle.h"
#include "artifact/guards.h"
#include "client/runtime/backend.h"
#include "client/runtime/call_shapes.h"
#include "client/runtime/error_words.h"
#include "client/runtime/executor.h"
#include "client/runtime/flags.h"
#include "client/runtime/graphs.h"
#include "client/runtime/input_views.h"
#include "client/runtime/kernel_set.h"
#include "client/runtime/parameters.h"
#include "client/runtime/shape_cache.h"
#include "client/runtime/turns.h"
#include "stoker/model.h"

namespace stoker::client {

struct OpenedModel;

// What stands behind a `Model`, and has the same contract. Stoker's own tools use it directly, to
// see the bundle and the state.
class Instance {
 public:
  struct Outcome {
    size_t variant = 0;
    std::vector<Value> outputs;
    bool replayed = false;  // from a CUDA graph
  };

  // `name` starts every message. A `backend` takes the place of `options.device`.
  Instance(artifact::Bundle bundle, std::string name, const LoadOptions& options,
           std::unique_ptr<Backend> backend = nullptr);
  Instance(const std::filesystem::path& bundle, const LoadOptions& options);
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance();

  // Orders inputs that were given by name, and moves them to the device. A tensor of rank 0 stands
  // for a scalar, and a scalar that has only one possible value may be left out. Throws
  // `GuardError` for a missing or unknown name.
  std::vector<Value> bind(const TensorMap& named) const;
  // Checks the guards.
  artifact::Selection select(std::span<const Value> inputs) const;
  Outcome call(std::span<const Value> inputs);
  void warmup();
  void check();
  void reset_state();

  const artifact::Bundle& bundle() const { return bundle_; }
  const std::string& name() const { return name_; }
  std::vector<std::string> input_names() const;
  c10::Device device() const { return backend_->torch_device(); }
  const Backend& backend() const { return *backend_; }
  const Parameters& parameters() const { return *parameters_; }
  Flags& flags() { return *flags_; }

 private:
  Instance(OpenedModel&& model, const LoadOptions& options);

  std::shared_ptr<const ShapePlan> plan_for(std::span<const Value> inputs);
  Outcome run(std::span<const Value> inputs, const ShapePlan& shape, StreamHandle stream,
              Graphs* graphs) const;
  void rehearse(const WarmShape& warm, StreamHandle stream);

  const artifact::Bundle bundle_;
  const std::string name_;
  std::optional<Flags> flags_;
  std::unique_ptr<Backend> backend_;
  std::optional<KernelSet> kernels_;
  std::optional<ErrorWords> error_words_;
  std::deque<Executor> executors_;  // these two by variant
  std::vector<InputViews> input_views_;
  std::optional<Parameters> parameters_;
  ShapeCache shapes_;
  std::optional<Turns> turns_;  // with the state and the graphs
  std::unique_ptr<Graphs> graphs_;
};

}  // namespace stoker::client
