#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "artifact/expr.h"

namespace stoker::artifact {

// Python's syntax, such as "2*batch + (seq - 1) // 2" or "seq >= 2".
std::string to_string(const Expr& expr, const std::function<std::string(SymbolId)>& name_of);
// The stored form, in which symbol 3 is "s3".
std::string to_string(const Expr& expr);

// Reads Python's syntax and sympy's `srepr`, which between them cover `to_string`, the sizes in a
// .pt2 and its guards. `resolve` gets each name with its subscripts and attributes, such as
// "L['x'].size()[0]". Floats round as Python's do, and the result must be whole.
// Throws `Error` for anything else, and for more than 64 KiB or 500 levels of nesting.
Expr parse_expr(std::string_view text, const std::function<Expr(std::string_view)>& resolve);
Expr parse_expr(std::string_view stored_form);

}  // namespace stoker::artifact
