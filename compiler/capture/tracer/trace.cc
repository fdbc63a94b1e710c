#include "compiler/capture/tracer/trace.h"

#include <utility>

#include "artifact/error.h"
#include "artifact/program_codec.h"
#include "artifact/validate.h"

namespace stoker::compiler {

using artifact::Expr;

std::string outline_of(artifact::Program graph) {
  for_each_expr(graph, [](Expr& number) { number = 0; });
  return encode_program(graph);
}

Sample sample_of(artifact::Program graph, Point point) {
  Sample sample{std::move(point), {}};
  for_each_expr(graph,
                [&](Expr& number) { sample.numbers.push_back(number.evaluate(sample.point)); });
  return sample;
}

bool explains(const artifact::Program& graph, const Sample& sample) {
  try {
    return sample_of(graph, sample.point) == sample;
  } catch (const Error&) {
    return false;
  }
}

artifact::Variant make_variant(artifact::Program graph, artifact::Signature signature) {
  artifact::Variant variant{.signature = std::move(signature), .graph = std::move(graph)};
  for (artifact::Buffer& buffer : variant.graph.buffers) {
    buffer.strides = contiguous_strides(buffer.type.shape);
  }
  for (size_t i = 0; i < variant.signature.inputs.size(); ++i) {
    variant.signature.inputs[i].expected = variant.graph.buffers[i].type;
  }
  for (artifact::Step& step : std::exchange(variant.graph.steps, {})) {
    auto& call = std::get<artifact::Call>(step);
    variant.origins.push_back({call.op, ""});
    std::optional<artifact::Check> check;
    if (call.op == kEqual) {
      const auto answer = static_cast<artifact::SymbolId>(variant.signature.symbols.size());
      variant.signature.symbols.push_back({"has_no_nan", 0, 1});
      call.results = {artifact::SymbolResult{answer}};
      check = {equal(Expr::symbol(answer), 1), call.node};
    }
    variant.graph.steps.push_back(std::move(step));
    if (check) variant.graph.steps.emplace_back(*check);
  }
  validate_graph(variant);
  return variant;
}

}  // namespace stoker::compiler
