#include "compiler/codegen/kernel_parameters.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/codegen/spelling.h"

namespace stoker::compiler {

std::string KernelParameters::name_in(std::vector<Parameter>& kind, std::string_view prefix,
                                      Parameter wanted) {
  const auto found = std::ranges::find(kind, wanted.argument, &Parameter::argument);
  if (found != kind.end()) return found->name;
  wanted.name = fmt::format("{}{}", prefix, kind.size());
  return kind.emplace_back(std::move(wanted)).name;
}

std::string KernelParameters::pointer(ValueId buffer, DType dtype, Access access) {
  const bool reads = access == Access::kRead;
  return name_in(reads ? inputs_ : outputs_, reads ? "in" : "out",
                 {artifact::PointerArgument{buffer, access},
                  fmt::format("{}{}* __restrict__", reads ? "const " : "", cuda_type(dtype))});
}

std::string KernelParameters::size(const Expr& value) {
  return name_in(
      sizes_, "n",
      {artifact::IntegerArgument{value, wide_indices_ ? 8 : 4}, std::string(index_type())});
}

std::string KernelParameters::fault() {
  can_fault_ = true;
  return "fault";
}

std::vector<KernelParameters::Parameter> KernelParameters::list() const {
  std::vector<Parameter> all = inputs_;
  all.insert(all.end(), outputs_.begin(), outputs_.end());
  all.insert(all.end(), sizes_.begin(), sizes_.end());
  if (can_fault_) all.push_back({artifact::ErrorWordArgument{}, "unsigned*", "fault"});
  return all;
}

}  // namespace stoker::compiler
