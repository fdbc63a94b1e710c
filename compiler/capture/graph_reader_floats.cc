// Python's arithmetic on floats that are only known at run time.
#include <cmath>
#include <nlohmann/json.hpp>

#include "artifact/error.h"
#include "compiler/capture/graph_reader.h"

namespace stoker::compiler {
namespace {

using artifact::Argument;
using artifact::DType;
using artifact::Expr;
using artifact::Number;
using Json = nlohmann::json;

template <Number (*function)(const Number&)>
Number of_first(const Number& a, const Number&) {
  return function(a);
}

Number same(const Number& a, const Number&) { return a; }

struct FloatOperator {
  std::string op;  // on float64 tensors of rank 0
  std::vector<std::string> arguments;
  Number (*on_sizes)(const Number&, const Number&) = nullptr;
};

const std::map<std::string_view, FloatOperator> kFloatOperators = {
    {"_operator.add", {"aten.add.Tensor", {"self", "other"}, artifact::add}},
    {"_operator.sub", {"aten.sub.Tensor", {"self", "other"}, artifact::subtract}},
    {"_operator.mul", {"aten.mul.Tensor", {"self", "other"}, artifact::multiply}},
    {"_operator.truediv", {"aten.div.Tensor", {"self", "other"}, artifact::divide}},
    {"_operator.pow", {"aten.pow.Tensor_Tensor", {"self", "exponent"}, artifact::power}},
    {"_operator.neg", {"aten.neg.default", {"self"}, of_first<artifact::negate>}},
    {"_operator.pos", {"aten.clone.default", {"self"}, same}},
    {"torch.sym_float", {"aten.clone.default", {"self"}, same}},
    {"torch.sym_max", {"aten.maximum.default", {"self", "other"}}},
    {"torch.sym_min", {"aten.minimum.default", {"self", "other"}}},
    {"torch.sym_sqrt", {"aten.sqrt.default", {"self"}, of_first<artifact::square_root>}},
    {"torch._sym_sqrt", {"aten.sqrt.default", {"self"}, of_first<artifact::square_root>}},
};

const std::map<std::string_view, Number (*)(const Number&)> kRoundings = {
    {"math.ceil", artifact::round_up},
    {"math.floor", artifact::round_down},
    {"math.trunc", artifact::truncate},
    {"torch.sym_int", artifact::truncate},
};

}  // namespace

std::optional<Number> GraphReader::number_of(const Argument& argument) const {
  if (const auto* integer = argument.as<Expr>()) return Number{*integer};
  if (const auto* real = argument.as<double>()) {
    return std::isfinite(*real) ? std::optional(Number::from_float(*real)) : std::nullopt;
  }
  const auto* held = argument.as<artifact::FloatRef>();
  const auto found = held ? floats_.find(held->buffer) : floats_.end();
  return found == floats_.end() ? std::nullopt : std::optional(found->second);
}

void GraphReader::read_float_arithmetic(const Json& node, const std::string& op) {
  const auto found = kFloatOperators.find(op);
  if (found == kFloatOperators.end()) {
    throw Error("this function of a float is not supported. Compute it on a tensor.");
  }
  const FloatOperator& rule = found->second;
  std::vector<artifact::NamedArgument> arguments;
  std::vector<Number> numbers;
  for (const std::string& name : rule.arguments) {
    const Argument operand = read_argument(node.at("inputs").at(arguments.size()).at("arg"));
    if (const std::optional<Number> number = number_of(operand)) numbers.push_back(*number);
    const auto* held = operand.as<artifact::FloatRef>();
    const artifact::BufferId buffer = held ? held->buffer : add_buffer({DType::kFloat64, {}});
    if (!held) {
      append_call("aten.scalar_tensor.default", {{"s", operand}, {"dtype", {DType::kFloat64}}},
                  {artifact::BufferResult{buffer}});
    }
    arguments.push_back({name, {artifact::TensorRef{buffer, {}}}});
  }
  std::vector<artifact::Result> results;
  read_results(node.at("outputs").at(0), results);
  const auto* result = std::get_if<artifact::BufferResult>(&results.at(0));
  if (result && rule.on_sizes && numbers.size() == arguments.size()) {
    try {
      floats_[result->buffer] = rule.on_sizes(numbers.front(), numbers.back());
    } catch (const Error&) {
      floats_.erase(result->buffer);  // too large for a size, though still a float
    }
  }
  append_call(rule.op, std::move(arguments), std::move(results));
}

// Export records sizes through sympy, which regroups floats: n * 0.7 * 10 becomes 7.0 * n. At
// n = 90 Python rounds that down to 629, and the shapes that were recorded do not hold.
void GraphReader::check_rounding(const Json& node, const std::string& op) {
  const auto rounding = kRoundings.find(op);
  if (rounding == kRoundings.end()) return;
  const auto number = number_of(read_argument(node.at("inputs").at(0).at("arg")));
  if (!number) return;
  if (const Argument recorded = read_argument(node.at("outputs").at(0)); recorded.as<Expr>()) {
    append_check(equal(whole(rounding->second(*number)), *recorded.as<Expr>()));
  }
}

}  // namespace stoker::compiler
