#include "stoker/model.h"

#include <utility>

#include "client/runtime/instance.h"
#include "client/runtime/tensors.h"

namespace stoker {
namespace {

std::vector<at::Tensor> to_tensors(const std::vector<Value>& values) {
  std::vector<at::Tensor> tensors;
  tensors.reserve(values.size());
  for (const Value& value : values) tensors.push_back(client::to_tensor(value));
  return tensors;
}

}  // namespace

Model Model::load(const std::filesystem::path& bundle, const LoadOptions& options) {
  return Model(std::make_unique<client::Instance>(bundle, options));
}

Model::Model(std::unique_ptr<client::Instance> instance) : instance_(std::move(instance)) {}
Model::Model(Model&&) noexcept = default;
Model& Model::operator=(Model&&) noexcept = default;
Model::~Model() = default;

std::vector<at::Tensor> Model::operator()(std::initializer_list<Value> inputs) {
  return to_tensors(call(inputs));
}

std::vector<at::Tensor> Model::operator()(const std::vector<at::Tensor>& inputs) {
  return to_tensors(call(std::vector<Value>(inputs.begin(), inputs.end())));
}

std::vector<Value> Model::call(std::span<const Value> inputs) {
  return instance_->call(inputs).outputs;
}

void Model::warmup() { instance_->warmup(); }

void Model::check() { instance_->check(); }

void Model::reset_state() { instance_->reset_state(); }

void Model::set_flag(const std::string& name, const Value& value) {
  instance_->flags().set_attribute(name, value);
}

std::vector<std::string> Model::input_names() const {
  std::vector<std::string> names = instance_->input_names();
  names.resize(names.size() - instance_->flags().attribute_count());
  return names;
}

c10::Device Model::device() const { return instance_->device(); }

}  // namespace stoker
