#pragma once

#include <functional>
#include <optional>
#include <set>
#include <variant>
#include <vector>

#include "compiler/graph/tensor_graph.h"

namespace stoker::compiler {

// What an instruction of a `LoopNest` can be. Literals, index values, pointwise operations and
// choices are as in a `TensorGraph`, but for one element, and with expressions in `kRow` and
// `kColumn`.
namespace loop {

// Zero where the mask is.
struct Load {
  ValueId source = 0;
  Expr offset;
  Expr mask;
  auto operator<=>(const Load&) const = default;
};

// Gives `lookup(number of this instruction)` a value: the operand if it is in range, else the
// bound. That is a fault where the mask holds.
struct CheckedIndex {
  primitive::Lookup lookup;
  Expr mask;
  auto operator<=>(const CheckedIndex&) const = default;
};

// The operand, or 1 for 0. That is a fault where the mask holds.
struct CheckedDivisor {
  Expr mask;
  auto operator<=>(const CheckedDivisor&) const = default;
};

// A sum over the row of some function of `first operand - second`, where the second is known only
// once the row has been read. It is gathered in that same pass, and adjusted afterwards.
struct CenteredSum {
  enum class Of : uint8_t { kDifferences, kSquares, kExponentials };

  Of terms = Of::kDifferences;
  auto operator<=>(const CenteredSum&) const = default;
};

}  // namespace loop

struct Instruction {
  // A `Reduce` is over the columns of the current row.
  std::variant<primitive::Literal, primitive::IndexValue, primitive::Pointwise, primitive::Choose,
               primitive::Reduce, loop::Load, loop::CheckedIndex, loop::CheckedDivisor,
               loop::CenteredSum>
      op;
  DType dtype = DType::kFloat32;
  std::vector<int> operands;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&op);
  }
  bool is_reduction() const { return as<primitive::Reduce>() || as<loop::CenteredSum>(); }
  auto operator<=>(const Instruction&) const = default;
};

struct Store {
  ValueId target = 0;
  Expr offset;
  Expr mask = 1;
  int value = 0;
  bool in_place = false;
  ValueId member = 0;  // what the target then holds
};

// A load or a store of a nest, which must outlive it.
struct Access {
  ValueId buffer = 0;
  const Expr* offset = nullptr;
  DType dtype = DType::kFloat32;
  std::optional<int> load;  // the instruction
};

// The work of one kernel, before it is given to threads: straight-line code for an element of a
// grid of rows and columns. Without a reduction there is one column.
struct LoopNest {
  Expr rows;
  Expr columns = 1;
  std::vector<Instruction> body;
  std::vector<Store> stores;
  std::set<NodeId> origins;

  bool has_reduction() const;
  std::vector<Access> accesses() const;
  // `sizes`, and the extents of the nest's own variables.
  Ranges ranges(Ranges sizes) const;
  // Visits the expressions of the body and the stores.
  void for_each_expr(const std::function<void(Expr&)>& visit);
};

std::vector<Expr*> exprs_of(Instruction& instruction);

}  // namespace stoker::compiler
