#include "client/runtime/weights.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <string>

#include "client/runtime/tensors.h"

namespace stoker::client {
namespace {

using artifact::Bundle;

constexpr size_t kMaxNamesShown = 8;

[[noreturn]] void refuse_missing(std::vector<std::string> names, const TensorMap& given) {
  const size_t count = names.size();
  names.resize(std::min(count, kMaxNamesShown));
  const std::string more =
      count > names.size() ? fmt::format(" and {} more", count - names.size()) : "";
  const std::string advice =
      given.empty() ? "Give its weights, with --weights or the `weights` option."
                    : fmt::format(
                          "Weights are named as in the model's state_dict(); those given "
                          "have names such as {}.",
                          given.begin()->first);
  throw Error(fmt::format("weights are missing: {}{}.\n{}", fmt::join(names, ", "), more, advice));
}

}  // namespace

std::vector<int64_t> fixed_sizes(const artifact::TensorType& type) {
  std::vector<int64_t> sizes;
  for (const artifact::Expr& size : type.shape) {
    const std::optional<int64_t> fixed = size.as_constant();
    if (!fixed) throw Error("a weight or constant has a size that varies: the bundle is damaged");
    sizes.push_back(*fixed);
  }
  return sizes;
}

TensorMap given_weights(const Bundle& bundle, const LoadOptions& options) {
  if (const auto* tensors = std::get_if<TensorMap>(&options.weights)) return *tensors;
  const auto& path = std::get<std::filesystem::path>(options.weights);
  if (path.empty()) return {};
  std::set<std::string> names;
  for (const artifact::Weight& weight : bundle.variants.front().signature.weights) {
    names.insert(weight.names.begin(), weight.names.end());
  }
  return read_weights(path, [&](const std::string& name) { return names.contains(name); });
}

at::Tensor find_weight(const artifact::Weight& weight, const TensorMap& given) {
  const c10::ScalarType type = scalar_type_of(weight.type.dtype);
  const std::vector<int64_t> sizes = fixed_sizes(weight.type);
  const TensorMap::value_type* first = nullptr;
  for (const std::string& name : weight.names) {
    const auto entry = given.find(name);
    if (entry == given.end() || !entry->second.defined()) continue;
    const at::Tensor& tensor = entry->second;
    if (tensor.scalar_type() != type || !tensor.sizes().equals(sizes)) {
      throw Error(fmt::format(
          "weight {} is {}, but the model was built for {}.\nUse a checkpoint of this model, or "
          "rebuild the model for this checkpoint.",
          name, describe(tensor), describe(type, sizes)));
    }
    if (tensor.is_meta())
      throw Error(fmt::format("weight {} is a meta tensor, with no values", name));
    if (!first) {
      first = &*entry;
    } else if (memory_of(tensor) != memory_of(first->second) &&
               bytes_of(on_host(tensor)) != bytes_of(on_host(first->second))) {
      throw Error(fmt::format(
          "weights {} and {} differ, but the model was built with them tied.\nRebuild it with "
          "them untied, or give only one.",
          first->first, name));
    }
  }
  return first ? first->second : at::Tensor();
}

std::vector<at::Tensor> find_weights(const artifact::Signature& signature,
                                     const std::vector<bool>& needed, const TensorMap& given) {
  std::vector<at::Tensor> found(needed.size());
  std::vector<std::string> missing;
  for (size_t i = 0; i < found.size(); ++i) {
    if (!needed[i]) continue;
    const artifact::Weight& weight = signature.weights[i];
    found[i] = find_weight(weight, given);
    if (!found[i].defined()) missing.push_back(fmt::to_string(fmt::join(weight.names, " or ")));
  }
  if (!missing.empty()) refuse_missing(std::move(missing), given);
  return found;
}

at::Tensor tensor_from(const artifact::Constant& constant) {
  return copy_to_tensor({constant.type.dtype, fixed_sizes(constant.type), constant.bytes});
}

}  // namespace stoker::client
