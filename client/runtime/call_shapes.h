#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "artifact/bundle.h"
#include "artifact/guards.h"

namespace stoker::client {

// The types and sizes of one call's inputs, and the values of its scalars.
using CallShape = std::vector<artifact::GivenInput>;

CallShape shape_at(const artifact::Signature& signature, std::span<const int64_t> symbols);
bool admits(const artifact::Signature& signature, std::span<const int64_t> symbols);
// The value in each symbol's range that is nearest to 1.
std::vector<int64_t> smallest_sizes(const artifact::Signature& signature);

struct WarmShape {
  CallShape inputs;
  bool is_only_one = false;  // that its variant accepts: a hot shape, or a model of fixed sizes
};
// For each variant, a small call that it admits, if one is easy to find.
std::vector<WarmShape> shapes_to_warm(const artifact::Bundle& bundle);

}  // namespace stoker::client
