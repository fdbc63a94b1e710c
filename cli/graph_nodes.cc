#include "cli/graph_nodes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <map>
#include <utility>

#include "artifact/guards.h"
#include "artifact/overloaded.h"

namespace stoker::cli {
namespace {

using artifact::Argument;
using artifact::Program;
using artifact::Signature;

using Sources = std::map<artifact::BufferId, Source>;

std::string text_of(const Argument& argument, const Signature& signature) {
  static constexpr std::array kMarkers = {
      "None",          "device",           "strided",        "contiguous_format",
      "channels_last", "channels_last_3d", "preserve_format"};
  if (const auto* marker = argument.as<artifact::Marker>()) {
    return kMarkers.at(static_cast<size_t>(*marker));
  }
  if (const auto* flag = argument.as<artifact::Condition>(); flag && !flag->value.as_constant()) {
    return describe(flag->value, signature);
  }
  if (const auto* dtype = argument.as<artifact::DType>()) return std::string(name_of(*dtype));
  if (argument.as<artifact::TensorRef>()) return "tensor";
  if (argument.as<artifact::FloatRef>()) return "float";
  if (const auto* list = argument.as<Argument::List>()) {
    std::vector<std::string> items;
    for (const Argument& item : *list) items.push_back(text_of(item, signature));
    return fmt::format("[{}]", fmt::join(items, ", "));
  }
  return describe(argument, signature);
}

Sources parameters_of(const Signature& signature) {
  Sources sources;
  const auto add = [&](Source::Kind kind, size_t index) {
    sources.emplace(static_cast<artifact::BufferId>(sources.size()), Source{kind, index});
  };
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    if (std::holds_alternative<artifact::TensorType>(signature.inputs[i].expected)) {
      add(Source::Kind::kInput, i);
    }
  }
  for (size_t i = 0; i < signature.weights.size(); ++i) add(Source::Kind::kWeight, i);
  for (size_t i = 0; i < signature.constants.size(); ++i) add(Source::Kind::kConstant, i);
  return sources;
}

// Appends the nodes of the graph, or of one arm.
class NodeReader {
 public:
  NodeReader(const artifact::Variant& variant, const Program& program, Sources parameters,
             std::vector<GraphNode>& nodes)
      : variant_(variant), program_(program), sources_(std::move(parameters)), nodes_(nodes) {}

  void read() {
    for (const artifact::Step& step : program_.steps) {
      std::visit(Overloaded{[](const artifact::Launch&) {},
                            [this](const auto& captured) { this->read(captured); }},
                 step);
    }
    nodes_.push_back({.op = "return"});
    add_argument("values", {program_.outputs});
  }

 private:
  void read(const artifact::Call& call) {
    start(call.node, call.op);
    for (const artifact::NamedArgument& named : call.arguments) {
      add_argument(named.name, named.value);
    }
    set_results(nodes_.size() - 1, call.results);
  }

  void read(const artifact::Check& check) {
    start(check.node, "aten._assert_scalar.default");
    add_argument("self", {artifact::Condition{check.condition}});
  }

  void read(const artifact::Branch& branch) {
    const size_t index = nodes_.size();
    start(branch.node, "higher_order.cond");
    add_argument("pred", branch.predicate);
    Sources operands;
    for (const artifact::TensorRef& operand : branch.operands) {
      const auto parameter = static_cast<artifact::BufferId>(operands.size());
      operands[parameter] = sources_[operand.buffer];
    }
    for (const Program& arm : branch.arms) NodeReader(variant_, arm, operands, nodes_).read();
    set_results(index, branch.results);
  }

  void start(artifact::NodeId id, const std::string& op) {
    const std::vector<artifact::Origin>& origins = variant_.origins;
    nodes_.push_back(
        {.id = id, .op = op, .location = origins.empty() ? "" : origins.at(id).location});
  }

  void add_argument(const std::string& name, const Argument& value) {
    GraphNode& node = nodes_.back();
    node.arguments.push_back(name + "=" + text_of(value, variant_.signature));
    for_each_buffer(value, [&](artifact::BufferId id) {
      if (sources_.contains(id)) node.operands.push_back(sources_.at(id));
    });
  }

  void set_results(size_t index, const std::vector<artifact::Result>& results) {
    std::vector<std::string> types;
    for (size_t n = 0; n < results.size(); ++n) {
      if (const auto* tensor = std::get_if<artifact::BufferResult>(&results[n])) {
        sources_[tensor->buffer] = {Source::Kind::kNode, index, n};
        types.push_back(describe(program_.buffers.at(tensor->buffer).type, variant_.signature));
      }
    }
    nodes_[index].results = fmt::to_string(fmt::join(types, ", "));
  }

  const artifact::Variant& variant_;
  const Program& program_;
  Sources sources_;
  std::vector<GraphNode>& nodes_;
};

}  // namespace

std::vector<GraphNode> graph_nodes(const artifact::Variant& variant) {
  std::vector<GraphNode> nodes;
  NodeReader(variant, variant.graph, parameters_of(variant.signature), nodes).read();
  return nodes;
}

}  // namespace stoker::cli
