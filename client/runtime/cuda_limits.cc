#include "client/runtime/cuda_limits.h"

#include <fmt/format.h>

#include <algorithm>

#include "artifact/error.h"

namespace stoker::client {
namespace {

using artifact::DType;

constexpr int64_t kVectorBytes = 16;

// clang-format off
constexpr std::string_view kFloatingOnly[] = {
    "aten._convolution", "aten.addbmm.", "aten.addmm.", "aten.addmv.", "aten.baddbmm.",
    "aten.bilinear.", "aten.bmm.", "aten.conv", "aten.dot.", "aten.inner.", "aten.linalg_matmul.",
    "aten.linalg_multi_dot.", "aten.linear.", "aten.matmul.", "aten.mm.", "aten.mv.",
    "aten.tensordot.", "aten.vdot.",
};
// clang-format on

bool needs_floats(const artifact::Call& call) {
  // With one operand, `einsum` multiplies nothing.
  const auto* operands = call.op.starts_with("aten.einsum.") && call.arguments.size() > 1
                             ? call.arguments[1].value.as<artifact::Argument::List>()
                             : nullptr;
  return (operands && operands->size() > 1) ||
         std::ranges::any_of(kFloatingOnly,
                             [&](std::string_view prefix) { return call.op.starts_with(prefix); });
}

bool holds_fractions(DType dtype) {
  return is_float(dtype) || dtype == DType::kFloat8E4M3 || dtype == DType::kFloat8E5M2 ||
         dtype == DType::kComplex64 || dtype == DType::kComplex128;
}

// Rows that are not dense, or not whole vectors, are padded or take the unfused path.
bool is_read_in_vectors(const Layout& memory) {
  if (memory.sizes.size() != 5) return false;
  const int64_t element = memory.sizes[4];
  return memory.strides[3] == element && memory.sizes[3] * element % kVectorBytes == 0;
}

}  // namespace

void require_cuda_operator(const artifact::Call& call, const artifact::Program& plan) {
  if (!needs_floats(call)) return;
  for (const artifact::NamedArgument& argument : call.arguments) {
    for_each_buffer(argument.value, [&](artifact::BufferId buffer) {
      const DType dtype = plan.buffers[buffer].type.dtype;
      if (holds_fractions(dtype)) return;
      throw Error(fmt::format(
          "CUDA has no such operator for {}, so the simulator refuses it too.\nConvert its "
          "operands to a floating type.",
          name_of(dtype)));
    });
  }
}

void require_cuda_alignment(std::string_view op, std::string_view argument, const Layout& memory) {
  if (op != "aten.scaled_dot_product_attention.default") return;
  const bool is_mask = argument == "attn_mask";  // ATen pads its rows, but trusts its start
  if (!is_mask && !is_read_in_vectors(memory)) return;
  bool aligned = memory.offset % kVectorBytes == 0;
  for (size_t axis = 0; !is_mask && axis < 3; ++axis) {
    aligned &= memory.sizes[axis] < 2 || memory.strides[axis] % kVectorBytes == 0;
  }
  if (aligned) return;
  throw Error(fmt::format(
      "its {} does not start at a multiple of {} bytes, or its rows do not, so CUDA's attention "
      "kernels would fail on it",
      argument, kVectorBytes));
}

}  // namespace stoker::client
