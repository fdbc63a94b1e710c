#include "client/runtime/backend.h"

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/DeviceGuard.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <optional>
#include <utility>

#include "client/driver/simulator.h"
#include "client/runtime/tensors.h"

namespace stoker::client {
namespace {

constexpr uintptr_t kAlignment = 16;

bool has_strides(const at::Tensor& tensor, c10::IntArrayRef strides) {
  for (size_t i = 0; i < strides.size(); ++i) {
    if (tensor.sizes()[i] > 1 && tensor.strides()[i] != strides[i]) return false;
  }
  return true;
}

class CudaBackend final : public Backend {
 public:
  // The C shim's `aoti_torch_get_current_cuda_stream`. Unlike c10's classes it needs no CUDA
  // headers, and is the same in every PyTorch that we support.
  using StreamGetter = int32_t (*)(int32_t device, void** stream);

  CudaBackend(const Driver& driver, c10::DeviceIndex index, StreamGetter current_stream)
      : Backend(Device(driver, index), c10::Device(c10::kCUDA, index)),
        current_stream_(current_stream) {}

  void enter(const std::function<void(StreamHandle)>& work) const override {
    const c10::DeviceGuard device_guard(torch_device());
    const ContextScope context(device());
    void* stream = nullptr;
    if (current_stream_(torch_device().index(), &stream) != 0) {
      throw Error("PyTorch could not give its current CUDA stream");
    }
    work(static_cast<StreamHandle>(stream));
  }

  at::Tensor allocate(c10::IntArrayRef sizes, c10::IntArrayRef strides,
                      c10::ScalarType type) const override {
    return at::empty_strided(sizes, strides, c10::TensorOptions(torch_device()).dtype(type));
  }

  // With unified addressing, pinned memory has the same address on every device.
  std::shared_ptr<unsigned[]> allocate_host_words(size_t count) const override {
    const c10::DeviceGuard device_guard(torch_device());
    const auto words = std::make_shared<at::Tensor>(at::empty(
        {static_cast<int64_t>(count)}, c10::TensorOptions(c10::kInt).pinned_memory(true)));
    return {words, static_cast<unsigned*>(words->zero_().data_ptr())};
  }

 private:
  StreamGetter current_stream_;
};

class SimulatorBackend final : public Backend {
 public:
  explicit SimulatorBackend(ComputeCapability capability)
      : Backend(simulator::device(capability), c10::kCPU), stream_(device()) {
    const char* setting = std::getenv("STOKER_SIM_VARY_LAYOUTS");
    vary_layouts_ = setting && std::string_view(setting) == "1";
  }

  void enter(const std::function<void(StreamHandle)>& work) const override {
    const ContextScope context(device());
    const simulator::LibraryStreamScope library_stream(stream_.handle());
    work(stream_.handle());
  }

  at::Tensor allocate(c10::IntArrayRef sizes, c10::IntArrayRef strides,
                      c10::ScalarType type) const override {
    const std::shared_ptr<void> memory =
        simulator::allocate(at::detail::computeStorageNbytes(sizes, strides, elementSize(type)));
    return at::from_blob(
        memory.get(), sizes, strides, [memory](void*) {}, c10::TensorOptions(type));
  }

  std::shared_ptr<unsigned[]> allocate_host_words(size_t count) const override {
    const std::shared_ptr<void> memory = simulator::allocate(count * sizeof(unsigned));
    auto* words = static_cast<unsigned*>(memory.get());
    std::fill_n(words, count, 0);
    simulator::mark_written(words, count * sizeof(unsigned));
    return {memory, words};
  }

  void require_written(const at::Tensor& tensor, std::string_view what) const override {
    for_each_byte_run(tensor, [&](const void* data, size_t size) {
      simulator::require_written(data, size, what);
    });
  }

  void mark_written(const at::Tensor& tensor) const override {
    for_each_byte_run(tensor, simulator::mark_written);
  }

  void require_cuda_has(const artifact::Call& call, const artifact::Program& plan) const override {
    static constexpr std::string_view kFloatingOnly[] = {"aten.addbmm.",
                                                         "aten.addmm.",
                                                         "aten.addmv.",
                                                         "aten.baddbmm.",
                                                         "aten.bmm.",
                                                         "aten.conv",
                                                         "aten.dot.",
                                                         "aten.linear.",
                                                         "aten.matmul.",
                                                         "aten.mm.",
                                                         "aten.mv.",
                                                         "aten.vdot.",
                                                         "aten.tensordot.",
                                                         "aten._convolution",
                                                         "aten.bilinear.",
                                                         "aten.inner.",
                                                         "aten.linalg_matmul.",
                                                         "aten.linalg_multi_dot."};
    const auto names_call = [&](std::string_view prefix) { return call.op.starts_with(prefix); };
    // With one operand, `einsum` multiplies nothing.
    const auto* operands = call.op.starts_with("aten.einsum.") && call.arguments.size() > 1
                               ? call.arguments[1].value.as<artifact::Argument::List>()
                               : nullptr;
    if (!(operands && operands->size() > 1) && std::ranges::none_of(kFloatingOnly, names_call))
      return;
    for (const artifact::NamedArgument& argument : call.arguments) {
      for_each_buffer(argument.value, [&](artifact::BufferId buffer) {
        const artifact::DType dtype = plan.buffers[buffer].type.dtype;
        if (isIntegralType(scalar_type_of(dtype), /*includeBool=*/true)) {
          throw Error(fmt::format(
              "CUDA has no such operator for {}, so the simulator refuses it too.\nConvert its "
              "operands to a floating type.",
              name_of(dtype)));
        }
      });
    }
  }

  // Reverses the order of the axes in memory, and starts one element off alignment.
  void vary_layout(at::Tensor& result) const override {
    if (!vary_layouts_) return;
    std::vector<int64_t> strides;
    int64_t count = 1;
    for (const int64_t size : result.sizes()) {
      strides.push_back(count);
      count *= std::max<int64_t>(size, 1);
    }
    const at::Tensor memory = at::empty({count + 1}, result.options());
    result = memory.as_strided(result.sizes(), strides, 1).copy_(result);
  }

 private:
  static void for_each_byte_run(const at::Tensor& tensor,
                                const std::function<void(const void*, size_t)>& visit) {
    Layout memory = memory_of(tensor);
    memory.offset = 0;
    const auto* start = static_cast<const char*>(tensor.const_data_ptr());
    for_each_run(memory, [&](int64_t offset, int64_t size) { visit(start + offset, size); });
  }

  std::shared_ptr<void> register_memory(const at::Tensor& dense) const override {
    return simulator::register_memory(dense.const_data_ptr(), dense.nbytes());
  }

  Stream stream_;
  bool vary_layouts_ = false;
};

std::unique_ptr<Backend> open_cuda(std::optional<int> index) {
  const Driver& driver = Driver::cuda();
  // Python loads the library with local symbols, so ask it and not the process.
  void* library = dlopen("libtorch_cuda.so", RTLD_NOW);
  void* current_stream = library ? dlsym(library, "aoti_torch_get_current_cuda_stream") : nullptr;
  if (!current_stream) {
    throw Error(
        "this LibTorch has no CUDA support: libtorch_cuda.so cannot be loaded.\nUse a CUDA build "
        "of PyTorch, or the device \"sim\".");
  }
  if (index && *index >= driver.device_count()) {
    throw Error(fmt::format("there is no device cuda:{}; the driver sees {} GPU(s)", *index,
                            driver.device_count()));
  }
  at::globalContext().lazyInitDevice(c10::kCUDA);
  if (!index) index = c10::impl::VirtualGuardImpl(c10::kCUDA).getDevice().index();
  return std::make_unique<CudaBackend>(driver, static_cast<c10::DeviceIndex>(*index),
                                       reinterpret_cast<CudaBackend::StreamGetter>(current_stream));
}

}  // namespace

std::unique_ptr<Backend> Backend::open(std::string_view name, const artifact::Bundle& bundle) {
  if (name == "sim") {
    constexpr artifact::Architecture kAnyGpu{.number = 80};
    const int number = bundle.architectures.empty()
                           ? bundle.ptx_architecture.value_or(kAnyGpu).number
                           : bundle.architectures.back().number;
    return std::make_unique<SimulatorBackend>(ComputeCapability{number / 10, number % 10});
  }
  if (name == "cuda") return open_cuda(std::nullopt);
  if (constexpr std::string_view kPrefix = "cuda:"; name.starts_with(kPrefix)) {
    const char* end = name.data() + name.size();
    int index = -1;
    if (std::from_chars(name.data() + kPrefix.size(), end, index).ptr == end && index >= 0) {
      return open_cuda(index);
    }
  }
  throw UsageError(fmt::format("\"{}\" is not a device. Use cuda, cuda:N or sim.", name));
}

DeviceTensor Backend::copy(const at::Tensor& source, c10::IntArrayRef strides) const {
  at::Tensor result = allocate(source.sizes(), strides, source.scalar_type());
  result.copy_(source);
  mark_written(result);
  return {std::move(result)};
}

DeviceTensor Backend::conform(at::Tensor source, c10::IntArrayRef strides) const {
  // The conjugate and negative bits are arithmetic that has not been done yet.
  const bool usable = source.device() == torch_device_ && source.numel() > 0 && !source.is_conj() &&
                      !source.is_neg() && !source._is_zerotensor() &&
                      has_strides(source, strides) &&
                      reinterpret_cast<uintptr_t>(source.const_data_ptr()) % kAlignment == 0;
  if (!usable) return copy(source, strides);
  std::shared_ptr<void> registration = register_memory(source);
  return {std::move(source), std::move(registration)};
}

}  // namespace stoker::client
