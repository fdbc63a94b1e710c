#include "artifact/program.h"

#include "artifact/overloaded.h"

namespace stoker::artifact {
namespace {

template <class ProgramType, class Visitor>
void visit_steps(ProgramType& program, const Visitor& visit) {
  for (auto& step : program.steps) {
    visit(step);
    if (auto* branch = std::get_if<Branch>(&step)) {
      for (auto& arm : branch->arms) visit_steps(arm, visit);
    }
  }
}

void for_each_expr(Shape& shape, const std::function<void(Expr&)>& visit) {
  for (Expr& size : shape) visit(size);
}

void for_each_expr(TensorRef& tensor, const std::function<void(Expr&)>& visit) {
  if (!tensor.view) return;
  for_each_expr(tensor.view->shape, visit);
  for_each_expr(tensor.view->strides, visit);
  visit(tensor.view->offset);
}

}  // namespace

void for_each_buffer(const Argument& argument, const std::function<void(BufferId)>& visit) {
  if (const auto* tensor = argument.as<TensorRef>()) visit(tensor->buffer);
  if (const auto* number = argument.as<FloatRef>()) visit(number->buffer);
  if (const auto* list = argument.as<Argument::List>()) {
    for (const Argument& item : *list) for_each_buffer(item, visit);
  }
}

void for_each_buffer(const Step& step, const std::function<void(BufferId)>& visit) {
  const auto visit_results = [&](const std::vector<Result>& results) {
    for (const Result& result : results) {
      if (const auto* stored = std::get_if<BufferResult>(&result)) visit(stored->buffer);
    }
  };
  std::visit(Overloaded{
                 [&](const Call& call) {
                   for (const auto& named : call.arguments) for_each_buffer(named.value, visit);
                   visit_results(call.results);
                 },
                 [&](const Launch& launch) {
                   for (const KernelChoice& choice : launch.choices) {
                     for (const KernelArgument& argument : choice.arguments) {
                       const auto* pointer = std::get_if<PointerArgument>(&argument);
                       if (pointer) visit(pointer->buffer);
                     }
                   }
                 },
                 [](const Check&) {},
                 [&](const Branch& branch) {
                   for_each_buffer(branch.predicate, visit);
                   for (const TensorRef& operand : branch.operands) visit(operand.buffer);
                   visit_results(branch.results);
                 },
             },
             step);
}

void for_each_step(const Program& program, const std::function<void(const Step&)>& visit) {
  visit_steps(program, visit);
}

void for_each_step(Program& program, const std::function<void(Step&)>& visit) {
  visit_steps(program, visit);
}

void for_each_expr(Argument& argument, const std::function<void(Expr&)>& visit) {
  std::visit(Overloaded{
                 [&](Expr& integer) { visit(integer); },
                 [&](Condition& condition) { visit(condition.value); },
                 [&](TensorRef& tensor) { for_each_expr(tensor, visit); },
                 [&](Argument::List& list) {
                   for (Argument& item : list) for_each_expr(item, visit);
                 },
                 [](auto&) {},
             },
             argument.value);
}

void for_each_expr(Program& program, const std::function<void(Expr&)>& visit) {
  for (Buffer& buffer : program.buffers) {
    for_each_expr(buffer.type.shape, visit);
    for_each_expr(buffer.strides, visit);
  }
  const Overloaded visit_step{
      [&](Call& call) {
        for (NamedArgument& named : call.arguments) for_each_expr(named.value, visit);
      },
      [&](Launch& launch) {
        for (KernelChoice& choice : launch.choices) {
          visit(choice.guard);
          visit(choice.blocks);
          for (KernelArgument& argument : choice.arguments) {
            if (auto* integer = std::get_if<IntegerArgument>(&argument)) visit(integer->value);
          }
        }
      },
      [&](Check& check) { visit(check.condition); },
      [&](Branch& branch) {
        for_each_expr(branch.predicate, visit);
        for (TensorRef& operand : branch.operands) for_each_expr(operand, visit);
        for (Program& arm : branch.arms) for_each_expr(arm, visit);
      },
  };
  for (Step& step : program.steps) std::visit(visit_step, step);
  for (Argument& output : program.outputs) for_each_expr(output, visit);
}

}  // namespace stoker::artifact
