#include "artifact/validate.h"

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

class Validator {
 public:
  Validator(const Variant& variant, size_t kernel_count)
      : variant_(variant), kernel_count_(kernel_count) {}

  void check_whole(const Program& program) const {
    const std::vector<TensorType> parameters = parameter_types();
    check(program, parameters.size());
    for (size_t i = 0; i < parameters.size(); ++i) {
      require(program.buffers[i].type == parameters[i], "a parameter has the wrong type");
    }
    Program copy = program;
    for_each_expr(copy, [this](const Expr& expr) { check(expr); });
  }

 private:
  std::vector<TensorType> parameter_types() const {
    const Signature& signature = variant_.signature;
    std::vector<TensorType> types;
    for (Input input : signature.inputs) {
      if (auto* type = std::get_if<TensorType>(&input.expected)) {
        types.push_back(*type);
      } else {
        for_each_expr(std::get<Argument>(input.expected), [this](const Expr& e) { check(e); });
      }
    }
    for (const Weight& weight : signature.weights) {
      require(!weight.names.empty(), "a weight has no name");
      require(product(weight.type.shape).as_constant() >= 0, "a weight has no fixed size");
      types.push_back(weight.type);
    }
    for (const Constant& constant : signature.constants) {
      require(product(constant.type.shape) * size_of(constant.type.dtype) ==
                  static_cast<int64_t>(constant.bytes.size()),
              "a constant has the wrong size");
      types.push_back(constant.type);
    }
    for (const Expr& guard : signature.guards) check(guard);
    return types;
  }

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
      if (const auto* bound = std::get_if<SymbolResult>(&result))
        check(Expr::symbol(bound->symbol));
    }
  }

  void check(const Launch& launch) const {
    require(!launch.choices.empty() && launch.choices.back().guard == 1,
            "a launch has no general kernel");
    for (const NodeId node : launch.nodes) check_node(node);
    for (const KernelChoice& choice : launch.choices) {
      require_below(choice.kernel, kernel_count_, "a kernel does not exist");
      for (const KernelArgument& argument : choice.arguments) {
        const auto* integer = std::get_if<IntegerArgument>(&argument);
        require(!integer || integer->size == 4 || integer->size == 8, "an integer has an odd size");
      }
    }
  }

  void check(const Program& program, size_t parameter_count) const {
    require(std::cmp_equal(program.parameter_count, parameter_count) &&
                parameter_count <= program.buffers.size(),
            "a program has the wrong number of parameters");
    for (const Buffer& buffer : program.buffers) {
      require(buffer.strides.size() == buffer.type.shape.size(), "a buffer has the wrong strides");
    }
    const auto check_buffer = [&](BufferId id) {
      require_below(id, program.buffers.size(), "a buffer does not exist");
    };
    const Overloaded check_step{
        [&](const Call& call) {
          check_node(call.node);
          check(call.results);
        },
        [&](const Launch& launch) { check(launch); },
        [&](const Check& test) { check_node(test.node); },
        [&](const Branch& branch) {
          check_node(branch.node);
          check(branch.results);
          require(branch.arms.size() == 2, "a branch does not have two arms");
          for (const Program& arm : branch.arms) {
            check(arm, branch.operands.size());
            require(arm.outputs.size() == branch.results.size(), "an arm has the wrong outputs");
          }
        },
    };
    for (const Step& step : program.steps) {
      for_each_buffer(step, check_buffer);
      std::visit(check_step, step);
    }
    for (const Argument& output : program.outputs) for_each_buffer(output, check_buffer);
  }

  const Variant& variant_;
  size_t kernel_count_;
};

}  // namespace

void validate_graph(const Variant& variant) { Validator(variant, 0).check_whole(variant.graph); }

void validate(const Variant& variant, size_t kernel_count) {
  validate_graph(variant);
  Validator(variant, kernel_count).check_whole(variant.plan);
}

}  // namespace stoker::artifact
