#include "cli/explain/graph_differences.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "artifact/guards.h"
#include "cli/explain/alignment.h"
#include "cli/graph_nodes.h"

namespace stoker::cli {
namespace {

using artifact::Signature;
using Kind = Source::Kind;

std::string operators_in(std::span<const GraphNode> nodes) {
  constexpr size_t kNamed = 4;
  std::vector<std::string> names;
  for (const GraphNode& node : nodes.first(std::min(nodes.size(), kNamed))) {
    names.push_back(node.op);
  }
  if (nodes.size() > kNamed) names.back() += fmt::format(" and {} more", nodes.size() - kNamed);
  return fmt::to_string(fmt::join(names, ", "));
}

// The operator, with those of its arguments that `other` lacks.
std::string call_beside(const GraphNode& node, const GraphNode& other) {
  std::vector<std::string> own;
  for (const std::string& argument : node.arguments) {
    if (std::ranges::count(other.arguments, argument) == 0) own.push_back(argument);
  }
  return fmt::format("{}({})", node.op, fmt::join(own, ", "));
}

class GraphComparison {
 public:
  GraphComparison(const artifact::Variant& before, const artifact::Variant& after)
      : before_(before.signature),
        after_(after.signature),
        old_nodes_(graph_nodes(before)),
        new_nodes_(graph_nodes(after)) {}

  Differences run() && {
    const Pairs pairs = align(old_nodes_, new_nodes_);
    size_t x = 0;
    size_t y = 0;
    for (const auto& [old_index, new_index] : pairs) {
      report_gap(x, old_index, y, new_index);
      compare(old_nodes_[old_index], new_nodes_[new_index]);
      successor_[old_index] = new_index;
      has_predecessor_.insert(new_index);
      x = old_index + 1;
      y = new_index + 1;
    }
    report_gap(x, old_nodes_.size(), y, new_nodes_.size());
    return std::move(differences_);
  }

 private:
  void report(const char* kind, const std::string& location, std::string message) {
    add(differences_, {kind, location, std::move(message)});
  }

  void report_gap(size_t x, size_t x_end, size_t y, size_t y_end) {
    const auto removed = std::span(old_nodes_).subspan(x, x_end - x);
    const auto added = std::span(new_nodes_).subspan(y, y_end - y);
    if (removed.empty() && added.empty()) return;
    std::string message = change(operators_in(removed), operators_in(added));
    std::string location = (added.empty() ? removed : added).front().location;
    // A cache has no lines, so this is placed by a neighbour that is still there.
    if (added.empty() && location.empty()) {
      const bool is_first = y == 0;
      const GraphNode& neighbour = new_nodes_[is_first ? 0 : y - 1];
      message += fmt::format(", {} {}", is_first ? "before" : "after", neighbour.op);
      location = neighbour.location;
    }
    report("operator", location, std::move(message));
  }

  void compare(const GraphNode& was, const GraphNode& is) {
    if (was.op != is.op) return report("operator", is.location, change(was.op, is.op));
    if (was.arguments != is.arguments) {
      report("operator", is.location, change(call_beside(was, is), call_beside(is, was)));
    }
    if (was.operands.size() != is.operands.size()) return;
    for (size_t i = 0; i < is.operands.size(); ++i) {
      if (follow(was.operands[i], is.operands[i], is.location)) continue;
      report("operator", is.location,
             fmt::format("{} reads {} in place of {}", is.op, name_of(is.operands[i]),
                         old_name_of(was.operands[i])));
    }
  }

  // Reports a weight or a constant that has changed. Returns false if `is` is another value.
  bool follow(const Source& was, const Source& is, const std::string& location) {
    // A node that was added or removed has been reported, and its readers had to follow.
    if (was.kind == Kind::kNode && !successor_.contains(was.index)) return true;
    if (is.kind == Kind::kNode && !has_predecessor_.contains(is.index)) return true;
    if (was.kind != is.kind) return false;
    switch (is.kind) {
      case Kind::kNode:
        return successor_.at(was.index) == is.index && was.result == is.result;
      case Kind::kInput:
        return old_name_of(was) == name_of(is);
      case Kind::kWeight:
        return follow_weight(was, is, location);
      case Kind::kConstant:
        compare(before_.constants.at(was.index), after_.constants.at(is.index), location);
    }
    return true;
  }

  // Weights correspond by their first use, since a cache has no names for them.
  bool follow_weight(const Source& was, const Source& is, const std::string& location) {
    const auto [known, is_first_use] = weights_.emplace(was.index, is.index);
    const artifact::TensorType& old_type = before_.weights.at(was.index).type;
    const artifact::TensorType& new_type = after_.weights.at(is.index).type;
    if (is_first_use && old_type != new_type) {
      report("weight", location, name_of(is) + ": " + type_change(old_type, new_type));
    }
    return known->second == is.index;
  }

  void compare(const artifact::Constant& was, const artifact::Constant& is,
               const std::string& location) {
    if (was == is) return;
    report("constant", location,
           was.type == is.type ? "other values in a " + describe(is.type, after_)
                               : type_change(was.type, is.type));
  }

  std::string type_change(const artifact::TensorType& was, const artifact::TensorType& is) const {
    return change(describe(was, before_), describe(is, after_));
  }

  std::string name_of(const Source& source) const {
    if (source.kind == Kind::kInput) return after_.inputs.at(source.index).name;
    if (source.kind == Kind::kWeight) return after_.weights.at(source.index).names.at(0);
    if (source.kind == Kind::kConstant) return "a constant";
    return fmt::format("{}{} (node {})",
                       source.result > 0 ? fmt::format("result {} of ", source.result) : "",
                       new_nodes_[source.index].op, source.index);
  }

  std::string old_name_of(Source source) const {
    if (source.kind == Kind::kInput) return before_.inputs.at(source.index).name;
    if (source.kind == Kind::kWeight) {
      if (!weights_.contains(source.index)) return "a weight";
      source.index = weights_.at(source.index);
    }
    if (source.kind == Kind::kNode) source.index = successor_.at(source.index);
    return name_of(source);
  }

  const Signature& before_;
  const Signature& after_;
  const std::vector<GraphNode> old_nodes_;
  const std::vector<GraphNode> new_nodes_;
  // Of the nodes that have been passed.
  std::map<size_t, size_t> successor_;
  std::set<size_t> has_predecessor_;
  std::map<size_t, size_t> weights_;
  Differences differences_;
};

}  // namespace

Differences graph_differences(const artifact::Variant& before, const artifact::Variant& after) {
  return GraphComparison(before, after).run();
}

}  // namespace stoker::cli
