#pragma once

#include "compiler/fusion/loop_nest.h"

// Our kernels wait for memory, so the bytes that they move are what they cost.
namespace stoker::compiler {

double typical_bytes(const TensorGraph& graph, ValueId value);

// How far apart, in bytes, an access is for neighbouring values of `variable`, at typical sizes.
// Beyond a sector, further is no worse.
double spacing(const Access& access, SymbolId variable, const Ranges& ranges);

// The one of `kRow` and `kColumn` that a warp should advance along.
SymbolId contiguous_variable(const LoopNest& nest, const Ranges& sizes);

// The bytes of the elements that an access reaches, each counted once: caches serve a broadcast.
Expr bytes_reached(const Access& access, const LoopNest& nest, const TensorGraph& graph);

// What the nest would move if no two accesses met the same element.
Expr least_bytes(const LoopNest& nest, const TensorGraph& graph);

// For choosing between nests: the bytes moved at typical sizes, in whole sectors, and as many more
// as could be moved in the time of a launch.
double cost_of(const LoopNest& nest, const TensorGraph& graph);

}  // namespace stoker::compiler
