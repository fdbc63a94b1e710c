#pragma once

#include <string>
#include <vector>

#include "compiler/codegen/code_writer.h"
#include "compiler/codegen/placement.h"
#include "compiler/codegen/spelling.h"

namespace stoker::compiler {

// Writes the sections of a nest as straight-line CUDA. The loops around them are the caller's.
class StatementWriter {
 public:
  StatementWriter(const ScheduledNest& scheduled, const Placement& placement,
                  KernelParameters& parameters, CodeWriter& code);

  IndexPrinter& index() { return index_; }

  void declare_accumulators(const Placement::Section& pass);
  // The arrays, with an element for each step, of what outlives the section.
  void declare_held(const Placement::Section& section);
  // Stores happen only where all of `conditions` hold.
  void write(const Placement::Section& section, const std::vector<std::string>& conditions);
  // Ends a chunk.
  void settle_accumulators(const Placement::Section& pass);

 private:
  std::string variable(SymbolId id) const;
  std::string_view type(int number) const;
  std::string vector_type(int number) const;
  std::string whole_name(int number) const;
  std::string name(int number) const;
  std::string accumulator(int number) const;
  std::string lanes_of(const Store& store) const;
  std::string memory(ValueId buffer, DType dtype, KernelParameters::Access access);

  std::optional<Expr> as_vector(const Expr& offset, const Expr& mask) const;
  std::optional<Expr> vector_load(int number) const;
  bool is_held(int number) const;
  bool is_vector(int number) const;
  bool settles(int number) const;

  std::string condition(const Expr& mask);
  std::string formula(int number);
  std::string load(int number, const loop::Load& op);
  std::string combine(int number);

  bool open_lanes();
  void write_assignment(int number);
  void write_store(const Store& store, std::vector<std::string> conditions);

  const LoopNest& nest_;
  const Schedule& schedule_;
  const Placement& placement_;
  KernelParameters& parameters_;
  CodeWriter& code_;
  IndexPrinter index_;
};

}  // namespace stoker::compiler
