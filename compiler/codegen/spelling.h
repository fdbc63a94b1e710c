#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/graph/ranges.h"
#include "compiler/graph/tensor_graph.h"

// How types, numbers and indices are written in CUDA C++.
namespace stoker::compiler {

std::string_view cuda_type(DType dtype);
std::string cuda_literal(const primitive::Literal& literal, DType dtype);

// Whatever depends on sizes alone is computed on the host, and becomes a parameter. So no symbol
// of a model shows in a kernel, and kernels that differ only in those are the same kernel.
class IndexPrinter {
 public:
  using VariableNames = std::function<std::string(SymbolId)>;

  IndexPrinter(const Ranges& ranges, bool wide, VariableNames name_of)
      : ranges_(ranges), wide_(wide), name_of_(std::move(name_of)) {}

  std::string_view type() const { return wide_ ? "long long" : "int"; }
  std::string print(const Expr& expr);
  // The values of n0, n1, ...
  const std::vector<Expr>& parameters() const { return parameters_; }

 private:
  std::string print_size(const Expr& size);
  std::string print(const Expr::Atom& atom);
  std::string print_comparison(const Expr& difference, std::string_view relation,
                               std::string_view mirrored);

  const Ranges& ranges_;
  bool wide_;
  VariableNames name_of_;
  std::vector<Expr> parameters_;
};

}  // namespace stoker::compiler
