#include "compiler/capture/tracer/traced_tensor.h"

#include <c10/core/WrapDimMinimal.h>

#include "compiler/capture/tracer/symbolic_integer.h"
#include "compiler/capture/tracer/user_code.h"

namespace stoker::compiler {

TracedTensor::TracedTensor(Contents contents)
    : TensorImpl(contents.real->key_set(), contents.real->dtype(), contents.real->device()),
      contents_(std::move(contents)) {
  const c10::TensorImpl& real = *contents_.real;
  set_sizes_and_strides(real.sizes(), real.strides(), real.storage_offset());
  set_custom_sizes_strides(SizesStridesPolicy::CustomSizes);
  set_custom_device(true);
  release_storage_and_set_meta_custom_data_ptr_error_msg_(
      "it reaches into the memory of " + contents_.label +
      ", which a compiled model could not repeat.\nUse tensor operators. To make a tensor from "
      "host data, as torch::tensor(vector) does, make it outside the function.");
  for (const artifact::Expr& size : contents_.shape) {
    symbolic_sizes_.push_back(symbolic_integer(size, contents_.ledger));
  }
}

c10::intrusive_ptr<c10::TensorImpl> TracedTensor::shallow_copy_and_detach(
    const c10::VariableVersion& /*version*/, bool /*allow_metadata_change*/) const {
  return c10::make_intrusive<TracedTensor>(contents_);
}

c10::intrusive_ptr<c10::TensorImpl> TracedTensor::shallow_copy_and_detach(
    c10::VariableVersion&& /*version*/, bool /*allow_metadata_change*/) const {
  return c10::make_intrusive<TracedTensor>(contents_);
}

void TracedTensor::shallow_copy_from(const c10::intrusive_ptr<TensorImpl>& /*source*/) {
  throw Refusal("it calls set_data() on " + contents_.label + ". Use copy_().");
}

int64_t TracedTensor::leak(const artifact::Expr& size, const std::string& call) const {
  if (size.as_constant()) return size.constant_term();
  return contents_.ledger->leak(
      size, call + " on " + contents_.label + " makes a plain integer of a size");
}

// A slice of fixed shape still has the strides of what it was cut from.
void TracedTensor::leak_layout(const std::string& call) const {
  if (!contents_.ledger->has_symbols()) return;
  contents_.ledger->lose_track(call + " on " + contents_.label + " may depend on a size");
}

int64_t TracedTensor::size_custom(int64_t dim) const {
  const int64_t axis = c10::maybe_wrap_dim(dim, std::ssize(contents_.shape), /*wrap_scalar=*/false);
  return leak(contents_.shape[axis], "size(" + std::to_string(dim) + ")");
}

c10::IntArrayRef TracedTensor::sizes_custom() const {
  for (const artifact::Expr& size : contents_.shape) leak(size, "sizes()");
  return sizes_default();
}

int64_t TracedTensor::numel_custom() const { return leak(product(contents_.shape), "numel()"); }

c10::IntArrayRef TracedTensor::strides_custom() const {
  leak_layout("strides()");
  return strides_default();
}

int64_t TracedTensor::storage_offset_custom() const {
  leak_layout("storage_offset()");
  return storage_offset_default();
}

c10::SymIntArrayRef TracedTensor::sym_sizes_custom() const { return symbolic_sizes_; }

c10::SymInt TracedTensor::sym_numel_custom() const {
  return symbolic_integer(product(contents_.shape), contents_.ledger);
}

c10::SymIntArrayRef TracedTensor::sym_strides_custom() const {
  return c10::fromIntArrayRefSlow(strides_custom());
}

c10::SymInt TracedTensor::sym_storage_offset_custom() const { return storage_offset_custom(); }

}  // namespace stoker::compiler
