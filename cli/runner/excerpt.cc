#include "cli/runner/excerpt.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "artifact/error.h"
#include "client/runtime/step_effects.h"

namespace stoker::cli {
namespace {

using artifact::BufferId;
using artifact::Call;
using artifact::Expr;
using artifact::Launch;
using artifact::Program;
using artifact::TensorRef;
using artifact::TensorType;
using Access = artifact::PointerArgument::Access;

BufferId add_buffer(Program& program, const TensorType& type) {
  program.buffers.push_back({type, artifact::contiguous_strides(type.shape)});
  return static_cast<BufferId>(program.buffers.size() - 1);
}

TensorType type_of(const Program& program, const TensorRef& tensor) {
  const TensorType& whole = program.buffers.at(tensor.buffer).type;
  return {whole.dtype, tensor.view ? tensor.view->shape : whole.shape};
}

BufferId add_clone(Program& program, const TensorRef& source) {
  const BufferId copy = add_buffer(program, type_of(program, source));
  program.steps.emplace_back(Call{
      .op = "aten.clone.default",
      .arguments = {{"self", {source}}, {"memory_format", {artifact::Marker::kContiguousFormat}}},
      .results = {artifact::BufferResult{copy}}});
  return copy;
}

std::vector<artifact::PointerArgument> pointers_of(const Launch& launch) {
  std::vector<artifact::PointerArgument> pointers;
  for (const artifact::KernelArgument& argument : launch.choices.back().arguments) {
    if (const auto* pointer = std::get_if<artifact::PointerArgument>(&argument)) {
      pointers.push_back(*pointer);
    }
  }
  return pointers;
}

bool makes(const artifact::Step& step, BufferId buffer) {
  const auto* call = std::get_if<Call>(&step);
  return call &&
         std::ranges::count(call->results, artifact::Result(artifact::BufferResult{buffer})) > 0;
}

std::set<BufferId> operands_of(const Call& call) {
  std::set<BufferId> operands;
  for (const artifact::NamedArgument& named : call.arguments) {
    for_each_buffer(named.value, [&](BufferId buffer) { operands.insert(buffer); });
  }
  return operands;
}

// By step: the buffers that it leaves with contents that are our work, and that no witness checks.
std::vector<std::set<BufferId>> unvouched_results(const Program& plan) {
  std::vector<std::set<BufferId>> by_step;
  std::set<BufferId> so_far;
  for (const artifact::Step& step : plan.steps) {
    std::set<BufferId>& results = by_step.emplace_back();
    const auto* launch = std::get_if<Launch>(&step);
    const auto* call = std::get_if<Call>(&step);
    const bool passes_on = call && call->kind == Call::Kind::kLibrary &&
                           std::ranges::any_of(operands_of(*call), [&](BufferId operand) {
                             return so_far.contains(operand);
                           });
    client::for_each_written(step, [&](BufferId buffer) {
      const auto vouches = [&](auto& witness) { return witness.place.buffer == buffer; };
      so_far.erase(buffer);
      if (launch ? std::ranges::none_of(launch->witnesses, vouches) : passes_on)
        results.insert(buffer);
    });
    so_far.insert(results.begin(), results.end());
  }
  return by_step;
}

// An input of a plan's excerpt comes flat, so a call must say how it sees it.
void spell_out_views(artifact::Argument& argument, const Program& plan) {
  if (auto* tensor = std::get_if<TensorRef>(&argument.value); tensor && !tensor->view) {
    const artifact::Buffer& buffer = plan.buffers[tensor->buffer];
    tensor->view = {buffer.type.shape, buffer.strides, 0};
  }
}

Expr at_sizes(const Expr& expr, const artifact::Selection& selection) {
  return expr.substitute([&](artifact::SymbolId id) {
    return selection.bound[id] ? std::optional<Expr>(selection.symbols[id]) : std::nullopt;
  });
}

// Its own inputs are the parameters from `first_input` on. It works on copies, which it may write.
Program program_of(const Program& whole, const Excerpt& excerpt,
                   const std::vector<TensorType>& parameters, BufferId first_input, bool is_plan) {
  Program program{.parameter_count = static_cast<int>(parameters.size())};
  for (const TensorType& type : parameters) add_buffer(program, type);
  std::map<BufferId, BufferId> numbers;
  for (const Tap& input : excerpt.inputs) {
    numbers[input.tensor.buffer] = add_clone(program, {first_input++, {}});
  }
  const auto renumber = [&](BufferId buffer) {
    const auto [entry, is_new] = numbers.try_emplace(buffer, program.buffers.size());
    if (is_new) program.buffers.push_back(whole.buffers[buffer]);
    return entry->second;
  };
  for (const size_t index : excerpt.steps) {
    artifact::Step& step = program.steps.emplace_back(whole.steps[index]);
    if (auto* launch = std::get_if<Launch>(&step)) launch->witnesses.clear();
    if (auto* call = std::get_if<Call>(&step);
        call && call->kind == Call::Kind::kLibrary && is_plan) {
      for (artifact::NamedArgument& named : call->arguments) spell_out_views(named.value, whole);
    }
    rename_buffers(step, renumber);
  }
  const BufferId result =
      add_clone(program, {renumber(excerpt.result.buffer), excerpt.result.view});
  program.outputs = {{TensorRef{result, {}}}};
  return program;
}

}  // namespace

Program with_taps(const Program& program, std::span<const Tap> taps) {
  Program tapped{program.parameter_count, program.buffers};
  tapped.outputs.resize(taps.size());
  for (size_t step = 0; step <= program.steps.size(); ++step) {
    for (size_t n = 0; n < taps.size(); ++n) {
      if (taps[n].step == step)
        tapped.outputs[n] = {TensorRef{add_clone(tapped, taps[n].tensor), {}}};
    }
    if (step < program.steps.size()) tapped.steps.push_back(program.steps[step]);
  }
  return tapped;
}

Tap tap_in_graph(const Program& graph, BufferId buffer) {
  const auto maker =
      std::ranges::find_if(graph.steps, [&](auto& step) { return makes(step, buffer); });
  if (maker == graph.steps.end()) throw Error("a witness names no result: the bundle is damaged");
  return {static_cast<size_t>(maker - graph.steps.begin()) + 1, {buffer, {}}};
}

Excerpt excerpt_of_plan(const Program& plan, size_t last, const artifact::Witness& witness) {
  const artifact::Buffer& holder = plan.buffers[witness.place.buffer];
  Excerpt excerpt{.result = witness.place};
  if (!witness.place.view) excerpt.result.view = {holder.type.shape, holder.strides, 0};

  // By buffer: the first step of the excerpt that takes its contents from outside.
  std::map<BufferId, size_t> wanted;
  std::set<BufferId> has_contents;
  const std::vector<std::set<BufferId>> unvouched = unvouched_results(plan);
  const auto is_missing = [&](BufferId buffer) {
    return wanted.contains(buffer) && !has_contents.contains(buffer);
  };
  for (size_t index = last + 1; index-- > 0;) {
    const artifact::Step& step = plan.steps[index];
    if (index != last && std::ranges::none_of(unvouched[index], is_missing)) {
      client::for_each_written(step, [&](BufferId buffer) {
        if (wanted.contains(buffer)) has_contents.insert(buffer);
      });
      continue;
    }
    excerpt.steps.insert(excerpt.steps.begin(), index);
    if (const auto* call = std::get_if<Call>(&step)) {
      for (const BufferId result : unvouched[index]) wanted.erase(result);
      for (const BufferId operand : operands_of(*call)) wanted[operand] = index;
      continue;
    }
    for (const auto& [buffer, access] : pointers_of(std::get<Launch>(step))) {
      access == Access::kFill ? void(wanted.erase(buffer)) : void(wanted[buffer] = index);
    }
  }
  // A kernel sees memory, whatever the strides.
  for (const auto& [buffer, step] : wanted) {
    if (buffer >= plan.parameter_count && !has_contents.contains(buffer)) continue;
    const Expr count = artifact::product(plan.buffers[buffer].type.shape);
    excerpt.inputs.push_back({step, {buffer, artifact::View{{count}, {1}, 0}}});
  }
  return excerpt;
}

Excerpt excerpt_of_graph(const artifact::Variant& variant, const Excerpt& of_plan,
                         const artifact::Witness& witness) {
  // A node that no step of the plan accounts for is a view.
  std::set<artifact::NodeId> fused;
  std::set<artifact::NodeId> accounted_for;
  for (size_t index = 0; index < variant.plan.steps.size(); ++index) {
    const artifact::Step& step = variant.plan.steps[index];
    auto& nodes = std::ranges::count(of_plan.steps, index) > 0 ? fused : accounted_for;
    if (const auto* call = std::get_if<Call>(&step)) nodes.insert(call->node);
    if (const auto* launch = std::get_if<Launch>(&step)) {
      nodes.insert(launch->nodes.begin(), launch->nodes.end());
    }
  }
  const std::vector<artifact::Step>& steps = variant.graph.steps;
  const size_t end = tap_in_graph(variant.graph, witness.graph_buffer).step;
  std::set<BufferId> inside{witness.graph_buffer};
  for (size_t index = 0; index < end; ++index) {
    const auto* call = std::get_if<Call>(&steps[index]);
    if (!call) continue;
    const auto is_inside = [&](BufferId buffer) { return inside.contains(buffer); };
    if (fused.contains(call->node) || (!accounted_for.contains(call->node) &&
                                       std::ranges::any_of(operands_of(*call), is_inside))) {
      for (const artifact::Result& result : call->results) {
        if (const auto* made = std::get_if<artifact::BufferResult>(&result))
          inside.insert(made->buffer);
      }
    }
  }

  Excerpt excerpt{.result = {witness.graph_buffer, {}}};
  std::map<BufferId, size_t> wanted{{witness.graph_buffer, end}};
  for (size_t index = end; index-- > 0;) {
    const auto is_made_here = [&](const auto& entry) {
      return inside.contains(entry.first) && makes(steps[index], entry.first);
    };
    if (std::erase_if(wanted, is_made_here) == 0) continue;
    excerpt.steps.insert(excerpt.steps.begin(), index);
    for (const BufferId operand : operands_of(std::get<Call>(steps[index])))
      wanted[operand] = index;
  }
  for (const auto& [buffer, step] : wanted) excerpt.inputs.push_back({step, {buffer, {}}});
  return excerpt;
}

const artifact::KernelChoice& choice_of(const Launch& launch,
                                        const artifact::Selection& selection) {
  return *std::ranges::find_if(launch.choices, [&](const artifact::KernelChoice& choice) {
    return at_sizes(choice.guard, selection).as_constant().value_or(0) != 0;
  });
}

artifact::Bundle bundle_of(const artifact::Bundle& whole, const artifact::Selection& selection,
                           const Excerpt& of_graph, const Excerpt& of_plan) {
  const artifact::Variant& source = whole.variants[selection.variant];
  artifact::Variant variant{.origins = source.origins};
  std::vector<TensorType> parameters;
  const auto declare = [&](std::string_view side, const Program& program, const Excerpt& excerpt) {
    for (const Tap& input : excerpt.inputs) {
      TensorType& type = parameters.emplace_back(type_of(program, input.tensor));
      for (Expr& size : type.shape) size = at_sizes(size, selection);
      variant.signature.inputs.push_back(
          {fmt::format("{}.{}", side, &input - excerpt.inputs.data()), type});
    }
  };
  declare("eager", source.graph, of_graph);
  declare("kernel", source.plan, of_plan);
  variant.graph = program_of(source.graph, of_graph, parameters, 0, /*is_plan=*/false);
  variant.plan = program_of(source.plan, of_plan, parameters,
                            static_cast<int>(of_graph.inputs.size()), /*is_plan=*/true);

  artifact::Bundle bundle{.cuda_version = whole.cuda_version,
                          .architectures = whole.architectures,
                          .ptx_architecture = whole.ptx_architecture};
  for (artifact::Step& step : variant.plan.steps) {
    auto* launch = std::get_if<Launch>(&step);
    if (!launch) continue;
    artifact::KernelChoice choice = choice_of(*launch, selection);
    const artifact::Kernel& kernel = whole.kernels[choice.kernel];
    choice.kernel =
        static_cast<int>(std::ranges::find(bundle.kernels, kernel) - bundle.kernels.begin());
    if (choice.kernel == std::ssize(bundle.kernels)) bundle.kernels.push_back(kernel);
    choice.guard = 1;
    launch->choices = {std::move(choice)};
  }
  for (Program* program : {&variant.graph, &variant.plan}) {
    for_each_expr(*program, [&](Expr& expr) {
      expr = at_sizes(expr, selection);
      if (!expr.as_constant()) throw Error("its sizes depend on data");
    });
  }
  bundle.variants = {std::move(variant)};
  return bundle;
}

}  // namespace stoker::cli
