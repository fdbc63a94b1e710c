#include "compiler/codegen/emit.h"

#include <fmt/ranges.h>

#include "artifact/digest.h"
#include "compiler/codegen/device_code.h"
#include "compiler/codegen/statements.h"
#include "compiler/graph/simplify.h"

namespace stoker::compiler {
namespace {

// Writes the loops and bounds checks of one phase.
class PhaseWriter {
 public:
  PhaseWriter(const ScheduledNest& scheduled, KernelParameters& parameters, CodeWriter& code)
      : scheduled_(scheduled),
        schedule_(scheduled.schedule),
        placement_(scheduled),
        statements_(scheduled, placement_, parameters, code),
        index_(statements_.index()),
        code_(code) {}

  void write() {
    for (const auto& [variable, position] : schedule_.positions) {
      if (variable == kPlane && position == 0) continue;
      if (!schedule_.is_stepped(variable)) write_fixed_position(variable);
    }
    std::vector<std::string> once_conditions = conditions_;
    if (schedule_.team > 1) {
      const Expr member = simplify(member_of_team(schedule_), scheduled_.ranges);
      once_conditions.push_back(index_.print(member) + " == 0");
    }
    for (const Placement::Round& round : placement_.rounds()) {
      statements_.write(round.once, once_conditions);
      if (round.has_pass()) write_pass(round);
    }
  }

 private:
  std::string name(SymbolId variable) { return index_.print(Expr::symbol(variable)); }
  std::string extent(SymbolId variable) { return index_.print(scheduled_.ranges.extent(variable)); }

  bool may_overrun(SymbolId variable) const {
    // The blocks come to just as many planes as there are.
    if (variable == kPlane) return false;
    const Ranges& ranges = scheduled_.ranges;
    return !proves(less(schedule_.positions.at(variable), ranges.extent(variable)), ranges);
  }

  // `leave` is the statement for a thread that is past the end.
  void write_position(SymbolId variable, std::string_view leave) {
    code_.line("const {} {} = {};", index_.type(), name(variable),
               index_.print(schedule_.positions.at(variable)));
    if (may_overrun(variable))
      code_.line("if ({} >= {}) {};", name(variable), extent(variable), leave);
  }

  void write_fixed_position(SymbolId variable) {
    if (schedule_.team == 1 || !may_overrun(variable)) return write_position(variable, "return");
    code_.line("// Spare teams repeat the last row, since all threads must reach each reduction.");
    code_.line("const {} wanted = {};", index_.type(), index_.print(schedule_.positions.at(kRow)));
    code_.line("const bool active = wanted < {};", extent(kRow));
    code_.line("const {} row = active ? wanted : {} - 1;", index_.type(), extent(kRow));
    conditions_.emplace_back("active");
  }

  void write_pass(const Placement::Round& round) {
    code_.blank();
    statements_.declare_accumulators(round.pass);
    if (schedule_.streams) {
      code_.line("#pragma unroll 1");
      code_.open("for ({} chunk = 0; chunk < {}; chunk += {})", index_.type(), extent(kColumn),
                 schedule_.team * schedule_.steps);
    }
    if (!round.fetch.empty()) write_steps(round.fetch);
    write_steps(round.pass);
    if (schedule_.streams) {
      statements_.settle_accumulators(round.pass);
      code_.close();
    }
  }

  void write_steps(const Placement::Section& section) {
    statements_.declare_held(section);
    code_.line("#pragma unroll");
    code_.open("for ({} k = 0; k < {}; ++k)", index_.type(), schedule_.steps);
    for (const auto& [variable, position] : schedule_.positions) {
      if (schedule_.is_stepped(variable)) write_position(variable, "continue");
    }
    statements_.write(section, conditions_);
    code_.close();
  }

  const ScheduledNest& scheduled_;
  const Schedule& schedule_;
  Placement placement_;
  StatementWriter statements_;
  IndexPrinter& index_;
  CodeWriter& code_;
  std::vector<std::string> conditions_;  // on every store
};

std::string write_body(const ScheduledKernel& scheduled, KernelParameters& parameters) {
  CodeWriter code;
  for (size_t n = 0; n < scheduled.tiles.size(); ++n) {
    const auto& [dtype, size] = scheduled.tiles[n];
    code.line("__shared__ Vector<{}, {}> tile{};", cuda_type(dtype), size, n);
  }
  code.line("const {} block = blockIdx.x, thread = threadIdx.x;", parameters.index_type());
  const bool scoped = scheduled.phases.size() > 1;
  for (const ScheduledNest& phase : scheduled.phases) {
    if (&phase != &scheduled.phases.front()) code.line("__syncthreads();");
    if (scoped) code.open();
    PhaseWriter(phase, parameters, code).write();
    if (scoped) code.close();
  }
  return code.text();
}

}  // namespace

EmittedKernel emit(const ScheduledKernel& scheduled, bool wide_indices) {
  constexpr const char* kKinds[] = {"pointwise", "transpose", "row_reduction", "column_reduction"};
  KernelParameters parameters(wide_indices);
  const std::string body = write_body(scheduled, parameters);

  EmittedKernel kernel;
  std::vector<std::string> declarations;
  for (const auto& [argument, type, name] : parameters.list()) {
    declarations.push_back(fmt::format("{} {}", type, name));
    kernel.arguments.push_back(argument);
  }
  const std::string function =
      fmt::format("(\n    {}) {{\n{}}}\n", fmt::join(declarations, ",\n    "), body);
  kernel.name = fmt::format("{}_{:.8}", kKinds[static_cast<int>(scheduled.phases[0].schedule.kind)],
                            artifact::Digest::of(function).hex());
  kernel.source = fmt::format("{}\n{}\n{}\nextern \"C\" __global__ void __launch_bounds__({}) {}{}",
                              kNumbers, kMemory, kReduce, scheduled.threads, kernel.name, function);
  return kernel;
}

}  // namespace stoker::compiler
