#include "compiler/lowering/stored_form.h"

#include <algorithm>

#include "compiler/graph/layout.h"

namespace stoker::compiler {

StoredForm stored_form(const Tensor& tensor, Strides allowed) {
  const Value& value = tensor.value();
  if (const primitive::Reindex* reindex = value.as_view()) {
    const Tensor base(tensor.graph(), value.operands[0]);
    const std::optional<artifact::View> view = strided_view(
        {value.shape, reindex->index}, strides_in_memory(base.value()), tensor.graph().ranges());
    const auto is_dense = [&] {
      const bool repeats = std::ranges::find(view->strides, Expr(0)) != view->strides.end();
      return !repeats && artifact::product(base.shape()) == artifact::product(value.shape);
    };
    if (view && (allowed == Strides::kAny ||
                 (allowed == Strides::kDense ? is_dense()
                                             : is_contiguous(view->shape, view->strides) == 1))) {
      return {base, view};
    }
  }
  const bool needs_copy =
      allowed == Strides::kContiguous && is_contiguous(value.shape, strides_in_memory(value)) != 1;
  return {needs_copy ? tensor.copy() : tensor, std::nullopt};
}

}  // namespace stoker::compiler
