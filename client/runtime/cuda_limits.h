#pragma once

#include <string_view>

#include "artifact/program.h"
#include "client/runtime/layout.h"

// What ATen accepts on the CPU but not on a GPU, so that the simulator can refuse it too.
namespace stoker::client {

// Throws `Error` for an integer matrix product or convolution.
void require_cuda_operator(const artifact::Call& call, const artifact::Program& plan);

// Throws `Error` for an operand of attention that its fused kernels would read out of alignment.
// `memory` is in bytes from address 0, with a last axis for the bytes of an element.
void require_cuda_alignment(std::string_view op, std::string_view argument, const Layout& memory);

}  // namespace stoker::client
