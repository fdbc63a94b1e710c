// Nodes that hold graphs of their own: `with` blocks, branches and loops.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "artifact/error.h"
#include "artifact/json_text.h"
#include "compiler/capture/graph_reader.h"

namespace stoker::compiler {
namespace {

using artifact::Argument;
using artifact::BufferResult;
using artifact::Expr;
using artifact::list_in;
using artifact::TensorRef;
using Json = nlohmann::json;

constexpr int64_t kMaxUnrolledNodes = 20'000;

const Json& argument_at(const Json& node, size_t position) {
  return node.at("inputs").at(position).at("arg");
}

const Json& graph_at(const Json& node, size_t position) {
  return argument_at(node, position).at("as_graph").at("graph");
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

void GraphReader::read_higher_order(const Json& node, std::string_view name) {
  if (name == "wrap_with_set_grad_enabled") {
    read_block(node, 1, autocast_);
  } else if (name == "wrap_with_autocast") {
    read_block(node, 4, argument_at(node, 2).at("as_bool"));
  } else if (name == "cond") {
    read_branch(node);
  } else if (name == "map_impl") {
    read_loop(node, {}, 1);
  } else if (name == "scan") {
    read_loop(node, read_list(argument_at(node, 1)), 2);
  } else if (name == "while_loop") {
    throw Error(
        "Stoker cannot run a loop that ends on a condition. Write a `for` loop of the longest "
        "length with torch.cond or torch.where inside, or compile the body and loop around it.");
  } else if (name == "flex_attention") {
    throw Error(
        "Stoker cannot compile flex attention. Use scaled_dot_product_attention with a mask "
        "(attn_implementation=\"sdpa\" in Transformers).");
  } else if (name.starts_with("auto_functionalized")) {
    throw Error(
        "run_decompositions() has wrapped an operator that writes its arguments. Save the "
        "program as torch.export.export gave it.");
  } else {
    throw Error(
        "of the operators that take a function, Stoker supports cond, map and scan. Rewrite "
        "the line with those, or with tensor operators.");
  }
}

Argument::List GraphReader::read_list(const Json& argument) {
  const Argument list = read_argument(argument);
  if (!list.as<Argument::List>()) throw Error("its operands are malformed");
  return *list.as<Argument::List>();
}

std::vector<Argument> GraphReader::splice(const Json& graph, const Argument::List& operands,
                                          bool autocast) {
  GraphReader region(graph, program_, context_);
  region.autocast_ = autocast;
  region.location_ = location_;
  const std::vector<Json>& parameters = list_in(graph.at("inputs"));
  if (parameters.size() != operands.size()) throw Error("its operands are malformed");
  for (size_t i = 0; i < operands.size(); ++i) region.set(name_in(parameters[i]), operands[i]);
  return region.read_nodes();
}

void GraphReader::read_block(const Json& node, size_t graph_position, bool autocast) {
  Argument::List operands;
  for (size_t i = graph_position + 1; i < node.at("inputs").size(); ++i) {
    operands.push_back(read_argument(argument_at(node, i)));
  }
  const std::vector<Argument> outputs = splice(graph_at(node, graph_position), operands, autocast);
  const std::vector<std::string> names = output_names(node);
  for (size_t i = 0; i < std::min(names.size(), outputs.size()); ++i) set(names[i], outputs[i]);
}

void GraphReader::read_branch(const Json& node) {
  artifact::Branch branch{.predicate = read_argument(argument_at(node, 0)),
                          .node = add_origin("higher_order.cond")};
  for (const Argument& operand : read_list(argument_at(node, 3))) {
    if (operand.as<TensorRef>()) branch.operands.push_back(*operand.as<TensorRef>());
  }
  for (const size_t position : {1, 2}) {
    const Json& graph = graph_at(node, position);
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

artifact::TensorType GraphReader::type_of_sequence(const Argument& sequence) const {
  const auto* tensor = sequence.as<TensorRef>();
  if (!tensor || program_.buffers[tensor->buffer].type.shape.empty()) {
    throw Error("its operands are malformed");
  }
  return program_.buffers[tensor->buffer].type;
}

// Unrolls `map` or `scan`. The body takes what is carried, an item of each sequence and the rest,
// and gives what is carried and an item of each result.
void GraphReader::read_loop(const Json& node, Argument::List carried, size_t sequences_position) {
  const Json& body = graph_at(node, 0);
  const Argument::List sequences = read_list(argument_at(node, sequences_position));
  const Argument::List rest = read_list(argument_at(node, sequences_position + 1));
  const std::vector<std::string> names = output_names(node);
  if (sequences.empty() || names.size() < carried.size()) throw Error("its operands are malformed");
  const int64_t length = type_of_sequence(sequences[0]).shape[0].as_constant().value_or(0);
  if (length == 0) {
    throw Error(
        "Stoker unrolls a loop, so its length must be fixed and above 0. Fix that dimension, or "
        "compile the body and loop around it.");
  }
  const auto nodes_per_turn = std::ssize(list_in(body.at("nodes"))) + std::ssize(sequences) +
                              std::ssize(rest) + std::ssize(names);
  if (length > (kMaxUnrolledNodes - context_.unrolled_nodes) / nodes_per_turn) {
    throw Error(
        "the model's loops unroll to more than 20,000 nodes. Compile the body and loop around it.");
  }
  context_.unrolled_nodes += length * nodes_per_turn;

  std::vector<Argument::List> items(names.size() - carried.size());
  const size_t bound_before = context_.symbols.bound_count();
  for (int64_t turn = 0; turn < length; ++turn) {
    Argument::List operands = carried;
    for (const Argument& sequence : sequences) {
      artifact::TensorType type = type_of_sequence(sequence);
      type.shape.erase(type.shape.begin());
      const artifact::BufferId item = add_buffer(std::move(type));
      // A view, since the body of a `map` may write its item.
      const artifact::Shape& strides = program_.buffers[sequence.as<TensorRef>()->buffer].strides;
      program_.buffers[item].strides.assign(strides.begin() + 1, strides.end());
      append_call("aten.select.int",
                  {{"self", sequence}, {"dim", {Expr(0)}}, {"index", {Expr(turn)}}},
                  {BufferResult{item}});
      operands.push_back({TensorRef{item, {}}});
    }
    operands.insert(operands.end(), rest.begin(), rest.end());
    const std::vector<Argument> outputs = splice(body, operands, autocast_);
    if (outputs.size() != names.size()) throw Error("its body has the wrong outputs");
    if (context_.symbols.bound_count() != bound_before) {
      throw Error("its body reads a size or an int from a tensor. Write it as a `for` loop.");
    }
    std::copy_n(outputs.begin(), carried.size(), carried.begin());
    for (size_t i = 0; i < items.size(); ++i) items[i].push_back(outputs[carried.size() + i]);
  }
  for (size_t i = 0; i < carried.size(); ++i) set(names[i], carried[i]);
  for (size_t i = 0; i < items.size(); ++i) {
    append_call("aten.stack.default", {{"tensors", {std::move(items[i])}}},
                {BufferResult{add_tensor(names[carried.size() + i])}});
  }
}

}  // namespace stoker::compiler
