#pragma once

#include <c10/core/SymInt.h>
#include <c10/core/SymNodeImpl.h>

#include <memory>

#include "compiler/capture/tracer/size_ledger.h"

namespace stoker::compiler {

// What `sym_size` gives: arithmetic builds expressions, and comparisons become guards.
c10::SymInt symbolic_integer(const artifact::Expr& value, std::shared_ptr<SizeLedger> ledger);

// Of such an integer, or of a comparison. Throws `Error` if it is from another run.
artifact::Expr expression_of(const c10::SymNodeImpl& node, const SizeLedger& ledger);

}  // namespace stoker::compiler
