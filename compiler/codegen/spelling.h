#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "compiler/codegen/kernel_parameters.h"
#include "compiler/graph/ranges.h"
#include "compiler/graph/tensor_graph.h"

// How types, numbers and indices are written in CUDA C++.
namespace stoker::compiler {

std::string_view cuda_type(DType dtype);
std::string cuda_literal(const primitive::Literal& literal, DType dtype);

class IndexPrinter {
 public:
  using VariableNames = std::function<std::string(SymbolId)>;

  IndexPrinter(const Ranges& ranges, KernelParameters& parameters, VariableNames name_of)
      : ranges_(ranges), parameters_(parameters), name_of_(std::move(name_of)) {}

  std::string_view type() const { return parameters_.index_type(); }
  std::string print(const Expr& expr);

 private:
  std::string print_size(const Expr& size);
  std::string print(const Expr::Atom& atom);
  std::string print_division(const Expr::Atom& atom);
  std::string print_comparison(const Expr& difference, std::string_view relation,
                               std::string_view mirrored);

  const Ranges& ranges_;
  KernelParameters& parameters_;
  VariableNames name_of_;
};

}  // namespace stoker::compiler
