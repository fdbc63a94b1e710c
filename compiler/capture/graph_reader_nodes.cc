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
    "sym_storage_offset",
    "sym_stride",
};

// Python's arithmetic on floats, as operators on float64 tensors of rank 0.
const std::map<std::string_view, std::vector<std::string>> kFloatArithmetic = {
    {"_operator.add", {"aten.add.Tensor", "self", "other"}},
    {"_operator.sub", {"aten.sub.Tensor", "self", "other"}},
    {"_operator.mul", {"aten.mul.Tensor", "self", "other"}},
    {"_operator.truediv", {"aten.div.Tensor", "self", "other"}},
    {"_operator.pow", {"aten.pow.Tensor_Tensor", "self", "exponent"}},
    {"_operator.neg", {"aten.neg.default", "self"}},
    {"_operator.pos", {"aten.clone.default", "self"}},
    {"torch.sym_float", {"aten.clone.default", "self"}},
    {"torch.sym_max", {"aten.maximum.default", "self", "other"}},
    {"torch.sym_min", {"aten.minimum.default", "self", "other"}},
    {"torch.sym_sqrt", {"aten.sqrt.default", "self"}},
    {"torch._sym_sqrt", {"aten.sqrt.default", "self"}},
};

bool gives(const Json& node, const char* kind) {
  const Json& outputs = node.at("outputs");
  return outputs.size() == 1 && outputs.at(0).contains(kind);
}

std::vector<std::string> output_names(const Json& node) {
  std::vector<std::string> names;
  for (const Json& output : list_in(node.at("outputs"))) {
    if (!output.contains("as_tensors")) {
      names.push_back(name_in(output));
      continue;
    }
    for (const Json& tensor : list_in(output.at("as_tensors"))) names.push_back(tensor.at("name"));
  }
  return names;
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
  const Json& inputs = node.at("inputs");
  if (op == "higher_order.wrap_with_set_grad_enabled") {
    read_region(node, 1, autocast_);
  } else if (op == "higher_order.wrap_with_autocast") {
    read_region(node, 4, inputs.at(2).at("arg").at("as_bool"));
  } else if (op == "higher_order.cond") {
    read_branch(node);
  } else if (op.starts_with("higher_order.")) {
    throw Error(
        "of PyTorch's control flow, Stoker supports torch.cond alone. Unroll a loop, or "
        "compile its body as a model of its own.");
  } else if (aten_name(op) == "_assert_scalar") {
    const Argument condition = read_argument(inputs.at(0).at("arg"));
    if (!condition.as<artifact::Condition>()) throw Error("its condition is not a bool");
    append_check(condition.as<artifact::Condition>()->value);
  } else if (node.at("target").get_ref<const std::string&>().starts_with("torch.ops.")) {
    if (!kNoSteps.contains(aten_name(op))) read_call(node, op);
  } else if (gives(node, "as_sym_float")) {
    read_float_arithmetic(node, op);
  } else if (!gives(node, "as_sym_int") && !gives(node, "as_sym_bool") &&
             op != "torch._C._set_grad_enabled") {
    // Arithmetic on sizes needs no step, but to skip anything else could lose an effect.
    throw Error(
        "this Python function is not supported. Call run_decompositions({}) on the exported "
        "program, or rewrite the line with tensor operators.");
  }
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

void GraphReader::read_call(const Json& node, const std::string& op) {
  std::vector<artifact::NamedArgument> arguments;
  for (const Json& input : list_in(node.at("inputs"))) {
    arguments.push_back({input.at("name"), read_argument(input.at("arg"))});
  }
  std::vector<artifact::Result> results;
  for (const Json& output : list_in(node.at("outputs"))) read_results(output, results);
  append_call(op, std::move(arguments), std::move(results));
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

void GraphReader::read_float_arithmetic(const Json& node, const std::string& op) {
  const auto found = kFloatArithmetic.find(op);
  if (found == kFloatArithmetic.end()) throw Error("this function of a float is not supported");
  const std::vector<std::string>& schema = found->second;
  std::vector<artifact::NamedArgument> arguments;
  for (size_t i = 1; i < schema.size(); ++i) {
    const Argument operand = read_argument(node.at("inputs").at(i - 1).at("arg"));
    const auto* held = operand.as<artifact::FloatRef>();
    const artifact::BufferId buffer = held ? held->buffer : add_buffer({DType::kFloat64, {}});
    if (!held) {
      append_call("aten.scalar_tensor.default", {{"s", operand}, {"dtype", {DType::kFloat64}}},
                  {BufferResult{buffer}});
    }
    arguments.push_back({schema[i], {TensorRef{buffer, {}}}});
  }
  std::vector<artifact::Result> results;
  read_results(node.at("outputs").at(0), results);
  append_call(schema[0], std::move(arguments), std::move(results));
}

// A `with` block: its graph is spliced in.
void GraphReader::read_region(const Json& node, size_t graph_position, bool autocast) {
  const Json& inputs = node.at("inputs");
  const Json& graph = inputs.at(graph_position).at("arg").at("as_graph").at("graph");
  GraphReader region(graph, program_, context_);
  region.autocast_ = autocast;
  region.location_ = location_;
  for (const Json& parameter : list_in(graph.at("inputs"))) {
    region.set(name_in(parameter), read_argument(inputs.at(++graph_position).at("arg")));
  }
  const std::vector<Argument> outputs = region.read_nodes();
  const std::vector<std::string> names = output_names(node);
  for (size_t i = 0; i < std::min(names.size(), outputs.size()); ++i) set(names[i], outputs[i]);
}

void GraphReader::read_branch(const Json& node) {
  const Json& inputs = node.at("inputs");
  artifact::Branch branch{.predicate = read_argument(inputs.at(0).at("arg")),
                          .node = add_origin("higher_order.cond")};
  const Argument operands = read_argument(inputs.at(3).at("arg"));
  if (!operands.as<Argument::List>()) throw Error("its operands are malformed");
  for (const Argument& operand : *operands.as<Argument::List>()) {
    if (operand.as<TensorRef>()) branch.operands.push_back(*operand.as<TensorRef>());
  }
  for (const size_t position : {1, 2}) {
    const Json& graph = inputs.at(position).at("arg").at("as_graph").at("graph");
    artifact::Program& arm = branch.arms.emplace_back();
    GraphReader reader(graph, arm, context_);
    reader.autocast_ = autocast_;
    reader.location_ = location_;
    for (const Json& parameter : list_in(graph.at("inputs"))) {
      if (parameter.contains("as_tensor")) reader.add_tensor(name_in(parameter));
    }
    arm.parameter_count = static_cast<int>(arm.buffers.size());
    arm.outputs = reader.read_nodes();
  }
  for (const Json& output : list_in(node.at("outputs"))) read_results(output, branch.results);
  program_.steps.emplace_back(std::move(branch));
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
