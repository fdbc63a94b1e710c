#pragma once

#include <optional>

#include "artifact/bundle.h"

namespace stoker::artifact {

// Throws `Error` unless every buffer, symbol, kernel and node that the variant names exists, and
// its programs take what its signature gives. Code that has a valid variant indexes without checks.
void validate(const Variant& variant, size_t kernel_count);

// The same for a graph that has no plan yet.
void validate_graph(const Variant& variant);

// An input's size gives a symbol its value if it has the form `factor * symbol + offset`.
std::optional<SymbolId> symbol_fixed_by(const Expr& size);

}  // namespace stoker::artifact
