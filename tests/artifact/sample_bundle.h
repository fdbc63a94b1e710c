#pragma once

#include "artifact/bundle.h"

namespace stoker::artifact {

// A valid bundle that uses every part of the format. Its images are not real ones. It takes
//
//   ids: int64[batch, seq], mask: bool[batch, 2*seq + 1], count: an int, scale: 0.5
//
// with batch in 1..64, seq in 1..512 and seq % count == 0. Variant 0 is hot, for a batch of 8.
Bundle sample_bundle();

}  // namespace stoker::artifact
