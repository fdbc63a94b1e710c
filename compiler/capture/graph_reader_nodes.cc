#include <algorithm>
#include <nlohmann/json.hpp>

#include "artifact/error.h"
#include "artifact/json_text.h"
#include "compiler/capture/graph_reader.h"
#include "compiler/capture/operator_effects.h"
#include "compiler/capture/source_location.h"

namespace stoker::compiler {
namespace {

using artifact::Argument;
using artifact::BufferResult;
using artifact::DType;
using artifact::Expr;
using artifact::list_in;
using artifact::TensorRef;
using Json = nlohmann::json;

// An error that already names its node.
class NodeError : public Error {
  using Error::Error;
};

// They state what the guards and the recorded types already ensure.
const std::set<std::string_view> kNoSteps = {
    "_assert_tensor_metadata",
    "sym_constrain_range",
    "sym_constrain_range_for_size",
    "sym_numel",
    "sym_size",
};

bool gives(const Json& node, const char* kind) {
  const Json& outputs = node.at("outputs");
  return outputs.size() == 1 && outputs.at(0).contains(kind);
}

// Without a dtype, a factory such as `randn` would take the default of the process that runs it.
// Whatever has `pin_memory` among its parameters has `dtype` too.
void make_default_dtype_explicit(std::vector<artifact::NamedArgument>& arguments, DType result) {
  const auto given = [&](std::string_view name) {
    return std::ranges::any_of(arguments, [&](const artifact::NamedArgument& argument) {
      return argument.name == name && !argument.value.is_none();
    });
  };
  if (!is_float(result) || !given("pin_memory") || given("self") || given("dtype")) return;
  std::erase_if(arguments, [](const auto& argument) { return argument.name == "dtype"; });
  arguments.push_back({"dtype", {result}});
}

}  // namespace

std::vector<Argument> GraphReader::read_nodes() {
  pending_checks_.clear();  // the guards check the parameters
  for (const Json& node : list_in(graph_.at("nodes"))) {
    std::string op = node.at("target");
    if (op.starts_with("torch.ops.")) op.erase(0, std::string_view("torch.ops.").size());
    const Json& metadata = node.at("metadata");
    if (const auto trace = metadata.find("stack_trace"); trace != metadata.end()) {
      // Nodes that export adds itself belong with the user's line before them.
      std::string location = innermost_user_frame(trace->get_ref<const std::string&>());
      if (!location.empty()) location_ = std::move(location);
    }
    try {
      read_node(node, op);
    } catch (const NodeError&) {
      throw;
    } catch (const Error& error) {
      throw NodeError(describe({op, location_}) + ": " + error.what());
    }
    for (const Expr& condition : std::exchange(pending_checks_, {})) append_check(condition);
  }
  std::vector<Argument> outputs;
  for (const Json& output : list_in(graph_.at("outputs"))) outputs.push_back(read_argument(output));
  return outputs;
}

void GraphReader::read_node(const Json& node, const std::string& op) {
  constexpr std::string_view kHigherOrder = "higher_order.";
  if (op.starts_with(kHigherOrder)) {
    read_higher_order(node, std::string_view(op).substr(kHigherOrder.size()));
  } else if (aten_name(op) == "_assert_scalar") {
    read_assertion(node.at("inputs").at(0).at("arg"));
  } else if (aten_name(op) == "sym_stride" || aten_name(op) == "sym_storage_offset") {
    if (const std::string name = name_in(node.at("outputs").at(0)); !name.empty()) {
      context_.layout_symbols.merge(
          context_.symbols.unbound_in(read_size(graph_.at("sym_int_values").at(name))));
    }
  } else if (node.at("target").get_ref<const std::string&>().starts_with("torch.ops.")) {
    if (!kNoSteps.contains(aten_name(op))) read_call(node, op);
  } else if (gives(node, "as_sym_float")) {
    read_float_arithmetic(node, op);
  } else if (gives(node, "as_sym_int")) {
    check_rounding(node, op);
  } else if (!gives(node, "as_sym_bool") && op != "torch._C._set_grad_enabled") {
    // Arithmetic on sizes needs no step, but to skip anything else could lose an effect.
    throw Error(
        "this Python function is not supported. Call run_decompositions({}) on the exported "
        "program, or rewrite the line with tensor operators.");
  }
}

void GraphReader::read_assertion(const Json& argument) {
  if (const std::string name = name_in(argument); !name.empty()) {
    const auto is_layout = [this](artifact::SymbolId id) {
      return context_.layout_symbols.contains(id);
    };
    if (read_size(graph_.at("sym_bool_values").at(name)).any_symbol(is_layout)) return;
  }
  const Argument condition = read_argument(argument);
  if (!condition.as<artifact::Condition>()) throw Error("its condition is not a bool");
  append_check(condition.as<artifact::Condition>()->value);
}

artifact::NodeId GraphReader::add_origin(const std::string& op) {
  context_.origins.push_back({op, location_});
  return static_cast<artifact::NodeId>(context_.origins.size() - 1);
}

void GraphReader::append_check(const Expr& condition) {
  if (condition == 1) return;
  program_.steps.emplace_back(
      artifact::Check{condition, add_origin("aten._assert_scalar.default")});
}

void GraphReader::append_call(std::string op, std::vector<artifact::NamedArgument> arguments,
                              std::vector<artifact::Result> results) {
  artifact::Call call{
      .op = std::move(op), .arguments = std::move(arguments), .results = std::move(results)};
  mark_written_arguments(call, context_.custom_writes);
  if (is_library_call(call)) call.kind = artifact::Call::Kind::kLibrary;
  if (autocast_) make_autocast_explicit(call);
  call.node = add_origin(call.op);
  program_.steps.emplace_back(std::move(call));
}

// Reads a tensor of rank 0 as an int, and one of rank 1 as a list of them.
Argument GraphReader::read_out(const Argument& numbers) {
  constexpr int64_t kMaxNumbers = 1'000;
  if (!numbers.as<TensorRef>()) throw Error("its operands are malformed");
  const artifact::TensorType type = program_.buffers[numbers.as<TensorRef>()->buffer].type;
  if (type.shape.empty()) {
    const artifact::SymbolId id =
        context_.symbols.add({"item", std::numeric_limits<int64_t>::min()});
    context_.symbols.bind(id);
    append_call("aten.item.default", {{"self", numbers}}, {artifact::SymbolResult{id}});
    return {Expr::symbol(id)};
  }
  const int64_t count = type.shape[0].as_constant().value_or(kMaxNumbers + 1);
  if (count > kMaxNumbers) {
    throw Error("its tensor must have a fixed length of at most 1,000. Pass it a list.");
  }
  Argument::List list;
  for (int64_t i = 0; i < count; ++i) {
    const artifact::BufferId item = add_buffer({type.dtype, {}});
    append_call("aten.select.int", {{"self", numbers}, {"dim", {Expr(0)}}, {"index", {Expr(i)}}},
                {BufferResult{item}});
    list.push_back(read_out({TensorRef{item, {}}}));
  }
  return {std::move(list)};
}

void GraphReader::read_call(const Json& node, std::string op) {
  std::vector<artifact::NamedArgument> arguments;
  for (const Json& input : list_in(node.at("inputs"))) {
    arguments.push_back({input.at("name"), read_argument(input.at("arg"))});
  }
  // ATen wants this tensor on the CPU, and all of ours are on the model's device.
  if (op == "aten.tensor_split.tensor_indices_or_sections" && arguments.size() > 1) {
    const Argument numbers = read_out(arguments[1].value);
    arguments[1] = {numbers.as<Expr>() ? "sections" : "indices", numbers};
    op = "aten.tensor_split." + arguments[1].name;
  }
  std::vector<artifact::Result> results;
  for (const Json& output : list_in(node.at("outputs"))) read_results(output, results);
  const auto* made = results.size() == 1 ? std::get_if<BufferResult>(&results[0]) : nullptr;
  if (made && !aten_name(op).empty()) {
    make_default_dtype_explicit(arguments, program_.buffers[made->buffer].type.dtype);
  }
  append_call(std::move(op), std::move(arguments), std::move(results));
}

void GraphReader::read_results(const Json& output, std::vector<artifact::Result>& results) {
  SymbolTable& symbols = context_.symbols;
  if (output.contains("as_tensors")) {
    for (const Json& tensor : list_in(output.at("as_tensors"))) {
      results.emplace_back(BufferResult{add_tensor(tensor.at("name"))});
    }
    return;
  }
  const std::string name = name_in(output);
  if (name.empty()) {
    results.emplace_back(artifact::Ignored{});
  } else if (output.contains("as_tensor")) {
    results.emplace_back(BufferResult{add_tensor(name)});
  } else if (output.contains("as_sym_float")) {
    const artifact::BufferId buffer = add_buffer({DType::kFloat64, {}});
    set(name, {artifact::FloatRef{buffer}});
    results.emplace_back(BufferResult{buffer});
  } else {
    const char* const table = output.contains("as_sym_int") ? "sym_int_values" : "sym_bool_values";
    const Expr recorded = read_size(graph_.at(table).at(name));
    // Where `torch._check` has told export what the number is, it keeps no symbol for it.
    const std::set<artifact::SymbolId> fresh = symbols.unbound_in(recorded);
    const artifact::SymbolId id =
        fresh.empty() ? symbols.add({name, std::numeric_limits<int64_t>::min()}) : *fresh.begin();
    symbols.bind(id);
    pending_checks_.push_back(
        both(symbols.in_range(id),
             recorded == Expr::symbol(id) ? 1 : equal(Expr::symbol(id), symbols.known(recorded))));
    results.emplace_back(artifact::SymbolResult{id});
  }
}

// Autocast converts operands below the level that export records. The result's type shows which
// way: down for a library call, and up for the operators that run in float32.
void GraphReader::make_autocast_explicit(artifact::Call& call) {
  const auto* first = call.results.empty() ? nullptr : std::get_if<BufferResult>(&call.results[0]);
  if (!first || std::ranges::any_of(call.arguments, &artifact::NamedArgument::written)) return;
  const DType target = program_.buffers[first->buffer].type.dtype;
  if (call.kind == artifact::Call::Kind::kLibrary ? !is_float(target) : target != DType::kFloat32) {
    return;
  }
  const auto convert = [&](Argument& argument) {
    const auto* tensor = argument.as<TensorRef>();
    if (!tensor) return;
    const artifact::TensorType type = program_.buffers[tensor->buffer].type;
    if (type.dtype == target || !is_float(type.dtype) || type.dtype == DType::kFloat64) return;
    const artifact::BufferId converted = add_buffer({target, type.shape});
    program_.steps.emplace_back(
        artifact::Call{.op = "aten.to.dtype",
                       .arguments = {{"self", argument}, {"dtype", {target}}},
                       .results = {BufferResult{converted}},
                       .node = add_origin("aten.to.dtype")});
    argument = {TensorRef{converted, {}}};
  };
  for (artifact::NamedArgument& named : call.arguments) {
    if (auto* list = std::get_if<Argument::List>(&named.value.value)) {
      std::ranges::for_each(*list, convert);
    }
    convert(named.value);
  }
}

}  // namespace stoker::compiler
