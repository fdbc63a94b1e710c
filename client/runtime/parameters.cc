#include "client/runtime/parameters.h"

#include <c10/util/strides.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <string>

#include "client/runtime/tensors.h"

namespace stoker::client {
namespace {

using artifact::Bundle;
using artifact::Variant;

constexpr size_t kMaxNamesShown = 8;

// Positions among the weights and constants, over all variants.
struct Uses {
  std::set<size_t> named;
  std::set<size_t> written;
};

Uses find_uses(const Bundle& bundle) {
  Uses uses;
  for (const Variant& variant : bundle.variants) {
    const artifact::Program& plan = variant.plan;
    const size_t stored = variant.signature.weights.size() + variant.signature.constants.size();
    const int first = plan.parameter_count - static_cast<int>(stored);
    const auto note = [&](artifact::BufferId buffer) {
      if (buffer < first || buffer >= plan.parameter_count) return;
      uses.named.insert(buffer - first);
      if (plan.buffers[buffer].mutated) uses.written.insert(buffer - first);
    };
    for (const artifact::Step& step : plan.steps) for_each_buffer(step, note);
    for (const artifact::Argument& output : plan.outputs) for_each_buffer(output, note);
  }
  return uses;
}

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

at::Tensor tensor_from(const artifact::Constant& constant) {
  return copy_to_tensor({constant.type.dtype, fixed_sizes(constant.type), constant.bytes});
}

Parameters::Parameters(const Bundle& bundle, const TensorMap& weights, const Backend& backend) {
  const Uses uses = find_uses(bundle);

  // Find them all before copying any, so that a wrong checkpoint is refused at once.
  std::vector<at::Tensor> sources;
  std::vector<std::string> missing;
  for (const artifact::Weight& weight : bundle.variants.front().signature.weights) {
    const bool needed = uses.named.contains(sources.size());
    sources.push_back(needed ? find_weight(weight, weights) : at::Tensor());
    if (needed && !sources.back().defined()) {
      missing.push_back(fmt::to_string(fmt::join(weight.names, " or ")));
    }
  }
  if (!missing.empty()) refuse_missing(std::move(missing), weights);
  std::vector<DeviceTensor> shared(sources.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    if (sources[i].defined()) shared[i] = place(sources[i], uses.written.contains(i), backend);
  }

  // Variants share a constant that they have at the same position, and must if it is state.
  std::vector<std::vector<std::pair<const artifact::Constant*, DeviceTensor>>> placed;
  for (const Variant& variant : bundle.variants) {
    std::vector<DeviceTensor>& parameters = by_variant_.emplace_back(shared);
    placed.resize(std::max(placed.size(), variant.signature.constants.size()));
    for (const artifact::Constant& constant : variant.signature.constants) {
      const bool is_state = uses.written.contains(parameters.size());
      auto& known = placed[parameters.size() - shared.size()];
      auto same =
          std::ranges::find_if(known, [&](auto& entry) { return *entry.first == constant; });
      if (same == known.end()) {
        if (is_state && !known.empty()) throw Error("its variants disagree about their state");
        same = known.emplace(same, &constant, place(tensor_from(constant), is_state, backend));
      }
      parameters.push_back(same->second);
    }
  }
}

DeviceTensor Parameters::place(const at::Tensor& source, bool is_state, const Backend& backend) {
  DeviceTensor placed = backend.copy(source, c10::contiguous_strides(source.sizes()));
  if (is_state) state_.push_back({placed.tensor, on_host(source).clone()});
  return placed;
}

void Parameters::reset_state() const {
  for (const State& state : state_) state.live.copy_(state.initial);
}

}  // namespace stoker::client
