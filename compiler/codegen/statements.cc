#include "compiler/codegen/statements.h"

#include <fmt/args.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "artifact/overloaded.h"
#include "compiler/codegen/vectorize.h"

namespace stoker::compiler {

using Section = Placement::Section;
using Use = KernelParameters::Access;

StatementWriter::StatementWriter(const ScheduledNest& scheduled, const Placement& placement,
                                 KernelParameters& parameters, CodeWriter& code)
    : nest_(scheduled.nest),
      schedule_(scheduled.schedule),
      placement_(placement),
      parameters_(parameters),
      code_(code),
      index_(scheduled.ranges, parameters, [this](SymbolId id) { return variable(id); }) {}

// Names.

std::string StatementWriter::variable(SymbolId id) const {
  constexpr const char* kNames[] = {"row",   "column", "lane", "plane",
                                    "block", "thread", "k",    "chunk"};
  return id >= kFirstLookup ? name(id - kFirstLookup) : kNames[id - kFirstVariable];
}

std::string_view StatementWriter::type(int number) const {
  const Instruction& instruction = nest_.body[number];
  return instruction.as<loop::CheckedIndex>() ? index_.type() : cuda_type(instruction.dtype);
}

std::string StatementWriter::vector_type(int number) const {
  return fmt::format("{}<{}, {}>", vector_load(number) ? "Packed" : "Vector", type(number),
                     schedule_.width);
}

std::string StatementWriter::whole_name(int number) const {
  return fmt::format("v{}{}", number, is_held(number) ? "[k]" : "");
}

std::string StatementWriter::name(int number) const {
  const Instruction& instruction = nest_.body[number];
  if (const auto* literal = instruction.as<primitive::Literal>()) {
    return cuda_literal(*literal, instruction.dtype);
  }
  return whole_name(number) + (is_vector(number) ? "[lane]" : "");
}

std::string StatementWriter::accumulator(int number) const {
  return fmt::format("part{}{}", number, placement_.varies_by_lane(number) ? "[lane]" : "");
}

std::string StatementWriter::lanes_of(const Store& store) const {
  return fmt::format("result{}", &store - nest_.stores.data());
}

std::string StatementWriter::memory(ValueId buffer, DType dtype, Use access) {
  if (is_tile(buffer)) return fmt::format("tile{}", tile_number(buffer));
  return parameters_.pointer(buffer, dtype, access);
}

// Forms.

// Where the first lane of an access lies, if one instruction can move all the lanes.
std::optional<Expr> StatementWriter::as_vector(const Expr& offset, const Expr& mask) const {
  std::optional<Expr> first = vector_offset(offset, schedule_.width);
  if (!first || placement_.varies_by_lane(*first) || placement_.varies_by_lane(mask)) return {};
  return first;
}

std::optional<Expr> StatementWriter::vector_load(int number) const {
  const auto* load = nest_.body[number].as<loop::Load>();
  return load ? as_vector(load->offset, load->mask) : std::nullopt;
}

bool StatementWriter::is_held(int number) const {
  return placement_.varies_by_step(number) && placement_.outlives_section(number);
}

bool StatementWriter::is_vector(int number) const {
  return vector_load(number) ||
         (placement_.varies_by_lane(number) && placement_.outlives_section(number));
}

bool StatementWriter::settles(int number) const {
  const Instruction& instruction = nest_.body[number];
  const auto* reduce = instruction.as<primitive::Reduce>();
  return schedule_.streams && is_float(instruction.dtype) &&
         (!reduce || reduce->reduction == Reduction::kSum);
}

// Expressions.

std::string StatementWriter::condition(const Expr& mask) {
  return mask == 1 ? "true" : index_.print(mask);
}

std::string StatementWriter::load(int number, const loop::Load& op) {
  const std::string source = memory(op.source, nest_.body[number].dtype, Use::kRead);
  const std::optional<Expr> first = vector_load(number);
  std::string value = fmt::format("{}[{}]", source, index_.print(first.value_or(op.offset)));
  if (first) value = fmt::format("load<{}>(&{})", schedule_.width, value);
  if (op.mask == 1) return value;
  return fmt::format("{} ? {} : zero<{}>()", condition(op.mask), value,
                     first ? vector_type(number) : std::string(type(number)));
}

std::string StatementWriter::combine(int number) {
  const std::vector<int>& operands = nest_.body[number].operands;
  std::string part = accumulator(number);
  if (settles(number))
    part += fmt::format(".total({})", operands.size() > 1 ? name(operands[1]) : "");
  return fmt::format("across_team<{}, {}>({})", schedule_.team, schedule_.spacing, part);
}

std::string StatementWriter::formula(int number) {
  const Instruction& instruction = nest_.body[number];
  const auto operand = [&](int n) { return name(instruction.operands[n]); };
  const Overloaded spell{
      [&](const primitive::Literal&) { return name(number); },
      [&](const primitive::IndexValue& op) { return index_.print(op.value); },
      [&](const primitive::Choose& op) {
        return fmt::format("{} ? {} : {}", condition(op.condition), operand(0), operand(1));
      },
      [&](const primitive::Pointwise& op) {
        fmt::dynamic_format_arg_store<fmt::format_context> arguments;
        for (const int used : instruction.operands) arguments.push_back(name(used));
        arguments.push_back(type(number));
        const bool on_floats = is_float(nest_.body[instruction.operands.back()].dtype);
        return fmt::vformat(on_floats ? op.op.for_floats : op.op.for_integers, arguments);
      },
      [&](const primitive::Reduce&) { return combine(number); },
      [&](const loop::CenteredSum&) { return combine(number); },
      [&](const loop::Load& op) { return load(number, op); },
      [&](const loop::CheckedIndex& op) {
        const std::string bound = index_.print(op.lookup.bound);
        return fmt::format("checked_index<{}>({}, {}, {}, {})", op.lookup.wraps, operand(0), bound,
                           condition(op.mask), parameters_.fault());
      },
      [&](const loop::CheckedDivisor& op) {
        return fmt::format("checked_divisor({}, {}, {})", operand(0), condition(op.mask),
                           parameters_.fault());
      },
  };
  return std::visit(spell, instruction.op);
}

// Statements.

void StatementWriter::declare_accumulators(const Section& pass) {
  constexpr const char* kPlain[] = {"Sum<{}>", "Product<{}>", "Minimum<{}>", "Maximum<{}>"};
  constexpr const char* kCentered[] = {"SumOfPowers<{}, 1>", "SumOfPowers<{}, 2>",
                                       "SumOfExponentials<{}>"};
  for (const int number : pass.reductions) {
    const Instruction& instruction = nest_.body[number];
    const char* kind = "CompensatedSum<{}>";
    if (const auto* centered = instruction.as<loop::CenteredSum>()) {
      kind = kCentered[static_cast<int>(centered->terms)];
    } else if (!settles(number)) {
      kind = kPlain[static_cast<int>(instruction.as<primitive::Reduce>()->reduction)];
    }
    code_.line("{} part{}{};", fmt::format(fmt::runtime(kind), type(number)), number,
               placement_.varies_by_lane(number) ? fmt::format("[{}]", schedule_.width) : "");
  }
}

void StatementWriter::settle_accumulators(const Section& pass) {
  const auto settling = [this](int number) { return settles(number); };
  if (std::ranges::none_of(pass.reductions, settling)) return;
  const bool loops = placement_.varies_by_lane(pass.reductions.front()) && open_lanes();
  for (const int number : pass.reductions) {
    if (settles(number)) code_.line("{}.settle();", accumulator(number));
  }
  if (loops) code_.close();
}

void StatementWriter::declare_held(const Section& section) {
  for (const int number : section.instructions) {
    if (!is_held(number)) continue;
    code_.line("{} v{}[{}];", is_vector(number) ? vector_type(number) : std::string(type(number)),
               number, schedule_.steps);
  }
}

bool StatementWriter::open_lanes() {
  if (schedule_.width == 1) return false;
  code_.line("#pragma unroll");
  code_.open("for ({} lane = 0; lane < {}; ++lane)", index_.type(), schedule_.width);
  return true;
}

void StatementWriter::write_assignment(int number) {
  const std::string value = formula(number);
  if (vector_load(number)) {
    code_.line("{}{} = {};", is_held(number) ? "" : "const auto ", whole_name(number), value);
  } else if (is_held(number) || is_vector(number)) {
    code_.line("{} = {};", name(number), value);
  } else {
    code_.line("const {} {} = {};", type(number), name(number), value);
  }
}

void StatementWriter::write_store(const Store& store, std::vector<std::string> conditions) {
  if (store.mask != 1) conditions.push_back(condition(store.mask));
  const std::string test =
      conditions.empty() ? "" : fmt::format("if ({}) ", fmt::join(conditions, " && "));
  const std::string target = memory(store.target, nest_.body[store.value].dtype,
                                    store.in_place ? Use::kUpdate : Use::kFill);
  if (const std::optional<Expr> first = as_vector(store.offset, store.mask)) {
    code_.line("{}store(&{}[{}], {});", test, target, index_.print(*first), lanes_of(store));
  } else {
    code_.line("{}{}[{}] = {};", test, target, index_.print(store.offset), name(store.value));
  }
}

// What all lanes share comes first, then one loop over the lanes, then the vector stores.
void StatementWriter::write(const Section& section, const std::vector<std::string>& conditions) {
  std::vector<int> per_lane;
  for (const int number : section.instructions) {
    if (vector_load(number) || !placement_.varies_by_lane(number)) {
      write_assignment(number);
      continue;
    }
    per_lane.push_back(number);
    if (is_vector(number) && !is_held(number)) code_.line("{} v{};", vector_type(number), number);
  }
  std::vector<const Store*> lane_stores;
  std::vector<const Store*> last_stores;
  for (const Store* store : section.stores) {
    const bool as_one = as_vector(store->offset, store->mask).has_value();
    if (as_one) {
      code_.line("Vector<{}, {}> {};", type(store->value), schedule_.width, lanes_of(*store));
    }
    if (as_one || placement_.varies_by_lane(store->offset)) lane_stores.push_back(store);
    if (as_one || !placement_.varies_by_lane(store->offset)) last_stores.push_back(store);
  }

  const bool loops =
      !(per_lane.empty() && lane_stores.empty() && section.reductions.empty()) && open_lanes();
  for (const int number : per_lane) write_assignment(number);
  for (const int number : section.reductions) {
    code_.line("{}.add({});", accumulator(number), name(nest_.body[number].operands[0]));
  }
  for (const Store* store : lane_stores) {
    if (as_vector(store->offset, store->mask)) {
      code_.line("{}[lane] = {};", lanes_of(*store), name(store->value));
    } else {
      write_store(*store, conditions);
    }
  }
  if (loops) code_.close();
  for (const Store* store : last_stores) write_store(*store, conditions);
}

}  // namespace stoker::compiler
