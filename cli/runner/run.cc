#include <string>
#include <utility>

#include "cli/runner/commands.h"
#include "client/runtime/instance.h"
#include "client/runtime/tensors.h"

namespace stoker::cli {

void run(const RunArguments& arguments) {
  const auto& [model, flags, outputs] = arguments;
  const TensorMap inputs =
      model.inputs.empty() ? TensorMap() : client::read_safetensors(model.inputs);
  client::Instance instance(
      model.bundle,
      {.weights = model.weights, .device = model.device, .libraries = model.libraries});
  for (const std::string& flag : flags) instance.flags().assign(flag);
  const std::vector<Value> results = instance.call(instance.bind(inputs)).outputs;
  instance.check();

  TensorMap tensors;
  for (size_t i = 0; i < results.size(); ++i) {
    at::Tensor tensor = client::to_tensor(results[i]);
    if (tensor.defined()) tensors[std::to_string(i)] = std::move(tensor);
  }
  client::write_tensors(outputs, tensors);
}

}  // namespace stoker::cli
