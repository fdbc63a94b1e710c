#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "artifact/bundle.h"
#include "artifact/expr_number.h"
#include "compiler/capture/symbol_table.h"

namespace stoker::compiler {

// What all the graphs of one export share.
struct ExportContext {
  SymbolTable symbols;
  std::vector<artifact::Origin> origins;
  std::map<std::string, std::set<std::string>> custom_writes;
  // Strides and offsets that depend on data. Our layouts are our own, so these never get a value.
  std::set<artifact::SymbolId> layout_symbols;
  int64_t unrolled_nodes = 0;
};

// Reads one `Graph` of the export's schema (torch/_export/serde/schema.py) into a program.
class GraphReader {
 public:
  GraphReader(const nlohmann::json& graph, artifact::Program& program, ExportContext& context)
      : graph_(graph), program_(program), context_(context) {}

  artifact::TensorType type_of(const std::string& name);
  // Gives the named tensor a new buffer.
  artifact::BufferId add_tensor(const std::string& name);
  void set(const std::string& name, artifact::Argument value) { values_[name] = std::move(value); }
  artifact::Expr read_size(const nlohmann::json& size);
  artifact::Argument read_argument(const nlohmann::json& argument);

  // Appends the graph's nodes to the program, and returns its outputs.
  std::vector<artifact::Argument> read_nodes();
  // Appends a step that stands for no node of the export.
  void append_call(std::string op, std::vector<artifact::NamedArgument> arguments,
                   std::vector<artifact::Result> results = {});

 private:
  artifact::Argument read_symbolic(const char* table, const nlohmann::json& argument);
  const artifact::Argument& value_named(const std::string& name) const;
  artifact::NodeId add_origin(const std::string& op);
  artifact::BufferId add_buffer(artifact::TensorType type);

  void read_node(const nlohmann::json& node, const std::string& op);
  void read_call(const nlohmann::json& node, std::string op);
  void read_results(const nlohmann::json& output, std::vector<artifact::Result>& results);
  void read_assertion(const nlohmann::json& argument);
  artifact::Argument read_out(const artifact::Argument& numbers);
  void make_autocast_explicit(artifact::Call& call);
  void append_check(const artifact::Expr& condition);

  void read_float_arithmetic(const nlohmann::json& node, const std::string& op);
  void check_rounding(const nlohmann::json& node, const std::string& op);
  std::optional<artifact::Number> number_of(const artifact::Argument& argument) const;

  void read_higher_order(const nlohmann::json& node, std::string_view name);
  void read_block(const nlohmann::json& node, size_t graph_position, bool autocast);
  void read_branch(const nlohmann::json& node);
  void read_loop(const nlohmann::json& node, artifact::Argument::List carried,
                 size_t sequences_position);
  artifact::Argument::List read_list(const nlohmann::json& argument);
  artifact::TensorType type_of_sequence(const artifact::Argument& sequence) const;
  // Appends another graph's nodes to the program, and returns its outputs.
  std::vector<artifact::Argument> splice(const nlohmann::json& graph,
                                         const artifact::Argument::List& operands, bool autocast);

  const nlohmann::json& graph_;
  artifact::Program& program_;
  ExportContext& context_;
  std::map<std::string, artifact::Argument> values_;
  std::map<artifact::BufferId, artifact::Number> floats_;  // those that follow from sizes
  std::vector<artifact::Expr> pending_checks_;             // on the results of the step being read
  std::string location_;
  bool autocast_ = false;
};

// The name in an argument such as {"as_tensor": {"name": "x"}}, or empty for a constant.
std::string name_in(const nlohmann::json& argument);

}  // namespace stoker::compiler
