#include "compiler/fusion/group.h"

#include <map>
#include <tuple>

#include "artifact/error.h"
#include "artifact/overloaded.h"
#include "compiler/graph/layout.h"
#include "compiler/graph/simplify.h"

namespace stoker::compiler {
namespace {

using Coordinates = std::vector<Expr>;

// The ways in which `columns` can be a run of neighbouring axes of `shape`, the last axes first.
std::vector<Expr> column_strides(const Shape& shape, const Expr& columns) {
  std::vector<Expr> strides{1};
  for (size_t end = shape.size(); end-- > 1;) {
    const Expr stride = artifact::product(std::span(shape).subspan(end));
    for (size_t begin = 0; begin < end && stride != strides.back(); ++begin) {
      if (artifact::product(std::span(shape).subspan(begin, end - begin)) == columns) {
        strides.push_back(stride);
      }
    }
  }
  return strides;
}

class NestBuilder {
 public:
  NestBuilder(const TensorGraph& graph, const std::vector<Fate>& fates, const Group& group,
              SimplifiedIndices& known)
      : graph_(graph),
        fates_(fates),
        nest_{.rows = group.rows, .columns = group.columns},
        ranges_(nest_.ranges(graph.ranges())),
        known_(known[{group.rows, group.columns}]) {}

  bool add(const Group::Member& member) {
    const Value& value = graph_[member.value];
    const Shape shape = visited_shape(graph_, member);
    const Expr position = position_in(shape, member.column_stride);
    Coordinates coordinates = simplified(unflatten(position, shape));
    nest_.origins.insert(graph_.origin(member.value));

    Store store{
        .target = home_of(graph_, member.value), .offset = position, .member = member.value};
    if (const auto* scatter = value.as<primitive::Scatter>()) {
      store.value = read(value.operands[1], coordinates, 1);
      const Coordinates target = locate(scatter->target, value, coordinates, store.mask);
      store.offset = simplified(offset_of(target, strides_in_memory(value)));
      store.in_place = true;
    } else if (const std::optional<Slab>& slab = member.slab) {
      coordinates[slab->axis] = coordinates[slab->axis] + slab->start;
      store.value = compute(value, coordinates, 1);
      store.offset = simplified(offset_of(coordinates, strides_in_memory(value)));
      store.in_place = true;
    } else {
      store.value = compute(value, coordinates, 1);
    }
    if (member.stored) nest_.stores.push_back(store);
    members_[member.value] = {member.slab ? std::nullopt : std::optional(position), store.value};
    return consistent_;
  }

  LoopNest finish() && { return std::move(nest_); }

 private:
  struct Placed {
    std::optional<Expr> position;  // none if no one instruction stands for the value
    int instruction = 0;
  };

  Expr simplified(const Expr& index) {
    // A lookup's range is this nest's own.
    if (index.as_constant() || has_lookups(index)) return simplify(index, ranges_);
    if (const auto found = known_.find(index); found != known_.end()) return found->second;
    return known_.emplace(index, simplify(index, ranges_)).first->second;
  }

  Coordinates simplified(Coordinates coordinates) {
    for (Expr& index : coordinates) index = simplified(index);
    return coordinates;
  }

  Expr position_in(const Shape& shape, const Expr& column_stride) {
    const Expr row = Expr::symbol(kRow);
    if (artifact::product(shape) == nest_.rows) return simplified(row);
    return simplified((floor_div(row, column_stride) * nest_.columns + Expr::symbol(kColumn)) *
                          column_stride +
                      mod(row, column_stride));
  }

  int emit(Instruction instruction) {
    const auto [entry, is_new] = numbers_.try_emplace(instruction, nest_.body.size());
    if (is_new) nest_.body.push_back(std::move(instruction));
    return entry->second;
  }

  // The element of a value at some coordinates, wherever `mask` holds.
  int read(ValueId id, const Coordinates& coordinates, const Expr& mask) {
    const Value& value = graph_[id];
    if (fates_[id] == Fate::kStaged) {
      const Expr offset = simplified(offset_of(coordinates, strides_in_memory(value)));
      const auto member = members_.find(id);
      if (member == members_.end()) {
        return emit({loop::Load{home_of(graph_, id), offset, mask}, value.dtype, {}});
      }
      consistent_ &= member->second.position == offset;
      return member->second.instruction;
    }
    auto key = std::tuple(id, coordinates, mask);
    if (const auto known = inlined_.find(key); known != inlined_.end()) return known->second;
    // Views and scalars are shared by many nodes, and are none's work.
    if (!value.as<primitive::Literal>() && !value.as_view() && !value.shape.empty()) {
      nest_.origins.insert(graph_.origin(id));
    }
    return inlined_[std::move(key)] = compute(value, coordinates, mask);
  }

  // The source's coordinates. The index tensors are the last operands. Narrows `mask` to where
  // their indices are in range.
  Coordinates locate(const primitive::Reindex& reindex, const Value& value,
                     const Coordinates& coordinates, Expr& mask) {
    const auto index_tensors = std::span(value.operands).last(reindex.lookups.size());
    const Expr outer_mask = mask;
    std::vector<Expr> looked_up;
    for (const primitive::Lookup& wanted : reindex.lookups) {
      const int index = read(index_tensors[looked_up.size()], coordinates, outer_mask);
      const Expr symbol =
          lookup(emit({loop::CheckedIndex{wanted, outer_mask}, DType::kInt64, {index}}));
      ranges_.set_extent(*symbol.as_symbol(), wanted.bound + 1);
      mask = both(mask, less(symbol, wanted.bound));
      looked_up.push_back(symbol);
    }
    Coordinates source = reindex.index;
    for (Expr& index : source) {
      index = index.substitute([&](SymbolId id) -> std::optional<Expr> {
        if (id < kFirstAxis) return std::nullopt;
        return id >= kFirstLookup ? looked_up[id - kFirstLookup] : coordinates[id - kFirstAxis];
      });
    }
    return simplified(std::move(source));
  }

  int compute(const Value& value, const Coordinates& coordinates, const Expr& mask) {
    namespace p = primitive;
    const auto operand = [&](int n, const Expr& where) {
      return read(value.operands[n], coordinates, where);
    };
    return std::visit(
        Overloaded{
            [&](const p::Literal& op) { return emit({op, value.dtype, {}}); },
            [&](const p::IndexValue& op) {
              return emit({p::IndexValue{simplified(at(op.value, coordinates))}, value.dtype, {}});
            },
            [&](const p::Copy&) { return operand(0, mask); },
            [&](const p::Pointwise& op) {
              Instruction instruction{op, value.dtype, {}};
              for (const ValueId id : value.operands)
                instruction.operands.push_back(read(id, coordinates, mask));
              if (op.op.divides && !is_float(value.dtype))
                check_divisor(instruction.operands[1], mask);
              return emit(std::move(instruction));
            },
            [&](const p::Reindex& op) {
              Expr in_range = mask;
              const Coordinates source = locate(op, value, coordinates, in_range);
              return read(value.operands[0], source, in_range);
            },
            [&](const p::Choose& op) {
              const Expr condition = simplified(at(op.condition, coordinates));
              if (condition.as_constant()) return operand(condition != 0 ? 0 : 1, mask);
              return emit({p::Choose{condition},
                           value.dtype,
                           {operand(0, both(mask, condition)),
                            operand(1, both(mask, negation(condition)))}});
            },
            [&](const p::Reduce& op) {
              Coordinates inside = coordinates;
              const auto reduced =
                  std::span(graph_[value.operands[0]].shape).subspan(inside.size());
              for (const Expr& index : unflatten(Expr::symbol(kColumn), reduced)) {
                inside.push_back(simplified(index));
              }
              return emit({op, value.dtype, {read(value.operands[0], inside, mask)}});
            },
            [](const auto&) -> int { throw InternalError("a value has no formula"); },
        },
        value.op);
  }

  void check_divisor(int& divisor, const Expr& mask) {
    const DType dtype = nest_.body[divisor].dtype;
    const auto* literal = nest_.body[divisor].as<primitive::Literal>();
    // A literal is wrapped into its type, so only its low byte is sure to stay.
    if (literal && (size_of(dtype) == 8 ? literal->bits : literal->bits & 0xff) != 0) return;
    divisor = emit({loop::CheckedDivisor{mask}, dtype, {divisor}});
  }

  const TensorGraph& graph_;
  const std::vector<Fate>& fates_;
  LoopNest nest_;
  Ranges ranges_;
  std::map<Expr, Expr>& known_;
  std::map<ValueId, Placed> members_;
  std::map<std::tuple<ValueId, Coordinates, Expr>, int> inlined_;
  std::map<Instruction, int> numbers_;
  bool consistent_ = true;
};

}  // namespace

Shape visited_shape(const TensorGraph& graph, const Group::Member& member) {
  const Value& value = graph[member.value];
  Shape shape = value.as<primitive::Scatter>() ? graph[value.operands[1]].shape : value.shape;
  if (member.slab) shape[member.slab->axis] = member.slab->size;
  return shape;
}

Group group_of(const TensorGraph& graph, ValueId id, std::optional<Slab> slab) {
  const Value& value = graph[id];
  const Group::Member member{.value = id, .slab = std::move(slab)};
  Group group{.rows = artifact::product(visited_shape(graph, member)), .members = {member}};
  if (value.as<primitive::Reduce>()) {
    group.columns =
        artifact::product(std::span(graph[value.operands[0]].shape).subspan(value.shape.size()));
  }
  return group;
}

std::vector<Group> arrangements(const TensorGraph& graph, const Group& group, const Group& added) {
  std::vector<Group> found;
  const auto add = [&](Group merged, const Expr& column_stride) {
    for (Group::Member member : added.members) {
      member.column_stride = column_stride;
      merged.members.push_back(std::move(member));
    }
    found.push_back(std::move(merged));
  };
  if (added.rows == group.rows && (added.columns == 1 || added.columns == group.columns)) {
    add(group, 1);
  } else if (added.columns == 1 && added.rows == group.rows * group.columns) {
    const Shape shape = visited_shape(graph, added.members.back());
    for (const Expr& stride : column_strides(shape, group.columns)) add(group, stride);
  } else if (group.columns == 1 && group.rows == added.rows * added.columns) {
    const Shape shape = visited_shape(graph, group.members.back());
    for (const Expr& stride : column_strides(shape, added.columns)) {
      Group reshaped{added.rows, added.columns, group.members};
      for (Group::Member& member : reshaped.members) member.column_stride = stride;
      add(std::move(reshaped), 1);
    }
  }
  return found;
}

std::optional<LoopNest> build_loop_nest(const TensorGraph& graph, const std::vector<Fate>& fates,
                                        const Group& group, SimplifiedIndices& known) {
  NestBuilder builder(graph, fates, group, known);
  for (const Group::Member& member : group.members) {
    if (!builder.add(member)) return std::nullopt;
  }
  return std::move(builder).finish();
}

}  // namespace stoker::compiler
