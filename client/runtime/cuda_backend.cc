#include <ATen/Context.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/InferenceMode.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <array>
#include <cstddef>
#include <exception>
#include <mutex>
#include <utility>

#include "client/runtime/backend.h"

namespace stoker::client {
namespace {

// Stoker is built without CUDA's headers and PyTorch's CUDA library, so that one build runs with
// either kind of LibTorch. What it needs of that library is looked up by name.
template <class Function>
Function* torch_cuda(const char* symbol) {
  // Python loads the library with local symbols, so ask it and not the process.
  static void* const library = dlopen("libtorch_cuda.so", RTLD_NOW);
  if (!library) {
    throw Error(
        "this LibTorch has no CUDA support: libtorch_cuda.so cannot be loaded.\nUse a CUDA build "
        "of PyTorch, or the device \"sim\".");
  }
  void* address = dlsym(library, symbol);
  if (!address) {
    throw Error(fmt::format("libtorch_cuda.so has no {}.\nUse PyTorch 2.11 to 2.16.", symbol));
  }
  return reinterpret_cast<Function*>(address);
}

// Captures with `at::cuda::CUDAGraph`, which alone can keep what cuBLAS, cuDNN and attention
// allocate meanwhile in a pool of its own. The names are mangled, so they check the parameters too.
class CudaRecorder final : public Recorder {
 public:
  explicit CudaRecorder(const Backend& backend)
      : index_(backend.torch_device().index()), stream_(new_stream(backend.device())) {}
  CudaRecorder(const CudaRecorder&) = delete;
  CudaRecorder& operator=(const CudaRecorder&) = delete;

  ~CudaRecorder() override {
    const std::unique_lock lock(capture_mutex());
    for (const std::unique_ptr<TorchGraph>& graph : graphs_) destroy_(graph.get());
  }

  size_t record(StreamWork work) override {
    const std::unique_lock lock(capture_mutex());
    void* guard = nullptr;
    if (enter_stream_(stream_, index_, &guard) != 0) {
      throw Error("PyTorch could not switch streams");
    }
    const std::unique_ptr<void, int32_t (*)(void*)> on_stream(guard, leave_stream_);

    // It is leaked if PyTorch throws, because the allocator may then still refer to it.
    auto* graph = new TorchGraph;
    begin(graph);
    std::exception_ptr failure;
    try {
      work(stream_);
    } catch (...) {
      failure = std::current_exception();
    }
    capture_end_(graph);
    graphs_.emplace_back(graph);
    if (failure) std::rethrow_exception(failure);
    return graphs_.size() - 1;
  }

  void replay(size_t graph, StreamHandle /*current*/) override { replay_(graphs_[graph].get()); }

 private:
  // The class has under 1,000 bytes in 2.11 to 2.16.
  struct TorchGraph {
    alignas(std::max_align_t) std::array<std::byte, 4096> bytes;
  };
  static constexpr int kThreadLocalMode = 1;  // other threads may go on allocating

  // PyTorch keeps a cuBLAS workspace for each stream. That of a stream which only ever captures is
  // allocated in our pool, where `torch.compile` cannot free it under our graphs. The stream is
  // never destroyed, since a new one at its address would inherit the workspace.
  static StreamHandle new_stream(const Device& device) { return (new Stream(device))->handle(); }

  void begin(TorchGraph* graph) const {
    // The first capture makes tensors in the generator, which later ones must be able to write.
    const c10::InferenceMode ordinary_tensors(false);
    const at::AutoDispatchBelowADInplaceOrView no_tracking;
    construct_(graph, /*keep_graph=*/false);
    capture_begin_(graph, graphs_.empty() ? c10::MempoolId_t{0, 0} : pool_(graphs_.front().get()),
                   kThreadLocalMode);
  }

  using Method = void(TorchGraph*);
  int32_t (*enter_stream_)(void*, int32_t, void**) =
      torch_cuda<int32_t(void*, int32_t, void**)>("aoti_torch_create_cuda_stream_guard");
  int32_t (*leave_stream_)(void*) =
      torch_cuda<int32_t(void*)>("aoti_torch_delete_cuda_stream_guard");
  void (*construct_)(TorchGraph*,
                     bool) = torch_cuda<void(TorchGraph*, bool)>("_ZN2at4cuda9CUDAGraphC1Eb");
  void (*capture_begin_)(TorchGraph*, c10::MempoolId_t, int) =
      torch_cuda<void(TorchGraph*, c10::MempoolId_t, int)>(
          "_ZN2at4cuda9CUDAGraph13capture_beginESt4pairIyyE21cudaStreamCaptureMode");
  c10::MempoolId_t (*pool_)(TorchGraph*) =
      torch_cuda<c10::MempoolId_t(TorchGraph*)>("_ZN2at4cuda9CUDAGraph4poolEv");
  Method* capture_end_ = torch_cuda<Method>("_ZN2at4cuda9CUDAGraph11capture_endEv");
  Method* replay_ = torch_cuda<Method>("_ZN2at4cuda9CUDAGraph6replayEv");
  Method* destroy_ = torch_cuda<Method>("_ZN2at4cuda9CUDAGraphD1Ev");

  int32_t index_;
  StreamHandle stream_;
  std::vector<std::unique_ptr<TorchGraph>> graphs_;
};

class CudaBackend final : public Backend {
 public:
  using StreamGetter = int32_t(int32_t device, void** stream);

  CudaBackend(const Driver& driver, c10::DeviceIndex index, StreamGetter* current_stream)
      : Backend(Device(driver, index), c10::Device(c10::kCUDA, index)),
        current_stream_(current_stream) {}

  void enter(StreamWork work) const override {
    const c10::DeviceGuard device_guard(torch_device());
    const ContextScope context(device());
    void* stream = nullptr;
    if (current_stream_(torch_device().index(), &stream) != 0) {
      throw Error("PyTorch could not give its current CUDA stream");
    }
    work(static_cast<StreamHandle>(stream));
  }

  std::unique_ptr<Recorder> make_recorder() const override {
    return std::make_unique<CudaRecorder>(*this);
  }

  // With unified addressing, pinned memory has the same address on every device.
  std::shared_ptr<unsigned[]> allocate_host_words(size_t count) const override {
    const c10::DeviceGuard device_guard(torch_device());
    const auto words = std::make_shared<at::Tensor>(at::empty(
        {static_cast<int64_t>(count)}, c10::TensorOptions(c10::kInt).pinned_memory(true)));
    return {words, static_cast<unsigned*>(words->zero_().data_ptr())};
  }

 private:
  StreamGetter* current_stream_;
};

}  // namespace

std::unique_ptr<Backend> open_cuda(std::optional<int> index) {
  const Driver& driver = Driver::cuda();
  auto* const current_stream =
      torch_cuda<CudaBackend::StreamGetter>("aoti_torch_get_current_cuda_stream");
  if (index && *index >= driver.device_count()) {
    throw Error(fmt::format("there is no device cuda:{}; the driver sees {} GPU(s)", *index,
                            driver.device_count()));
  }
  at::globalContext().lazyInitDevice(c10::kCUDA);
  if (!index) index = c10::impl::VirtualGuardImpl(c10::kCUDA).getDevice().index();
  return std::make_unique<CudaBackend>(driver, static_cast<c10::DeviceIndex>(*index),
                                       current_stream);
}

}  // namespace stoker::client
