#include "cli/page/graph_drawing.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <vector>

#include "cli/graph_nodes.h"

namespace stoker::cli {
namespace {

using cache_server::element;
using cache_server::Html;

constexpr size_t kRowHeight = 20;
constexpr size_t kLaneWidth = 7;
constexpr size_t kMaxLanes = 16;  // Further edges share the outermost.

// What runs a node.
struct Runner {
  std::set<size_t> kernels;  // several if it is recomputed, or if its launch has a choice
  std::string call;          // "library", "fallback" or empty
};

std::vector<Runner> runners_of(const artifact::Variant& variant) {
  using Kind = artifact::Call::Kind;
  std::vector<Runner> runners(variant.origins.size());
  for_each_step(variant.plan, [&](const artifact::Step& step) {
    if (const auto* call = std::get_if<artifact::Call>(&step); call && call->kind != Kind::kCopy) {
      runners[call->node].call = call->kind == Kind::kLibrary ? "library" : "fallback";
    } else if (const auto* launch = std::get_if<artifact::Launch>(&step)) {
      for (const artifact::NodeId node : launch->nodes) {
        for (const auto& choice : launch->choices) runners[node].kernels.insert(choice.kernel);
      }
    }
  });
  return runners;
}

Html edges_of(const std::vector<GraphNode>& nodes) {
  std::vector<std::set<size_t>> readers(nodes.size());
  for (size_t row = 0; row < nodes.size(); ++row) {
    for (const Source& source : nodes[row].operands) {
      if (source.kind == Source::Kind::kNode) readers[source.index].insert(row);
    }
  }
  // The dots are at x = 0, and the lanes to their left.
  const auto y = [](size_t row) { return row * kRowHeight + kRowHeight / 2; };
  std::vector<size_t> busy_until;  // by lane
  Html lines;
  Html dots;
  for (size_t row = 0; row < nodes.size(); ++row) {
    dots += element(fmt::format("circle cy={} r=2.5", y(row)), {});
    std::string path;
    if (readers[row].erase(row + 1) > 0) path = fmt::format("M0 {}v{}", y(row), kRowHeight);
    if (!readers[row].empty()) {
      const size_t first_free =
          std::ranges::find_if(busy_until, [&](size_t end) { return end <= row; }) -
          busy_until.begin();
      const size_t lane = std::min(first_free, kMaxLanes - 1);
      if (lane == busy_until.size()) busy_until.push_back(0);
      const size_t last = *readers[row].rbegin();
      busy_until[lane] = std::max(busy_until[lane], last);
      const size_t x = (lane + 1) * kLaneWidth;
      path += fmt::format("M0 {0}q-{1} 0 -{1} 8V{2}", y(row), x, y(last) - 8);
      for (const size_t reader : readers[row]) {
        path += fmt::format("M-{0} {1}q0 8 {0} 8", x, y(reader) - 8);
      }
    }
    if (!path.empty()) lines += element(fmt::format("path d='{}'", path), {});
  }
  const size_t left = (busy_until.size() + 1) * kLaneWidth;
  return element(fmt::format("svg width={0} height={1} viewBox='-{2} 0 {0} {1}'", left + kLaneWidth,
                             nodes.size() * kRowHeight, left),
                 {lines, dots});
}

std::string parameters_read_by(const GraphNode& node, const artifact::Signature& signature) {
  std::vector<std::string> names;
  for (const auto& [kind, index, result] : node.operands) {
    if (kind == Source::Kind::kInput) names.push_back(signature.inputs[index].name);
    if (kind == Source::Kind::kWeight) names.push_back(signature.weights[index].names.front());
  }
  return fmt::to_string(fmt::join(names, ", "));
}

// Text that does not fit is cut, so each cell has all of it as a tip.
Html cell(std::string_view classes, const std::string& text, const std::string& tip) {
  return element(fmt::format("span class='{}' title='{}'", classes, Html(tip).markup()),
                 {element("bdi", {text})});
}

Html row_of(size_t number, const GraphNode& node, const Runner& runner,
            const artifact::Signature& signature) {
  std::string classes = runner.call;
  std::string colour;
  Html run_by(runner.call.empty() ? "" : runner.call + " ");
  if (runner.call.empty() && !runner.kernels.empty()) {
    classes = "fused";
    colour = colour_of(*runner.kernels.begin());
  }
  for (const size_t kernel : runner.kernels) {
    classes += fmt::format(" k{}", kernel);
    run_by += element(fmt::format("a href=#k{}", kernel), {fmt::format("k{}", kernel)});
  }
  const std::string call = fmt::format("{}({})", node.op, fmt::join(node.arguments, ", "));
  const std::string parameters = parameters_read_by(node, signature);
  return element(fmt::format("div class='row {}' {}", classes, colour),
                 {element("span class=faint", {std::to_string(number)}), cell("", node.op, call),
                  cell("faint", node.results, node.results), cell("end", parameters, parameters),
                  cell("faint end", node.location, node.location), element("span", {run_by})});
}

}  // namespace

// Steps of the golden angle keep neighbours apart.
std::string colour_of(size_t kernel) {
  return fmt::format("style='--hue:{}'", (250 + kernel * 137) % 360);
}

Html graph_drawing(const artifact::Variant& variant) {
  const std::vector<GraphNode> nodes = graph_nodes(variant);
  const std::vector<Runner> runners = runners_of(variant);
  Html rows;
  for (size_t number = 0; number < nodes.size(); ++number) {
    const GraphNode& node = nodes[number];
    rows += row_of(number, node, node.id ? runners[*node.id] : Runner(), variant.signature);
  }
  return element("div class=graph", {edges_of(nodes), element("div class=rows", {rows})});
}

}  // namespace stoker::cli
