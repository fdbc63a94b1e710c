#include "compiler/lowering/stored_form.h"

#include <algorithm>

#include "compiler/graph/layout.h"

namespace stoker::compiler {
namespace {

constexpr int kAlignment = 16;

bool is_allowed(const artifact::View& view, const Tensor& base, Strides allowed) {
  const auto is_aligned = [&](const Expr& elements) {
    return divide_exactly(elements * size_of(base.dtype()), kAlignment).has_value();
  };
  if (view.offset == 0 && is_contiguous(view.shape, view.strides) == 1) return true;
  switch (allowed) {
    case Strides::kAny:
      return true;
    case Strides::kAlignedStart:
      return is_aligned(view.offset);
    case Strides::kAlignedRows:
      return !view.strides.empty() && view.strides.back() == 1 && is_aligned(view.offset) &&
             std::all_of(view.strides.begin(), view.strides.end() - 1, is_aligned);
    case Strides::kDense:
      return std::ranges::count(view.strides, Expr(0)) == 0 &&
             artifact::product(base.shape()) == artifact::product(view.shape);
    case Strides::kContiguous:
      break;
  }
  return false;
}

}  // namespace

StoredForm stored_form(const Tensor& tensor, Strides allowed) {
  const Value& value = tensor.value();
  if (const primitive::Reindex* reindex = value.as_view()) {
    const Tensor base(tensor.graph(), value.operands[0]);
    const std::optional<artifact::View> view = strided_view(
        {value.shape, reindex->index}, strides_in_memory(base.value()), tensor.graph().ranges());
    if (view && is_allowed(*view, base, allowed)) return {base, view};
  }
  const bool needs_copy =
      allowed == Strides::kContiguous && is_contiguous(value.shape, strides_in_memory(value)) != 1;
  return {needs_copy ? tensor.copy() : tensor, std::nullopt};
}

}  // namespace stoker::compiler
