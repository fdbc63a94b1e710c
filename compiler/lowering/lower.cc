#include "compiler/lowering/lower.h"

#include <algorithm>
#include <set>

#include "artifact/error.h"
#include "artifact/overloaded.h"
#include "compiler/capture/operator_effects.h"
#include "compiler/capture/source_location.h"
#include "compiler/graph/layout.h"
#include "compiler/graph/simplify.h"
#include "compiler/lowering/external_steps.h"
#include "compiler/lowering/rule.h"
#include "compiler/lowering/stored_form.h"

namespace stoker::compiler {
namespace {

using artifact::Argument;
using artifact::Call;
using artifact::TensorRef;

// A rule, and the form of its operator that a call uses.
struct Match {
  const Rule* rule = nullptr;
  bool in_place = false;
  bool copies = false;
};

Match match(const Call& call) {
  const std::string_view name = aten_name(call.op);
  const std::string_view overload = std::string_view(call.op).substr(call.op.rfind('.') + 1);
  if (const std::string plain = out_of_place_name(name); !plain.empty()) {
    return {.rule = find_rule(plain, overload), .in_place = true};
  }
  if (const Rule* rule = find_rule(name, overload)) return {.rule = rule};
  constexpr std::string_view kCopy = "_copy";
  if (!name.ends_with(kCopy)) return {};
  return {.rule = find_rule(name.substr(0, name.size() - kCopy.size()), overload), .copies = true};
}

// Export gives x[a.item():] a size of its own, which gets its value from what ATen returns.
bool reveals_a_size(const Call& call, const artifact::Program& program) {
  std::set<SymbolId> given;
  const auto collect = [&](const Expr& expr) { expr.collect_symbols(given); };
  for (artifact::NamedArgument named : call.arguments) {
    for_each_expr(named.value, collect);
    for_each_buffer(named.value, [&](BufferId id) {
      std::ranges::for_each(program.buffers[id].type.shape, collect);
    });
  }
  const auto is_new = [&](const Expr& size) {
    return size.as_symbol() && !given.contains(*size.as_symbol());
  };
  return std::ranges::any_of(call.results, [&](const artifact::Result& result) {
    const auto* stored = std::get_if<artifact::BufferResult>(&result);
    return stored && std::ranges::any_of(program.buffers[stored->buffer].type.shape, is_new);
  });
}

class Lowering {
 public:
  Lowering(const artifact::Program& program, TensorGraph& graph)
      : program_(program), graph_(graph), memory_(program) {
    for (BufferId id = 0; id < program.parameter_count; ++id) {
      const artifact::TensorType& type = program.buffers[id].type;
      const Shape shape = simplify(type.shape, graph.ranges());
      parameters_.push_back(graph.add({primitive::Parameter{id}, type.dtype, shape, {}}));
      memory_.define(id, {graph, parameters_.back()});
    }
  }

  Outcome run(std::span<const artifact::Origin> origins) {
    for (size_t index = 0; index < program_.steps.size(); ++index) {
      memory_.advance_to(index);
      const artifact::Step& step = program_.steps[index];
      const NodeId node = std::visit(Overloaded{[](const artifact::Launch&) { return 0; },
                                                [](const auto& other) { return other.node; }},
                                     step);
      graph_.set_origin(node);
      try {
        lower_step(step);
      } catch (const Error& error) {
        throw Error(describe(origins[node]) + ": " + error.what());
      } catch (const std::out_of_range&) {
        throw Error(describe(origins[node]) + ": its arguments do not fit its recorded result");
      }
    }
    Outcome outcome{.mutated_parameters = memory_.mutated_parameters(), .captured = captured_};
    for (const Argument& output : program_.outputs) outcome.outputs.push_back(lower_output(output));
    // A last value is written back after all others are computed. It must not be memory that an
    // earlier write-back has changed by then.
    for (auto& [parameter, value] : outcome.mutated_parameters) {
      if (graph_[value].as<primitive::Parameter>()) value = Tensor(graph_, value).copy().id();
    }
    return outcome;
  }

 private:
  void lower_step(const artifact::Step& step) {
    if (const auto* call = std::get_if<Call>(&step)) {
      if (!lower_by_rule(*call)) add_external_call(*call, program_, memory_, graph_);
    } else if (const auto* branch = std::get_if<artifact::Branch>(&step)) {
      add_branch(*branch, program_, memory_, graph_);
    } else {
      graph_.add_external(step, {});
    }
  }

  bool lower_by_rule(const Call& call) {
    const Match found = match(call);
    bool fusible = true;
    for_each_buffer(call,
                    [&](BufferId id) { fusible &= is_fusible(program_.buffers[id].type.dtype); });
    if (!found.rule || !fusible || reveals_a_size(call, program_)) return false;
    Operation operation(call, program_, memory_, graph_);
    std::optional<Lowered> lowered;
    const int size_before = graph_.size();
    try {
      lowered = found.rule->lower(operation);
      const size_t count = lowered->tensors.size() + lowered->views.size();
      decline_unless(operation.all_arguments_read() && count == call.results.size());
      for (size_t i = 0; i < count; ++i) operation.result(i);
    } catch (const Declined&) {
      lowered.reset();
    } catch (const Error&) {
      lowered.reset();  // its sizes did not fit what the rule took the call for
    }
    if (!lowered) {
      graph_.shrink_to(size_before);
      return false;
    }
    for (size_t i = 0; i < call.results.size(); ++i) {
      record(call, found, *lowered, i, operation.result(i));
    }
    return true;
  }

  void record(const Call& call, const Match& form, const Lowered& lowered, size_t index,
              const artifact::TensorType& type) {
    const auto input = [&] {
      const Argument& first = call.arguments.at(0).value;
      const auto* list = first.as<Argument::List>();
      const auto* tensor = (list ? list->at(index) : first).as<TensorRef>();
      if (!tensor) throw Error("its first argument is not a tensor");
      return tensor->buffer;
    };
    const auto* result = std::get_if<artifact::BufferResult>(&call.results[index]);
    if (!lowered.views.empty()) {
      IndexMap map = lowered.views[index];
      const Tensor value = memory_.read(input()).view(map).with_shape(type.shape);
      map.shape = type.shape;
      if (result) captured_[result->buffer] = value.id();
      if (result && form.copies) memory_.define(result->buffer, value);
      if (result && !form.copies)
        memory_.define_view(result->buffer, input(), map, lowered.overlaps);
      if (form.in_place && memory_.parameter_of(input()) && memory_.is_whole(input()) &&
          !(result && memory_.is_whole(result->buffer))) {
        throw Error(
            "it changes the sizes or strides of an input or a weight in place. Use the form that "
            "returns a view, such as x = x.t() for x.t_().");
      }
      return;
    }
    const Tensor value = lowered.tensors[index].to(type.dtype).with_shape(type.shape);
    if (result) captured_[result->buffer] = value.id();
    if (form.in_place) {
      // The result is defined first, so that the write knows who will look at it.
      const Shape shape = memory_.read(input()).shape();
      if (result) memory_.define_view(result->buffer, input(), identity_map(shape));
      memory_.write({{input(), value.with_shape(shape)}});
    } else if (result) {
      memory_.define(result->buffer, value);
      if (lowered.apart_if != 1) memory_.may_share(result->buffer, input(), lowered.apart_if);
    }
  }

  Argument lower_output(const Argument& output) {
    if (const auto* number = output.as<artifact::FloatRef>()) {
      return {artifact::FloatRef{memory_.read(number->buffer).id()}};
    }
    if (output.as<Argument::List>()) throw Error("an output is a list that was not flattened");
    if (!output.as<TensorRef>()) return output;
    const BufferId buffer = output.as<TensorRef>()->buffer;
    if (const std::optional<BufferId> parameter = memory_.parameter_of(buffer)) {
      const Value& memory = graph_[parameters_[*parameter]];
      const IndexMap map = memory_.map_of(buffer);
      if (map == identity_map(memory.shape)) return {TensorRef{parameters_[*parameter], {}}};
      if (const auto view = strided_view(map, strides_in_memory(memory), graph_.ranges())) {
        return {TensorRef{parameters_[*parameter], view}};
      }
    }
    // The caller may take a view of a result that eager gives contiguous.
    const artifact::Buffer& recorded = program_.buffers[buffer];
    const bool contiguous = is_contiguous(recorded.type.shape, recorded.strides) == 1;
    const Tensor value = memory_.read(buffer);
    const StoredForm form = stored_form(value, contiguous ? Strides::kContiguous : Strides::kDense);
    // Equal values are one value here, but the caller may write to one result and not the other.
    const int owner = owners_.try_emplace(form.base.id(), memory_.storage_of(buffer)).first->second;
    if (owner != memory_.storage_of(buffer) || form.base.value().as<primitive::Parameter>()) {
      return {TensorRef{value.copy().id(), {}}};
    }
    return {TensorRef{form.base.id(), form.view}};
  }

  const artifact::Program& program_;
  TensorGraph& graph_;
  Memory memory_;
  std::vector<ValueId> parameters_;
  std::map<BufferId, ValueId> captured_;
  std::map<ValueId, int> owners_;  // the storage that each returned value stands for
};

}  // namespace

Outcome lower(const artifact::Program& program, std::span<const artifact::Origin> origins,
              TensorGraph& graph) {
  return Lowering(program, graph).run(origins);
}

}  // namespace stoker::compiler
