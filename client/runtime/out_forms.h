#pragma once

#include "artifact/program.h"

namespace stoker::client {

// Turns matrix products into their `out=` forms, so that their results can lie in the arena.
// Convolutions and attention stay as they are: where they have such a form, it only adds a copy.
void use_out_forms(artifact::Program& plan);

}  // namespace stoker::client
