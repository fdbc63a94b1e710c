#pragma once

#include <compare>
#include <map>
#include <set>
#include <variant>
#include <vector>

#include "compiler/graph/index_map.h"
#include "compiler/graph/ranges.h"
#include "compiler/graph/scalar_op.h"

namespace stoker::compiler {

using ValueId = int;

// What a value of a `TensorGraph` can be. All of ATen that we fuse is written with these few.
namespace primitive {

struct Parameter {
  BufferId buffer = 0;
  auto operator<=>(const Parameter&) const = default;
};

// The same number everywhere: the bits of a double for a float type, else the integer itself.
struct Literal {
  int64_t bits = 0;
  auto operator<=>(const Literal&) const = default;
};

// A function of the element's own coordinates, as from `arange`.
struct IndexValue {
  Expr value;
  auto operator<=>(const IndexValue&) const = default;
};

// The operands have the value's shape.
struct Pointwise {
  ScalarOp op;
  auto operator<=>(const Pointwise&) const = default;
};

// An index that is read from a tensor, and must be below `bound`.
struct Lookup {
  Expr bound;
  bool wraps = false;  // a negative one counts from the end
  auto operator<=>(const Lookup&) const = default;
};

// The first operand at other coordinates: a view, or with lookups a gather. `lookup(n)` in the
// index stands for operand n + 1, which has the value's shape.
struct Reindex {
  std::vector<Expr> index;
  std::vector<Lookup> lookups;
  auto operator<=>(const Reindex&) const = default;
};

// The first operand where a condition on the coordinates holds, else the second. The other is not
// read, so here alone an operand may be a `Reindex` that strays outside its source.
struct Choose {
  Expr condition;
  auto operator<=>(const Choose&) const = default;
};

// Over those axes of the operand that come after the value's own.
struct Reduce {
  Reduction reduction = Reduction::kSum;
  auto operator<=>(const Reduce&) const = default;
};

// The operand in contiguous memory that nothing else uses, so that it can be updated or returned.
struct Copy {
  auto operator<=>(const Copy&) const = default;
};

// The first operand, a `Copy`, with the elements of the second written into it. `target` says
// where each goes, and its lookups are the further operands.
struct Scatter {
  Reindex target;
  auto operator<=>(const Scatter&) const = default;
};

// A step that is not ours to generate. Its value is no tensor.
struct External {
  int index = 0;  // into `TensorGraph::externals`
  auto operator<=>(const External&) const = default;
};

// A result of the operand, which is an `External`.
struct Result {
  int position = 0;
  Shape strides;
  auto operator<=>(const Result&) const = default;
};

// The second operand, a `Copy`, after the first, an `External`, has written it.
struct Updated {
  auto operator<=>(const Updated&) const = default;
};

}  // namespace primitive

using Primitive = std::variant<primitive::Parameter, primitive::Literal, primitive::IndexValue,
                               primitive::Pointwise, primitive::Reindex, primitive::Choose,
                               primitive::Reduce, primitive::Copy, primitive::Scatter,
                               primitive::External, primitive::Result, primitive::Updated>;

struct Value {
  Primitive op;
  DType dtype = DType::kFloat32;
  Shape shape;
  std::vector<ValueId> operands;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&op);
  }
  // A `Reindex` with no lookups.
  const primitive::Reindex* as_view() const;
  auto operator<=>(const Value&) const = default;
};

// A model without mutation: tensors that never change, each defined by earlier ones. Equal
// definitions are one value.
class TensorGraph {
 public:
  explicit TensorGraph(Ranges ranges) : ranges_(std::move(ranges)) {}

  ValueId add(Value value);
  // In `step`, a buffer's number is a position in `operands`.
  ValueId add_external(artifact::Step step, std::vector<ValueId> operands);
  // Adds a `Check` for a condition on sizes, unless it is known to hold.
  void require(const Expr& condition);
  void assume(const Expr& condition);
  // Takes back the values and checks that were added since the graph had this size.
  void shrink_to(int size);

  // The node of the captured graph that new values are credited to.
  void set_origin(NodeId node) { current_origin_ = node; }
  NodeId origin(ValueId id) const { return entries_[id].origin; }

  int size() const { return static_cast<int>(entries_.size()); }
  // The reference stays valid as the graph grows.
  const Value& operator[](ValueId id) const { return entries_[id].place->first; }
  const artifact::Step& step(const primitive::External& external) const {
    return externals_[external.index];
  }
  const Ranges& ranges() const { return ranges_; }

 private:
  struct Entry {
    std::multimap<Value, ValueId>::iterator place;
    NodeId origin;
  };

  Ranges ranges_;
  std::multimap<Value, ValueId> ids_;
  std::vector<Entry> entries_;
  std::vector<artifact::Step> externals_;
  std::set<Expr> known_conditions_;
  NodeId current_origin_ = 0;
};

// What a lowered program leaves behind.
struct Outcome {
  // A buffer's number here is a `ValueId`. A parameter stands for its memory after all mutation.
  std::vector<artifact::Argument> outputs;
  std::map<BufferId, ValueId> mutated_parameters;  // and their last values
  // The captured buffers that values stand for, whether or not anything needs them.
  std::map<BufferId, ValueId> captured;
};

}  // namespace stoker::compiler
