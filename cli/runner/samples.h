#pragma once

#include <cstdint>
#include <random>
#include <string_view>
#include <vector>

#include "artifact/bundle.h"
#include "artifact/guards.h"

// Random elements that mean something to a model. Names are the only clue to what a tensor is for.
namespace stoker::cli {

// Includes `min`, but not `limit`.
struct IntegerRange {
  int64_t min = 0;
  int64_t limit = 1;
};

// For each of the signature's inputs, a bound on integers: the fewest rows of any embedding table
// that it reaches, or else a small number.
std::vector<int64_t> index_limits(const artifact::Variant& variant);

// A mask gets rows of ones that are padded with zeros, and positions count along the last axis.
std::vector<double> sample_input(std::string_view name, const artifact::GivenTensor& type,
                                 IntegerRange integers, std::mt19937_64& random);

// Scaled so that values neither vanish nor overflow from layer to layer. Variances are positive.
std::vector<double> sample_weight(std::string_view name, const artifact::GivenTensor& type,
                                  std::mt19937_64& random);

}  // namespace stoker::cli
