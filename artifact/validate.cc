#include "artifact/validate.h"

#include <algorithm>
#include <set>
#include <utility>

#include "artifact/error.h"
#include "artifact/overloaded.h"

namespace stoker::artifact {
namespace {

void require(bool holds, const char* problem) {
  if (!holds) throw Error(problem);
}

void require_below(int64_t index, size_t count, const char* problem) {
  require(index >= 0 && std::cmp_less(index, count), problem);
}

bool has_fixed_size(const TensorType& type) {
  return std::ranges::all_of(type.shape, [](const Expr& size) { return size.as_constant() >= 0; });
}

bool is_scalar(const Argument& value) {
  const auto* flag = value.as<Condition>();
  return value.is_none() || value.as<Expr>() || value.as<double>() || value.as<std::string>() ||
         (flag && flag->value.as_constant());
}

void check_views(const TensorRef& tensor) {
  require(!tensor.view || tensor.view->shape.size() == tensor.view->strides.size(),
          "a view has the wrong strides");
}

void check_views(const Argument& argument) {
  if (const auto* tensor = argument.as<TensorRef>()) check_views(*tensor);
  if (const auto* list = argument.as<Argument::List>()) {
    for (const Argument& item : *list) check_views(item);
  }
}

// A guard on a symbol that no input fixes would be tested against a value of nobody's.
void check_guards(const Signature& signature) {
  std::vector<Expr> sizes;
  for (const Input& input : signature.inputs) {
    if (const auto* type = std::get_if<TensorType>(&input.expected)) {
      sizes.insert(sizes.end(), type->shape.begin(), type->shape.end());
      continue;
    }
    const auto& scalar = std::get<Argument>(input.expected);
    require(is_scalar(scalar), "an input is neither a tensor nor a scalar");
    if (const auto* integer = scalar.as<Expr>()) sizes.push_back(*integer);
  }
  std::set<SymbolId> fixed;
  std::set<SymbolId> used;
  for (const Expr& size : sizes) {
    if (const std::optional<SymbolId> id = symbol_fixed_by(size)) fixed.insert(*id);
    size.collect_symbols(used);
  }
  for (const Expr& guard : signature.guards) guard.collect_symbols(used);
  require(used == fixed, "a guard depends on a size that no input fixes");
  for (const SymbolId id : used)
    require_below(id, signature.symbols.size(), "a symbol does not exist");
  for (const Symbol& symbol : signature.symbols) {
    require(symbol.min <= symbol.max, "a symbol's range is empty");
  }
}

std::vector<TensorType> parameter_types(const Signature& signature) {
  std::vector<TensorType> types;
  for (const Input& input : signature.inputs) {
    if (const auto* type = std::get_if<TensorType>(&input.expected)) types.push_back(*type);
  }
  for (const Weight& weight : signature.weights) {
    require(!weight.names.empty(), "a weight has no name");
    require(has_fixed_size(weight.type), "a weight has no fixed size");
    types.push_back(weight.type);
  }
  for (const Constant& constant : signature.constants) {
    require(has_fixed_size(constant.type) &&
                product(constant.type.shape) * size_of(constant.type.dtype) ==
                    static_cast<int64_t>(constant.bytes.size()),
            "a constant has the wrong size");
    types.push_back(constant.type);
  }
  return types;
}

class Validator {
 public:
  Validator(const Variant& variant, size_t kernel_count)
      : variant_(variant), kernel_count_(kernel_count) {}

  void check_whole(const Program& program) const {
    const std::vector<TensorType> parameters = parameter_types(variant_.signature);
    check(program, parameters.size());
    for (size_t i = 0; i < parameters.size(); ++i) {
      require(program.buffers[i].type == parameters[i], "a parameter has the wrong type");
    }
    Program copy = program;
    for_each_expr(copy, [this](const Expr& expr) { check(expr); });
  }

 private:
  void check(const Expr& expr) const {
    expr.any_symbol([this](SymbolId id) {
      require_below(id, variant_.signature.symbols.size(), "a symbol does not exist");
      return false;
    });
  }

  void check_node(NodeId node) const {
    require_below(node, variant_.origins.size(), "a node does not exist");
  }

  void check(const std::vector<Result>& results) const {
    for (const Result& result : results) {
      if (const auto* bound = std::get_if<SymbolResult>(&result)) {
        check(Expr::symbol(bound->symbol));
      }
    }
  }

  void check(const Launch& launch) const {
    require(!launch.choices.empty() && launch.choices.back().guard == 1,
            "a launch has no general kernel");
    for (const NodeId node : launch.nodes) check_node(node);
    for (const Witness& witness : launch.witnesses) check_views(witness.place);
    for (const KernelChoice& choice : launch.choices) {
      require_below(choice.kernel, kernel_count_, "a kernel does not exist");
      require(choice.threads > 0, "a launch has no threads");
      for (const KernelArgument& argument : choice.arguments) {
        const auto* integer = std::get_if<IntegerArgument>(&argument);
        require(!integer || integer->size == 4 || integer->size == 8, "an integer has an odd size");
      }
    }
  }

  void check(const Branch& branch, const Program& caller) const {
    check_node(branch.node);
    check(branch.results);
    check_views(branch.predicate);
    require(branch.predicate.as<Condition>() || branch.predicate.as<TensorRef>(),
            "a branch has no condition");
    require(branch.arms.size() == 2, "a branch does not have two arms");
    for (const Program& arm : branch.arms) {
      check(arm, branch.operands.size());
      require(arm.outputs.size() == branch.results.size(), "an arm has the wrong outputs");
      for (size_t i = 0; i < branch.operands.size(); ++i) {
        const TensorRef& operand = branch.operands[i];
        check_views(operand);
        const TensorType& given = caller.buffers[operand.buffer].type;
        const Shape& shape = operand.view ? operand.view->shape : given.shape;
        const TensorType& taken = arm.buffers[i].type;
        require(given.dtype == taken.dtype && shape.size() == taken.shape.size(),
                "an arm has the wrong parameters");
      }
    }
  }

  void check(const Program& program, size_t parameter_count) const {
    require(
        program.setup_steps >= 0 && std::cmp_less_equal(program.setup_steps, program.steps.size()),
        "a setup step does not exist");
    require(std::cmp_equal(program.parameter_count, parameter_count) &&
                parameter_count <= program.buffers.size(),
            "a program has the wrong number of parameters");
    for (const Buffer& buffer : program.buffers) {
      require(buffer.strides.size() == buffer.type.shape.size(), "a buffer has the wrong strides");
      for (const Expr& size : buffer.type.shape) {
        require(size.as_constant().value_or(0) >= 0, "a buffer has a negative size");
      }
    }
    const auto check_buffer = [&](BufferId id) {
      require_below(id, program.buffers.size(), "a buffer does not exist");
    };
    const Overloaded check_step{
        [&](const Call& call) {
          check_node(call.node);
          check(call.results);
          for (const NamedArgument& named : call.arguments) check_views(named.value);
        },
        [&](const Launch& launch) { check(launch); },
        [&](const Check& test) { check_node(test.node); },
        [&](const Branch& branch) { check(branch, program); },
    };
    for (const Step& step : program.steps) {
      for_each_buffer(step, check_buffer);
      std::visit(check_step, step);
    }
    for (const Argument& output : program.outputs) {
      for_each_buffer(output, check_buffer);
      check_views(output);
    }
  }

  const Variant& variant_;
  size_t kernel_count_;
};

}  // namespace

std::optional<SymbolId> symbol_fixed_by(const Expr& size) {
  const auto terms = size.terms();
  if (terms.size() != (size.constant_term() != 0 ? 2U : 1U)) return std::nullopt;
  const std::vector<Expr::Atom>& factors = terms.front().factors;
  if (factors.size() != 1 || factors.front().op != Expr::Op::kSymbol) return std::nullopt;
  return factors.front().symbol;
}

void validate_graph(const Variant& variant) {
  check_guards(variant.signature);
  Validator(variant, 0).check_whole(variant.graph);
}

void validate(const Variant& variant, size_t kernel_count) {
  validate_graph(variant);
  Validator(variant, kernel_count).check_whole(variant.plan);
  require(variant.plan.outputs.size() == variant.graph.outputs.size(),
          "a plan has the wrong outputs");
}

}  // namespace stoker::artifact
