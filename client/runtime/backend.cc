#include "client/runtime/backend.h"

#include <ATen/ops/empty_strided.h>
#include <fmt/format.h>

#include <charconv>
#include <optional>
#include <utility>

namespace stoker::client {
namespace {

constexpr uintptr_t kAlignment = 16;

bool has_strides(const at::Tensor& tensor, c10::IntArrayRef strides) {
  for (size_t i = 0; i < strides.size(); ++i) {
    if (tensor.sizes()[i] > 1 && tensor.strides()[i] != strides[i]) return false;
  }
  return true;
}

// The N of "prefixN".
std::optional<int> index_after(std::string_view prefix, std::string_view name) {
  if (!name.starts_with(prefix)) return std::nullopt;
  const char* end = name.data() + name.size();
  int index = -1;
  const bool is_number = std::from_chars(name.data() + prefix.size(), end, index).ptr == end;
  return is_number && index >= 0 ? std::optional(index) : std::nullopt;
}

}  // namespace

std::shared_mutex& capture_mutex() {
  static auto* mutex = new std::shared_mutex;  // static models may need it at exit
  return *mutex;
}

std::unique_ptr<Backend> Backend::open(std::string_view name, const artifact::Bundle& bundle) {
  if (name == "cuda") return open_cuda(std::nullopt);
  if (name == "sim") return open_simulator(0, bundle);
  if (const std::optional<int> index = index_after("cuda:", name)) return open_cuda(index);
  if (const std::optional<int> index = index_after("sim:", name)) {
    return open_simulator(*index, bundle);
  }
  throw UsageError(fmt::format("\"{}\" is not a device. Use cuda, cuda:N or sim.", name));
}

void Backend::synchronize() const {
  const std::shared_lock lock(capture_mutex());
  device_.synchronize();
}

at::Tensor Backend::allocate(c10::IntArrayRef sizes, c10::IntArrayRef strides,
                             c10::ScalarType type) const {
  return at::empty_strided(sizes, strides, c10::TensorOptions(torch_device_).dtype(type));
}

void Backend::copy_into(const at::Tensor& destination, const at::Tensor& source) const {
  destination.copy_(source);
}

void Backend::fill_with_zeros(const at::Tensor& tensor) const { tensor.zero_(); }

// The conjugate and negative bits are arithmetic that has not been done yet.
bool Backend::can_address(const at::Tensor& tensor) const {
  return tensor.device() == torch_device_ && tensor.numel() > 0 && !tensor.is_conj() &&
         !tensor.is_neg() && !tensor._is_zerotensor() &&
         reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) % kAlignment == 0;
}

DeviceTensor Backend::copy(const at::Tensor& source, c10::IntArrayRef strides) const {
  at::Tensor result = allocate(source.sizes(), strides, source.scalar_type());
  copy_into(result, source);
  return {std::move(result)};
}

DeviceTensor Backend::conform(at::Tensor source, c10::IntArrayRef strides) const {
  if (!has_strides(source, strides) || !can_address(source)) return copy(source, strides);
  std::shared_ptr<void> registration = register_memory(source);
  return {std::move(source), std::move(registration)};
}

}  // namespace stoker::client
