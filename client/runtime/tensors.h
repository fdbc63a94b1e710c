#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "artifact/guards.h"
#include "client/runtime/layout.h"
#include "client/runtime/safetensors.h"
#include "stoker/model.h"

// Conversions between LibTorch's types and ours.
namespace stoker::client {

c10::ScalarType scalar_type_of(artifact::DType dtype);
// Throws `Error` for a type that no bundle can name.
artifact::DType dtype_of(c10::ScalarType type);

// "float32[2, 3]"
std::string describe(c10::ScalarType type, c10::IntArrayRef sizes);
inline std::string describe(const at::Tensor& tensor) {
  return describe(tensor.scalar_type(), tensor.sizes());
}

// In elements, from the start of the storage.
Layout layout_of(const at::Tensor& tensor);
// In bytes, from address 0, with a last axis for the bytes of an element.
Layout memory_of(const at::Tensor& tensor);

// A contiguous CPU tensor with the same values; `tensor` itself if it is one.
at::Tensor on_host(const at::Tensor& tensor);
// Of a tensor from `on_host`.
std::string_view bytes_of(const at::Tensor& tensor);
// A tensor on memory that it does not own.
at::Tensor tensor_at(void* data, c10::IntArrayRef sizes, c10::IntArrayRef strides,
                     c10::ScalarType type, c10::Device device);
// A CPU tensor with its own copy of the bytes.
at::Tensor copy_to_tensor(const RawTensor& raw);

// A number becomes a CPU tensor of rank 0, and None or a string an undefined tensor.
at::Tensor to_tensor(const Value& value);
// Of a tensor with one element.
Value to_number(const at::Tensor& tensor);

artifact::GivenInput to_given(const Value& value);
// Nothing unless it is None, a string, or a number that depends on no symbol.
std::optional<Value> constant_value(const artifact::Argument& argument);

// Maps a safetensors file. The tensors keep it mapped, and must not be written.
TensorMap read_safetensors(const std::filesystem::path& path);
// The same for a sharded checkpoint or a .pt2 too. It may leave out those that are not `wanted`.
TensorMap read_weights(const std::filesystem::path& checkpoint,
                       const std::function<bool(const std::string&)>& wanted);
void write_tensors(const std::filesystem::path& path, const TensorMap& tensors);

// Call it in a handler. Rethrows with `context` before the message, and turns LibTorch's exceptions
// into `Error`s without a C++ backtrace.
[[noreturn]] void rethrow_with(std::string_view context);

}  // namespace stoker::client
