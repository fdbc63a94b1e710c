#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/graph/tensor_graph.h"

namespace stoker::compiler {

// Names a kernel's parameters as its code asks for them.
class KernelParameters {
 public:
  using Access = artifact::PointerArgument::Access;

  explicit KernelParameters(bool wide_indices) : wide_indices_(wide_indices) {}

  bool wide_indices() const { return wide_indices_; }
  std::string_view index_type() const { return wide_indices_ ? "long long" : "int"; }

  std::string pointer(ValueId buffer, DType dtype, Access access);
  // Whatever depends on sizes alone is computed on the host. So no symbol of a model shows in a
  // kernel, and kernels that differ only in those are the same kernel.
  std::string size(const Expr& value);
  std::string fault();

  struct Parameter {
    artifact::KernelArgument argument;
    std::string type;
    std::string name;
  };
  // Inputs, outputs, sizes, and the fault word.
  std::vector<Parameter> list() const;

 private:
  static std::string name_in(std::vector<Parameter>& kind, std::string_view prefix,
                             Parameter wanted);

  bool wide_indices_;
  std::vector<Parameter> inputs_;
  std::vector<Parameter> outputs_;
  std::vector<Parameter> sizes_;
  bool can_fault_ = false;
};

}  // namespace stoker::compiler
