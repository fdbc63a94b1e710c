#pragma once

#include <cstdint>
#include <random>
#include <string_view>
#include <vector>

#include "artifact/bundle.h"
#include "artifact/guards.h"
#include "client/runtime/call_shapes.h"

namespace stoker::cli {

using client::CallShape;

// For each variant, a few that the guards admit: the smallest, a small one, and two in which the
// widest dimension is longer, once odd and once a multiple of 16, so that other kernels are chosen.
std::vector<CallShape> sample_shapes(const artifact::Bundle& bundle, std::mt19937_64& random);

// `text` is like "batch=3,seq=7", and sizes that it leaves out are small. The guards may refuse the
// result. Throws `UsageError` for bad text or an unknown name.
CallShape parse_shape(std::string_view text, const artifact::Bundle& bundle,
                      std::mt19937_64& random);

}  // namespace stoker::cli
