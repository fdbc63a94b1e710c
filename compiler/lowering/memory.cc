#include "compiler/lowering/memory.h"

#include <algorithm>

#include "artifact/error.h"
#include "compiler/graph/simplify.h"

namespace stoker::compiler {

Memory::Memory(const artifact::Program& program)
    : parameter_count_(program.parameter_count),
      last_use_(program.buffers.size()),
      aliases_(program.buffers.size()) {
  size_t step = 0;
  const auto use = [&](BufferId buffer) { last_use_[buffer] = step; };
  for (; step < program.steps.size(); ++step) for_each_buffer(program.steps[step], use);
  for (const artifact::Argument& output : program.outputs) for_each_buffer(output, use);
}

const Memory::Alias& Memory::alias(BufferId buffer) const {
  if (!aliases_[buffer]) throw Error("a tensor is used before it is defined");
  return *aliases_[buffer];
}

void Memory::define(BufferId buffer, const Tensor& value) {
  aliases_[buffer] = Alias{.storage = static_cast<int>(storages_.size())};
  storages_.push_back({.value = value, .members = {buffer}});
}

void Memory::define_view(BufferId buffer, BufferId source, const IndexMap& map, bool overlaps) {
  Alias view = alias(source);
  view.overlaps |= overlaps;
  Storage& storage = storages_[view.storage];
  IndexMap whole = compose(map_of(source), map);
  const Ranges inside = storage.value.graph().ranges().over(whole.shape);
  if (artifact::product(whole.shape) != 0) whole.index = simplify(whole.index, inside);
  const bool is_identity = whole.shape == storage.value.shape() &&
                           whole.index == simplify(identity_map(whole.shape).index, inside);
  view.map = is_identity ? std::nullopt : std::optional(std::move(whole));
  aliases_[buffer] = std::move(view);
  storage.members.push_back(buffer);
}

void Memory::may_share(BufferId a, BufferId b, const Expr& condition) {
  storages_[storage_of(a)].neighbors.push_back({storage_of(b), condition});
  storages_[storage_of(b)].neighbors.push_back({storage_of(a), condition});
  storages_[storage_of(a)].whole = false;
}

Tensor Memory::read(BufferId buffer) const {
  const Alias& view = alias(buffer);
  const Tensor& value = storages_[view.storage].value;
  return view.map ? value.view(*view.map) : value;
}

void Memory::keep_neighbors_apart(int written) {
  TensorGraph& graph = storages_[written].value.graph();
  std::set<int> seen{written};
  for (std::vector<Neighbor> open{{written, 0}}; !open.empty();) {
    const Neighbor reached = open.back();
    open.pop_back();
    for (const Neighbor& next : storages_[reached.storage].neighbors) {
      if (!seen.insert(next.storage).second) continue;
      const Expr apart_if =
          open.emplace_back(next.storage, either(reached.apart_if, next.apart_if)).apart_if;
      const Storage& other = storages_[next.storage];
      const auto is_live = [this](BufferId member) { return is_used_later(member); };
      if (!is_parameter(other) && std::ranges::none_of(other.members, is_live)) continue;
      if (simplify(apart_if, graph.ranges()) == 0) {
        throw Error(
            "it writes a tensor that may share memory with another, through a view that "
            "Stoker cannot follow. Call .clone() on the view first, or write to its base.");
      }
      graph.require(apart_if);
    }
  }
}

// Two views are apart if, along some axis of their storage, one lies wholly before the other.
bool Memory::may_overlap(BufferId a, BufferId b) const {
  if (storage_of(a) != storage_of(b)) return false;
  const IndexMap first = map_of(a);
  const IndexMap second = map_of(b);
  Shape pairs = first.shape;
  pairs.insert(pairs.end(), second.shape.begin(), second.shape.end());
  if (artifact::product(pairs) == 0) return false;
  const std::vector<Expr> axes = identity_map(pairs).index;
  const Ranges inside = storages_[storage_of(a)].value.graph().ranges().over(pairs);
  for (size_t n = 0; n < first.index.size(); ++n) {
    const Expr other = at(second.index[n], std::span(axes).subspan(first.shape.size()));
    const Expr distance = other - first.index[n];
    if (simplify(less(0, distance), inside) == 1 || simplify(less(distance, 0), inside) == 1) {
      return false;
    }
    // They may also take turns, as x[::2] and x[1::2] do.
    if (simplify(mod(distance, 2), inside) == 1) return false;
  }
  return true;
}

void Memory::write(const std::vector<std::pair<BufferId, Tensor>>& writes) {
  for (size_t i = 0; i < writes.size(); ++i) {
    for (size_t earlier = 0; earlier < i; ++earlier) {
      if (!may_overlap(writes[earlier].first, writes[i].first)) continue;
      throw Error("it writes two tensors that may overlap. Call .clone() on one of them first.");
    }
    write_one(writes[i].first, writes[i].second, writes.size() == 1);
  }
}

void Memory::write_one(BufferId buffer, const Tensor& value, bool is_only_write) {
  const Alias view = alias(buffer);
  if (view.overlaps) {
    throw Error("it writes a view that shows some elements twice. Call .clone() on it first.");
  }
  keep_neighbors_apart(view.storage);
  Storage& storage = storages_[view.storage];
  storage.written = true;
  if (!view.map) {
    storage.value = value;
    return;
  }
  const auto sees_more = [&](BufferId member) {
    return is_used_later(member) && alias(member).map != view.map;
  };
  if (!is_only_write || is_parameter(storage) || std::ranges::any_of(storage.members, sees_more)) {
    storage.value = scatter(storage.value, *view.map, value);
    return;
  }
  // Nothing will look at the storage but through this view, so the view can become the storage.
  storage.value = value;
  storage.whole = false;
  for (const BufferId member : storage.members) aliases_[member] = Alias{.storage = view.storage};
}

std::optional<BufferId> Memory::parameter_of(BufferId buffer) const {
  const Storage& storage = storages_[storage_of(buffer)];
  return is_parameter(storage) ? std::optional(storage.members[0]) : std::nullopt;
}

IndexMap Memory::map_of(BufferId buffer) const {
  const Alias& view = alias(buffer);
  return view.map ? *view.map : identity_map(storages_[view.storage].value.shape());
}

bool Memory::is_whole(BufferId buffer) const {
  return !alias(buffer).map && storages_[storage_of(buffer)].whole;
}

std::map<BufferId, ValueId> Memory::mutated_parameters() const {
  std::map<BufferId, ValueId> values;
  for (const Storage& storage : storages_) {
    if (is_parameter(storage) && storage.written) values[storage.members[0]] = storage.value.id();
  }
  return values;
}

}  // namespace stoker::compiler
