#pragma once

#include <vector>

#include "artifact/program.h"

namespace stoker::compiler {

using artifact::BufferId;
using artifact::DType;
using artifact::Expr;
using artifact::NodeId;
using artifact::Shape;
using artifact::SymbolId;

// Symbols below this are sizes, fixed for a launch. From here on they are *variables*, which differ
// between the elements of a tensor and count from 0 up to an extent.
constexpr SymbolId kFirstVariable = 1 << 20;

// A kernel visits rows times columns. One of the two may be split further into a vector's lanes.
constexpr SymbolId kRow = kFirstVariable;
constexpr SymbolId kColumn = kFirstVariable + 1;
constexpr SymbolId kLane = kFirstVariable + 2;
// A tiled kernel has many such grids.
constexpr SymbolId kPlane = kFirstVariable + 3;
// A schedule says how the above follow from these: see `Schedule`.
constexpr SymbolId kBlock = kFirstVariable + 4;
constexpr SymbolId kThread = kFirstVariable + 5;
constexpr SymbolId kStep = kFirstVariable + 6;
constexpr SymbolId kChunk = kFirstVariable + 7;
// The coordinates of a tensor's element.
constexpr SymbolId kFirstAxis = 2 << 20;
// Indices that were read from other tensors.
constexpr SymbolId kFirstLookup = 3 << 20;

inline Expr axis(size_t number) { return Expr::symbol(kFirstAxis + static_cast<int>(number)); }
inline Expr lookup(size_t number) { return Expr::symbol(kFirstLookup + static_cast<int>(number)); }

bool has_variables(const Expr& expr);
bool has_lookups(const Expr& expr);

// An expression as `base + sum of factor * part`, where only the parts have variables.
struct LinearForm {
  struct Term {
    Expr factor;
    Expr part;
  };
  std::vector<Term> terms;
  Expr base;
};
LinearForm linear_form(const Expr& expr);

}  // namespace stoker::compiler
