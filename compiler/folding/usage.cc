#include "compiler/folding/usage.h"

#include <algorithm>

#include "artifact/overloaded.h"
#include "compiler/capture/operator_effects.h"
#include "compiler/folding/library_call.h"

namespace stoker::compiler {
namespace {

// What a value that is kept from load may take beyond the weights that it frees: the greater of
// these. The first lets masks and rotary tables be kept.
constexpr double kFreeBytes = 64 << 10;
constexpr double kFreeShare = 1.0 / 8;

// Fallbacks that neither draw random numbers nor keep state, by how their names start. Of any other
// we cannot tell, so it runs on each call.
constexpr std::string_view kPureFallbacks[] = {
    "_upsample_", "argsort", "cumprod", "cumsum", "fft_", "grid_sampler", "inverse",
    "kron",       "linalg_", "polar",   "sort",   "topk", "upsample_",
};

bool has_no_size(const Expr& expr) {
  return !expr.any_symbol([](SymbolId id) { return id < kFirstVariable; });
}

bool is_same_on_every_call(const artifact::Step& step) {
  const auto* call = std::get_if<artifact::Call>(&step);
  if (!call) return false;
  bool same = is_library_step(step) || std::ranges::any_of(kPureFallbacks, [&](auto start) {
                return aten_name(call->op).starts_with(start);
              });
  for (artifact::NamedArgument argument : call->arguments) {
    same &= !argument.written;
    for_each_expr(argument.value, [&](const Expr& expr) { same &= has_no_size(expr); });
  }
  return same && std::ranges::none_of(call->results, [](const artifact::Result& result) {
           return std::holds_alternative<artifact::SymbolResult>(result);
         });
}

// Given the same operands.
bool is_same_on_every_call(const Value& value, const Computation& computation) {
  namespace p = primitive;
  const auto is_same_place = [](const p::Reindex& op) {
    return std::ranges::all_of(op.index, has_no_size) &&
           std::ranges::all_of(op.lookups, has_no_size, &p::Lookup::bound);
  };
  const Overloaded is_same{
      [&](const p::Parameter& op) {
        return op.buffer >= computation.first_weight &&
               !computation.outcome.mutated_parameters.contains(op.buffer);
      },
      [](const p::Literal&) { return true; },
      [](const p::IndexValue& op) { return has_no_size(op.value); },
      [](const p::Pointwise&) { return true; },
      is_same_place,
      [](const p::Choose& op) { return has_no_size(op.condition); },
      [](const p::Reduce&) { return true; },
      [](const p::Copy&) { return true; },
      [&](const p::Scatter& op) { return is_same_place(op.target); },
      [&](const p::External& op) { return is_same_on_every_call(computation.graph.step(op)); },
      [](const p::Result&) { return true; },
      [](const p::Updated&) { return false; },
  };
  return std::ranges::all_of(value.shape, has_no_size) && std::visit(is_same, value.op);
}

double bytes_of(const Value& fixed) {
  double bytes = size_of(fixed.dtype);
  for (const Expr& size : fixed.shape) bytes *= static_cast<double>(size.constant_term());
  return bytes;
}

}  // namespace

Usage::Usage(const Computation& computation)
    : graph_(computation.graph),
      root_(graph_.size()),
      fixed_(graph_.size()),
      live_(graph_.size()),
      users_(graph_.size()),
      own_weight_bytes_(graph_.size() + 1) {
  for (ValueId id = 0; id < graph_.size(); ++id) {
    fixed_[id] = std::ranges::all_of(graph_[id].operands, [&](ValueId x) { return is_fixed(x); }) &&
                 is_same_on_every_call(graph_[id], computation);
  }
  find_users(computation.outcome);
  weigh_sources();
}

void Usage::find_users(const Outcome& outcome) {
  const auto keep = [this](ValueId id) { users_[id].insert(root_); };
  for (const artifact::Argument& output : outcome.outputs) for_each_buffer(output, keep);
  for (const auto& [parameter, value] : outcome.mutated_parameters) keep(value);
  for (ValueId id = graph_.size(); id-- > 0;) {
    const auto* external = graph_[id].as<primitive::External>();
    if (external && !fixed_[id] && !is_library_step(graph_.step(*external))) keep(id);
    if (users_[id].empty()) continue;
    live_[id] = true;
    for (const ValueId operand : graph_[id].operands) users_[operand].insert(id);
  }
}

// A weight is a value's own if all its uses pass through that value: its post-dominators.
void Usage::weigh_sources() {
  std::vector<ValueId> funnel(graph_.size(), root_);
  for (ValueId id = graph_.size(); id-- > 0;) {
    if (!live_[id] || !fixed_[id]) continue;
    ValueId common = *users_[id].begin();
    for (ValueId user : users_[id]) {
      while (user != common) {
        ValueId& earlier = user < common ? user : common;
        earlier = funnel[earlier];
      }
    }
    funnel[id] = common;
  }
  for (ValueId id = 0; id < graph_.size(); ++id) {
    if (!fixed_[id]) continue;
    if (graph_[id].as<primitive::Parameter>()) own_weight_bytes_[id] = bytes_of(graph_[id]);
    own_weight_bytes_[funnel[id]] += own_weight_bytes_[id];
  }
}

std::optional<ValueId> Usage::only_user(ValueId id) const {
  if (users_[id].size() != 1 || is_root(id)) return std::nullopt;
  return *users_[id].begin();
}

bool Usage::is_handed_out(ValueId id, bool (*picks)(const artifact::Step&)) const {
  return is_root(id) || std::ranges::any_of(users_[id], [&](ValueId user) {
           const auto* external = graph_[user].as<primitive::External>();
           if (external) return picks(graph_.step(*external));
           return graph_[user].as_view() && is_handed_out(user, picks);
         });
}

bool Usage::is_worth_its_memory(ValueId id) const {
  const double bytes = bytes_of(graph_[id]);
  return bytes - own_weight_bytes_[id] <= std::max(kFreeBytes, kFreeShare * bytes);
}

bool Usage::can_be_replaced(ValueId id, const std::set<ValueId>& users) const {
  if (!fixed_[id]) return false;
  return std::ranges::includes(users, users_[id]) ? is_worth_its_memory(id)
                                                  : bytes_of(graph_[id]) <= kFreeBytes;
}

}  // namespace stoker::compiler
