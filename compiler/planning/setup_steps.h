#pragma once

#include <span>

#include "artifact/bundle.h"

namespace stoker::compiler {

// A program with no steps, whose parameters are those of a setup's plan and then its outputs.
artifact::Program parameters_after(const artifact::Program& setup);

// One plan of two, of which `call` has those parameters.
artifact::Program prepend_setup(artifact::Program setup, artifact::Program call);

// Each variant is planned alone, and takes a weight that only another one writes to be fixed. This
// makes such a variant run its setup on each call.
void keep_state_out_of_setup(std::span<artifact::Variant> variants);

// The number of the first parameter that is a weight or a constant.
artifact::BufferId first_weight(const artifact::Variant& variant);

}  // namespace stoker::compiler
