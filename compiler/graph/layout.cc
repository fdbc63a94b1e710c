#include "compiler/graph/layout.h"

#include "compiler/graph/simplify.h"

namespace stoker::compiler {

Shape strides_in_memory(const Value& value) {
  const auto* result = value.as<primitive::Result>();
  return result ? result->strides : artifact::contiguous_strides(value.shape);
}

std::optional<artifact::View> strided_view(const IndexMap& map, const Shape& buffer_strides,
                                           const Ranges& ranges) {
  const LinearForm form =
      linear_form(simplify(offset_of(map.index, buffer_strides), ranges.over(map.shape)));
  artifact::View view{map.shape, Shape(map.shape.size(), 0), form.base};
  for (const auto& [stride, part] : form.terms) {
    const std::optional<SymbolId> coordinate = part.as_symbol();
    if (!coordinate || !ranges.proves_non_negative(stride)) return std::nullopt;
    view.strides.at(*coordinate - kFirstAxis) = stride;
  }
  // Any stride would do for an axis of size 1, but libraries pick their kernels by the usual one.
  for (size_t n = map.shape.size(); n-- > 0;) {
    if (map.shape[n] != 1) continue;
    view.strides[n] = n + 1 < map.shape.size() ? view.strides[n + 1] * map.shape[n + 1] : 1;
  }
  return view;
}

Expr is_contiguous(const Shape& shape, const Shape& strides) {
  // Export writes max(1, size) in strides, which only matters to an empty tensor.
  const auto without_floor = [](const Expr::Atom& atom) -> std::optional<Expr> {
    if (atom.op != Expr::Op::kMax) return std::nullopt;
    if (atom.operands[0] == 1) return atom.operands[1];
    return atom.operands[1] == 1 ? std::optional(atom.operands[0]) : std::nullopt;
  };
  if (artifact::product(shape) == 0) return 1;
  const Shape expected = artifact::contiguous_strides(shape);
  Expr condition = 1;
  for (size_t n = 0; n < shape.size(); ++n) {
    const Expr matches =
        equal(strides[n].rewrite(without_floor), expected[n].rewrite(without_floor));
    condition = both(condition, either(equal(shape[n], 1), matches));
  }
  return condition;
}

}  // namespace stoker::compiler
