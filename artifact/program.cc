#include "artifact/program.h"

#include "artifact/overloaded.h"

namespace stoker::artifact {
namespace {

// These templates serve both the const and the mutable traversals.
template <class ArgumentType, class Visitor>
void visit_argument_buffers(ArgumentType& argument, const Visitor& visit) {
  if (auto* tensor = std::get_if<TensorRef>(&argument.value)) visit(tensor->buffer);
  if (auto* number = std::get_if<FloatRef>(&argument.value)) visit(number->buffer);
  if (auto* list = std::get_if<Argument::List>(&argument.value)) {
    for (auto& item : *list) visit_argument_buffers(item, visit);
  }
}

template <class StepType, class Visitor>
void visit_step_buffers(StepType& step, const Visitor& visit) {
  const auto visit_results = [&](auto& results) {
    for (auto& result : results) {
      if (auto* stored = std::get_if<BufferResult>(&result)) visit(stored->buffer);
    }
  };
  if (auto* call = std::get_if<Call>(&step)) {
    for (auto& named : call->arguments) visit_argument_buffers(named.value, visit);
    visit_results(call->results);
  } else if (auto* launch = std::get_if<Launch>(&step)) {
    for (auto& choice : launch->choices) {
      for (auto& argument : choice.arguments) {
        if (auto* pointer = std::get_if<PointerArgument>(&argument)) visit(pointer->buffer);
      }
    }
    for (auto& witness : launch->witnesses) visit(witness.place.buffer);
  } else if (auto* branch = std::get_if<Branch>(&step)) {
    visit_argument_buffers(branch->predicate, visit);
    for (auto& operand : branch->operands) visit(operand.buffer);
    visit_results(branch->results);
  }
}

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
  visit_argument_buffers(argument, visit);
}

void for_each_buffer(const Step& step, const std::function<void(BufferId)>& visit) {
  visit_step_buffers(step, visit);
}

void rename_buffers(Argument& argument, const std::function<BufferId(BufferId)>& rename) {
  visit_argument_buffers(argument, [&](BufferId& id) { id = rename(id); });
}

void rename_buffers(Step& step, const std::function<BufferId(BufferId)>& rename) {
  visit_step_buffers(step, [&](BufferId& id) { id = rename(id); });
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
        visit(launch.bytes_moved);
        visit(launch.least_bytes);
        for (Witness& witness : launch.witnesses) for_each_expr(witness.place, visit);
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
