#include "client/runtime/caller_tensors.h"

#include <c10/util/strides.h>
#include <fmt/format.h>

#include <bit>
#include <optional>

#include "client/runtime/layout.h"
#include "client/runtime/tensors.h"

namespace stoker::client {
namespace {

// No type has this number, and `require_dense_on` keeps a key with it out of the cache.
constexpr int64_t kUnusableTensor = -1;

bool is_dense(const at::Tensor& tensor) {
  return tensor.layout() == c10::kStrided && !tensor.is_nested();
}

// A quick test, which spares nearly all pairs of tensors the exact one.
bool storages_overlap(const at::Tensor& a, const at::Tensor& b) {
  const auto start = [](const at::Tensor& x) {
    return std::bit_cast<uintptr_t>(x.storage().data());
  };
  return start(a) < start(b) + b.storage().nbytes() && start(b) < start(a) + a.storage().nbytes();
}

}  // namespace

ShapeKey::ShapeKey(std::span<const Value> inputs, c10::Device device) {
  for (const Value& input : inputs) {
    words_.push_back(static_cast<int64_t>(input.index()));
    if (const auto* tensor = std::get_if<at::Tensor>(&input)) {
      if (!tensor->defined()) {
        words_.back() = 0;  // None
      } else if (!is_dense(*tensor) || tensor->device() != device) {
        words_.push_back(kUnusableTensor);
      } else {
        const c10::IntArrayRef sizes = tensor->sizes();
        words_.push_back(std::ssize(sizes) << 8 | static_cast<int64_t>(tensor->scalar_type()));
        words_.append(sizes.begin(), sizes.end());
      }
    } else if (const auto* flag = std::get_if<bool>(&input)) {
      words_.push_back(*flag ? 1 : 0);
    } else if (const auto* count = std::get_if<int64_t>(&input)) {
      words_.push_back(*count);
    } else if (const auto* real = std::get_if<double>(&input)) {
      words_.push_back(std::bit_cast<int64_t>(*real));
    } else if (const auto* text = std::get_if<std::string>(&input)) {
      words_.push_back(std::ssize(*text));
      words_.append(text->begin(), text->end());
    }
  }
}

void require_dense_on(c10::Device device, const at::Tensor& tensor) {
  if (!is_dense(tensor)) throw Error("it is sparse or nested.\nPass a dense tensor.");
  if (tensor.device() != device) {
    throw Error(fmt::format("it is on {}, but the model takes tensors on {}.\nMove it there.",
                            tensor.device().str(), device.str()));
  }
}

CallerTensors::CallerTensors(std::span<const Value> inputs, const artifact::Variant& variant,
                             const Backend& backend) {
  inputs_.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& [name, expected] = variant.signature.inputs[i];
    if (!std::holds_alternative<artifact::TensorType>(expected)) continue;
    const auto& tensor = std::get<at::Tensor>(inputs[i]);
    inputs_.push_back({&name, &tensor, &tensor, variant.plan.buffers[inputs_.size()].mutated});
  }
  const bool must_register = backend.simulated();
  for (Input& input : inputs_) {
    if (input.mutated) require_unshared(input);
    const at::Tensor& tensor = *input.original;
    if (!must_register && tensor.is_contiguous() && backend.can_address(tensor)) continue;
    conformed_.push_front(backend.conform(tensor, c10::contiguous_strides(tensor.sizes())));
    input.used = &conformed_.front().tensor;
  }
}

// The plan was compiled as if a write to one element could change no other.
void CallerTensors::require_unshared(const Input& written) const {
  const at::Tensor& tensor = *written.original;
  if (!tensor.is_contiguous() && may_overlap_itself(memory_of(tensor))) {
    throw GuardError(fmt::format(
        "the model writes {}, whose elements share memory.\nPass a clone of it.", *written.name));
  }
  for (const Input& other : inputs_) {
    if (&other != &written && storages_overlap(tensor, *other.original) &&
        may_overlap(memory_of(tensor), memory_of(*other.original))) {
      throw GuardError(
          fmt::format("the model writes {}, which shares memory with {}.\nPass a clone of one.",
                      *written.name, *other.name));
    }
  }
}

LentTensors CallerTensors::added_to(LentTensors others) const {
  for (size_t i = 0; i < inputs_.size(); ++i) others[i] = inputs_[i].used;
  return others;
}

void CallerTensors::write_back() const {
  for (const auto& [name, original, used, mutated] : inputs_) {
    if (!mutated) continue;
    if (!used->is_same(*original)) original->copy_(*used);
    // Autograd must learn of the write, in case it saved this tensor.
    if (!original->is_inference()) original->unsafeGetTensorImpl()->bump_version();
  }
}

at::Tensor CallerTensors::as_view_of_original(const at::Tensor& output,
                                              artifact::BufferId buffer) const {
  const at::Tensor& original = *inputs_[buffer].original;
  const at::Tensor& used = *inputs_[buffer].used;
  if (used.is_same(original)) return output;
  if (output.is_same(used)) return original;
  const std::optional<Layout> view = view_of_original(layout_of(output), layout_of(original));
  return view ? original.as_strided(view->sizes, view->strides, view->offset) : output;
}

}  // namespace stoker::client
