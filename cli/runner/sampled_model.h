#pragma once

#include <functional>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "cli/runner/arguments.h"
#include "cli/runner/shapes.h"
#include "client/runtime/instance.h"

namespace stoker::cli {

// What a run returned, and its parameters as it left them.
struct Trace {
  std::vector<Value> outputs;
  std::vector<at::Tensor> parameters;
};

// A loaded model, its original weights, and some calls of it. What the user did not give is random.
class SampledModel {
 public:
  explicit SampledModel(const SampleOptions& options);

  client::Instance& instance() { return *instance_; }

  // These need an `InferenceScope`.
  void for_each_call(const std::function<void(const std::vector<Value>&)>& visit);
  // Of the variant's graph: the caller's own tensors, then the weights and constants on the host.
  std::vector<at::Tensor> parameters(const artifact::Variant& variant,
                                     std::span<const Value> inputs) const;
  // On copies of the parameters.
  Trace run_graph(const artifact::Variant& variant, const std::vector<at::Tensor>& parameters,
                  const artifact::Selection& selection, c10::Device device,
                  client::Precision precision) const;
  // Loads another bundle, with these weights and on this device, and calls it on copies of
  // `inputs`.
  std::vector<Value> run_bundle(artifact::Bundle bundle, std::vector<Value> inputs) const;

 private:
  std::vector<Value> random_inputs(const CallShape& shape);

  std::filesystem::path inputs_;
  uint64_t seed_;
  std::mt19937_64 random_;
  std::vector<CallShape> shapes_;
  TensorMap weights_;
  std::string device_;
  std::optional<client::Instance> instance_;
};

// "batch=3,seq=7", or the inputs' types if no size varies.
std::string shape_label(const artifact::Signature& signature, const artifact::Selection& selection,
                        std::span<const Value> inputs);

at::Tensor copy_as(const at::Tensor& tensor, c10::Device device, c10::ScalarType type);

}  // namespace stoker::cli
