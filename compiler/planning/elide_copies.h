#pragma once

#include "artifact/program.h"

namespace stoker::compiler {

// Every update in place was given a copy to work on. This drops the copy where nothing looks at the
// original again, so that a KV cache is updated where it lies.
void elide_copies(artifact::Program& plan);

}  // namespace stoker::compiler
