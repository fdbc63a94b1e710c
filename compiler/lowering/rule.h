#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "compiler/lowering/operation.h"

namespace stoker::compiler {

// What a rule makes of a call: new tensors, or views of the call's first argument. The caller
// converts tensors to the recorded types, so a rule leaves half results in float32.
struct Lowered {
  // NOLINTBEGIN(google-explicit-constructor): a rule returns whichever it has
  Lowered(Tensor tensor) : tensors{tensor} {}
  Lowered(Tensors all) : tensors(std::move(all)) {}
  Lowered(IndexMap view) : views{std::move(view)} {}
  Lowered(std::vector<IndexMap> all) : views(std::move(all)) {}
  // NOLINTEND(google-explicit-constructor)

  Tensors tensors;
  std::vector<IndexMap> views;
  Expr apart_if = 1;      // at other sizes, eager may return a view in place of the new tensor
  bool overlaps = false;  // the view shows some element twice
};

struct Rule {
  // Without "aten.", and without the overload unless they differ. Each also serves its in-place
  // form and, for a view, its "_copy" form.
  std::vector<std::string_view> names;
  std::function<Lowered(Operation&)> lower;
};

using Rules = std::vector<Rule>;

Rules activation_rules();
Rules arithmetic_rules();
Rules factory_rules();
Rules indexing_rules();
Rules movement_rules();
Rules normalization_rules();
Rules pooling_rules();
Rules reduction_rules();
Rules resampling_rules();
Rules view_rules();

// The rules of one source file, under the title that the manual gives them.
struct Family {
  std::string_view title;
  Rules (*rules)();
};
std::span<const Family> rule_families();

// The rule for a name such as "max" and an overload such as "dim", if there is one.
const Rule* find_rule(std::string_view name, std::string_view overload);

}  // namespace stoker::compiler
