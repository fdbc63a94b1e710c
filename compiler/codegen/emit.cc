#include "compiler/codegen/emit.h"

#include <fmt/args.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "artifact/digest.h"
#include "artifact/overloaded.h"
#include "compiler/codegen/code_writer.h"
#include "compiler/codegen/device_code.h"
#include "compiler/codegen/placement.h"
#include "compiler/codegen/spelling.h"

namespace stoker::compiler {
namespace {

using Access = artifact::PointerArgument::Access;
using Section = Placement::Section;

class Emitter {
 public:
  Emitter(const ScheduledNest& scheduled, bool wide_indices)
      : nest_(scheduled.nest),
        schedule_(scheduled.schedule),
        placement_(scheduled),
        index_(scheduled.ranges, wide_indices, [this](SymbolId id) { return variable(id); }),
        wide_indices_(wide_indices) {}

  EmittedKernel run() && {
    write_thread_position();
    for (const auto& [row, pass] : placement_.rounds()) {
      write_section(row);
      if (!pass.empty()) write_pass(pass);
    }
    return assemble();
  }

 private:
  struct Pointer {
    artifact::PointerArgument argument;
    DType dtype;
    std::string name;
  };

  // Names.

  std::string variable(SymbolId id) const {
    if (id >= kFirstLookup) return name(id - kFirstLookup);
    return id == kRow ? "row" : id == kColumn ? "column" : "lane";
  }

  std::string pointer(ValueId buffer, DType dtype, Access access) {
    const artifact::PointerArgument argument{buffer, access};
    const auto found = std::ranges::find(pointers_, argument, &Pointer::argument);
    if (found != pointers_.end()) return found->name;
    const std::string_view prefix = access == Access::kRead ? "in" : "out";
    const auto number =
        std::ranges::count_if(pointers_, [&](auto& p) { return p.name.starts_with(prefix); });
    return pointers_.emplace_back(argument, dtype, fmt::format("{}{}", prefix, number)).name;
  }

  std::string_view type(int number) const {
    const Instruction& instruction = nest_.body[number];
    return instruction.as<loop::CheckedIndex>() ? index_.type() : cuda_type(instruction.dtype);
  }

  std::string vector_type(int number) const {
    return fmt::format("Vector<{}, {}>", type(number), schedule_.width);
  }

  // Where the first lane of an access lies, if one instruction can move all the lanes.
  std::optional<Expr> as_vector(const Expr& offset, const Expr& mask) const {
    std::optional<Expr> first = vector_offset(offset, schedule_.width);
    if (!first || placement_.varies_by_lane(*first) || placement_.varies_by_lane(mask))
      return std::nullopt;
    return first;
  }

  std::optional<Expr> vector_load(int number) const {
    const auto* load = nest_.body[number].as<loop::Load>();
    return load ? as_vector(load->offset, load->mask) : std::nullopt;
  }

  bool is_held(int number) const {
    return placement_.varies_by_column(number) && placement_.outlives_section(number);
  }

  bool is_vector(int number) const {
    return vector_load(number) ||
           (placement_.varies_by_lane(number) && placement_.outlives_section(number));
  }

  std::string whole_name(int number) const {
    return fmt::format("v{}{}", number, is_held(number) ? "[k]" : "");
  }

  std::string name(int number) const {
    const Instruction& instruction = nest_.body[number];
    if (const auto* literal = instruction.as<primitive::Literal>())
      return cuda_literal(*literal, instruction.dtype);
    return whole_name(number) + (is_vector(number) ? "[lane]" : "");
  }

  std::string accumulator(int number) const {
    return fmt::format("part{}{}", number, placement_.varies_by_lane(number) ? "[lane]" : "");
  }

  // Expressions.

  bool is_compensated(const Instruction& instruction) const {
    return instruction.as<primitive::Reduce>()->reduction == Reduction::kSum &&
           is_float(instruction.dtype) && schedule_.held == 0;
  }

  std::string masked(const Expr& mask, const std::string& value, std::string_view value_type) {
    return mask == 1 ? value
                     : fmt::format("{} ? {} : zero<{}>()", index_.print(mask), value, value_type);
  }

  std::string formula(int number) {
    const Instruction& instruction = nest_.body[number];
    const auto operand = [&](int n) { return name(instruction.operands[n]); };
    const Overloaded spell{
        [&](const primitive::Literal&) { return name(number); },
        [&](const primitive::IndexValue& op) { return index_.print(op.value); },
        [&](const primitive::Choose& op) {
          return fmt::format("{} ? {} : {}", index_.print(op.condition), operand(0), operand(1));
        },
        [&](const primitive::Pointwise& op) {
          fmt::dynamic_format_arg_store<fmt::format_context> arguments;
          for (const int used : instruction.operands) arguments.push_back(name(used));
          arguments.push_back(type(number));
          const bool on_floats = is_float(nest_.body[instruction.operands.back()].dtype);
          return fmt::vformat(on_floats ? op.op.for_floats : op.op.for_integers, arguments);
        },
        [&](const primitive::Reduce&) {
          const bool across_warps = schedule_.along == kRow && schedule_.team > 1;
          return fmt::format("across_{}<{}>({}{})", across_warps ? "warps" : "lanes",
                             schedule_.team, accumulator(number),
                             is_compensated(instruction) ? ".total()" : "");
        },
        [&](const loop::Load& op) {
          const std::string source = pointer(op.source, instruction.dtype, Access::kRead);
          if (const std::optional<Expr> first = vector_load(number)) {
            const std::string load =
                fmt::format("load<{}>(&{}[{}])", schedule_.width, source, index_.print(*first));
            return masked(op.mask, load, vector_type(number));
          }
          return masked(op.mask, fmt::format("{}[{}]", source, index_.print(op.offset)),
                        type(number));
        },
        [&](const loop::CheckedIndex& op) {
          can_fault_ = true;
          const std::string bound = index_.print(op.lookup.bound);
          return fmt::format("checked_index<{}>({}, {}, {}, fault)", op.lookup.wraps, operand(0),
                             bound, op.mask == 1 ? "true" : index_.print(op.mask));
        },
        [&](const loop::CheckedDivisor& op) {
          can_fault_ = true;
          return fmt::format("checked_divisor({}, {}, fault)", operand(0),
                             op.mask == 1 ? "true" : index_.print(op.mask));
        },
    };
    return std::visit(spell, instruction.op);
  }

  // Statements.

  bool has_idle_teams() const { return schedule_.team > 1 && schedule_.rows_per_block() > 1; }

  void write_thread_position() {
    const std::string_view index = index_.type();
    const std::string rows = index_.print(nest_.rows);
    const int team = schedule_.team;
    const std::string block = fmt::format("({})blockIdx.x * {}", index, schedule_.rows_per_block());
    if (team == 1) {
      code_.line("const {} row = {} + threadIdx.x;", index, block);
      code_.line("if (row >= {}) return;", rows);
    } else if (!has_idle_teams()) {
      code_.line("const int member = threadIdx.x;");
      code_.line("const {} row = blockIdx.x;", index);
    } else {
      const bool in_warp = schedule_.along == kColumn;
      const int unit = in_warp ? team : kWarpSize;
      code_.line("const int member = threadIdx.x {} {};", in_warp ? '%' : '/', unit);
      code_.line("const {} wanted = {} + threadIdx.x {} {};", index, block, in_warp ? '/' : '%',
                 unit);
      code_.line(
          "// Spare teams repeat the last row, since all threads must reach each reduction.");
      code_.line("const bool active = wanted < {};", rows);
      code_.line("const {} row = active ? wanted : {} - 1;", index, rows);
    }
  }

  void write_pass(const Section& pass) {
    constexpr std::string_view kAccumulators[] = {"Sum", "Product", "Minimum", "Maximum"};
    code_.blank();
    for (const int number : pass.reductions) {
      const Instruction& instruction = nest_.body[number];
      const auto kind = static_cast<int>(instruction.as<primitive::Reduce>()->reduction);
      code_.line("{}<{}> part{}{};",
                 is_compensated(instruction) ? "CompensatedSum" : kAccumulators[kind], type(number),
                 number,
                 placement_.varies_by_lane(number) ? fmt::format("[{}]", schedule_.width) : "");
    }
    for (const int number : pass.instructions) {
      if (!is_held(number)) continue;
      code_.line("{} v{}[{}];", is_vector(number) ? vector_type(number) : std::string(type(number)),
                 number, schedule_.held);
    }
    const std::string columns = index_.print(nest_.columns);
    const std::string_view first = schedule_.team > 1 ? "member" : "0";
    if (schedule_.held == 0) {
      code_.line("#pragma unroll 4");
      code_.open("for ({} column = {}; column < {}; column += {})", index_.type(), first, columns,
                 schedule_.team);
    } else {
      code_.line("#pragma unroll");
      code_.open("for (int k = 0; k < {}; ++k)", schedule_.held);
      code_.line("const {} column = {} + k * {};", index_.type(), first, schedule_.team);
      if (nest_.columns != schedule_.held * schedule_.team)
        code_.line("if (column >= {}) continue;", columns);
    }
    in_pass_ = true;
    write_section(pass);
    in_pass_ = false;
    code_.close();
  }

  void write_assignment(int number) {
    const std::string value = formula(number);
    if (vector_load(number)) {
      code_.line("{}{} = {};", is_held(number) ? "" : "const auto ", whole_name(number), value);
    } else if (is_held(number) || is_vector(number)) {
      code_.line("{} = {};", name(number), value);
    } else {
      code_.line("const {} {} = {};", type(number), name(number), value);
    }
  }

  void write_store(const Store& store) {
    std::vector<std::string> conditions;
    if (has_idle_teams()) conditions.emplace_back("active");
    if (!in_pass_ && schedule_.team > 1) conditions.emplace_back("member == 0");
    if (store.mask != 1) conditions.push_back(index_.print(store.mask));
    const std::string test =
        conditions.empty() ? "" : fmt::format("if ({}) ", fmt::join(conditions, " && "));
    const std::string target = pointer(store.target, nest_.body[store.value].dtype,
                                       store.in_place ? Access::kUpdate : Access::kFill);
    if (const std::optional<Expr> first = as_vector(store.offset, store.mask)) {
      code_.line("{}store(&{}[{}], {});", test, target, index_.print(*first), lanes_of(store));
    } else {
      code_.line("{}{}[{}] = {};", test, target, index_.print(store.offset), name(store.value));
    }
  }

  std::string lanes_of(const Store& store) const {
    return fmt::format("result{}", &store - nest_.stores.data());
  }

  // What all lanes share comes first, then one loop over the lanes, then the vector stores.
  void write_section(const Section& section) {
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
      if (as_one) code_.line("{} {};", vector_type(store->value), lanes_of(*store));
      if (as_one || placement_.varies_by_lane(store->offset)) lane_stores.push_back(store);
      if (as_one || !placement_.varies_by_lane(store->offset)) last_stores.push_back(store);
    }

    const bool loops = schedule_.width > 1 &&
                       !(per_lane.empty() && lane_stores.empty() && section.reductions.empty());
    if (loops) {
      code_.line("#pragma unroll");
      code_.open("for ({} lane = 0; lane < {}; ++lane)", index_.type(), schedule_.width);
    }
    for (const int number : per_lane) write_assignment(number);
    for (const int number : section.reductions) {
      code_.line("{}.add({});", accumulator(number), name(nest_.body[number].operands[0]));
    }
    for (const Store* store : lane_stores) {
      if (as_vector(store->offset, store->mask)) {
        code_.line("{}[lane] = {};", lanes_of(*store), name(store->value));
      } else {
        write_store(*store);
      }
    }
    if (loops) code_.close();
    for (const Store* store : last_stores) write_store(*store);
  }

  EmittedKernel assemble() {
    EmittedKernel kernel;
    std::vector<std::string> parameters;
    std::ranges::stable_partition(pointers_,
                                  [](auto& p) { return p.argument.access == Access::kRead; });
    for (const auto& [argument, dtype, name] : pointers_) {
      parameters.push_back(fmt::format("{}{}* __restrict__ {}",
                                       argument.access == Access::kRead ? "const " : "",
                                       cuda_type(dtype), name));
      kernel.arguments.emplace_back(argument);
    }
    for (size_t n = 0; n < index_.parameters().size(); ++n) {
      parameters.push_back(fmt::format("{} n{}", index_.type(), n));
      kernel.arguments.emplace_back(
          artifact::IntegerArgument{index_.parameters()[n], wide_indices_ ? 8 : 4});
    }
    if (can_fault_) {
      parameters.emplace_back("unsigned* fault");
      kernel.arguments.emplace_back(artifact::ErrorWordArgument{});
    }
    const std::string function =
        fmt::format("(\n    {}) {{\n{}}}\n", fmt::join(parameters, ",\n    "), code_.text());
    const std::string_view kind = placement_.rounds().size() == 1 ? "pointwise"
                                  : schedule_.along == kColumn    ? "row_reduction"
                                                                  : "column_reduction";
    kernel.name = fmt::format("{}_{:.8}", kind, artifact::Digest::of(function).hex());
    kernel.source = fmt::format("{}extern \"C\" __global__ void __launch_bounds__({}) {}{}",
                                prelude(), schedule_.threads, kernel.name, function);
    return kernel;
  }

  const LoopNest& nest_;
  const Schedule& schedule_;
  Placement placement_;
  IndexPrinter index_;
  bool wide_indices_;
  CodeWriter code_;
  std::vector<Pointer> pointers_;
  bool in_pass_ = false;
  bool can_fault_ = false;
};

}  // namespace

std::string_view prelude() {
  static const std::string text = fmt::format("{}\n{}\n{}\n", kNumbers, kMemory, kReduce);
  return text;
}

EmittedKernel emit(const ScheduledNest& scheduled, bool wide_indices) {
  return Emitter(scheduled, wide_indices).run();
}

}  // namespace stoker::compiler
