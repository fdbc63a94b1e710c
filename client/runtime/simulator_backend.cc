#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <deque>
#include <exception>
#include <mutex>
#include <utility>

#include "artifact/host/environment.h"
#include "client/driver/graph.h"
#include "client/driver/simulator.h"
#include "client/runtime/backend.h"
#include "client/runtime/cuda_limits.h"
#include "client/runtime/tensors.h"

namespace stoker::client {
namespace {

using Claim = std::shared_ptr<void>;

// ATen's CPU operators run at once, so while a stream is captured they are put off, as host nodes
// of the graph. So is the book-keeping around them: a replay is checked as strictly as a call.
class SimulatorRecorder final : public Recorder {
 public:
  static inline thread_local SimulatorRecorder* active = nullptr;

  explicit SimulatorRecorder(const Device& device) : device_(device), stream_(device) {}

  size_t record(StreamWork work) override {
    const std::unique_lock lock(capture_mutex());
    const simulator::LibraryStreamScope library_stream(stream_.handle());
    const std::unique_ptr<SimulatorRecorder, void (*)(SimulatorRecorder*)> activation(
        active = this, [](SimulatorRecorder*) { active = nullptr; });
    graphs_.emplace_back(device_, stream_.handle(), [&] { work(stream_.handle()); });
    return graphs_.size() - 1;
  }

  // A host node's failure is the cause of whatever a later kernel reports.
  void replay(size_t graph, StreamHandle stream) override {
    try {
      graphs_[graph].launch(stream);
    } catch (const Error&) {
      for (const std::shared_ptr<Claim>& claim : claims_) claim->reset();
      if (!failure_) throw;
    }
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

  void put_off(std::function<void()> work) {
    nodes_.emplace_back([this, work = std::move(work)] {
      try {
        work();
      } catch (const std::exception&) {
        if (!failure_) failure_ = std::current_exception();
      }
    });
    const auto run = [](void* node) { (*static_cast<std::function<void()>*>(node))(); };
    queue_on_host(device_, stream_.handle(), run, &nodes_.back());
  }

  // Each replay finds it as fresh as the capture did.
  void keep(const std::shared_ptr<void>& memory, size_t size) {
    put_off([memory, size] { simulator::mark_unwritten(memory.get(), size); });
  }

  // A kernel's fault ends a replay before the node that would release it.
  void release_on_fault(std::shared_ptr<Claim> claim) { claims_.push_back(std::move(claim)); }

 private:
  Device device_;
  Stream stream_;
  std::deque<std::function<void()>> nodes_;
  std::vector<std::shared_ptr<Claim>> claims_;
  std::vector<Graph> graphs_;
  std::exception_ptr failure_;
};

void in_stream_order(std::function<void()> work) {
  if (SimulatorRecorder::active) return SimulatorRecorder::active->put_off(std::move(work));
  work();
}

void for_each_byte_run(const at::Tensor& tensor,
                       const std::function<void(const void*, size_t)>& visit) {
  Layout memory = memory_of(tensor);
  memory.offset = 0;
  const auto* start = static_cast<const char*>(tensor.const_data_ptr());
  for_each_run(memory, [&](int64_t offset, int64_t size) { visit(start + offset, size); });
}

void mark_written(const at::Tensor& tensor) { for_each_byte_run(tensor, simulator::mark_written); }

void require_written_now(const at::Tensor& tensor, std::string_view what) {
  for_each_byte_run(
      tensor, [&](const void* data, size_t size) { simulator::require_written(data, size, what); });
}

std::vector<Value> run_checked(const SimulatedCall& call) {
  for (const auto& [name, tensor, written] : call.operands) {
    require_cuda_alignment(call.op, name, memory_of(tensor));
    if (!written) require_written_now(tensor, "its argument " + std::string(name));
  }
  std::vector<Value> results = call.run();
  for (const SimulatedCall::Operand& operand : call.operands) {
    if (operand.written) mark_written(operand.tensor);
  }
  return results;
}

// Reverses the order of the axes in memory, and starts one element off alignment.
at::Tensor in_another_layout(const at::Tensor& tensor) {
  std::vector<int64_t> strides;
  int64_t count = 1;
  for (const int64_t size : tensor.sizes()) {
    strides.push_back(count);
    count *= std::max<int64_t>(size, 1);
  }
  const at::Tensor memory = at::empty({count + 1}, tensor.options());
  return memory.as_strided(tensor.sizes(), strides, 1).copy_(tensor);
}

class SimulatorBackend final : public Backend {
 public:
  explicit SimulatorBackend(Device device) : Backend(std::move(device), c10::kCPU) {
    vary_layouts_ = artifact::environment_variable("STOKER_SIM_VARY_LAYOUTS") == "1";
  }

  bool simulated() const override { return true; }

  void enter(StreamWork work) const override {
    const ContextScope context(device());
    StreamHandle stream = simulator::library_stream();
    const simulator::LibraryStreamScope library_stream(stream);
    work(stream);
  }

  std::unique_ptr<Recorder> make_recorder() const override {
    return std::make_unique<SimulatorRecorder>(device());
  }

  at::Tensor allocate(c10::IntArrayRef sizes, c10::IntArrayRef strides,
                      c10::ScalarType type) const override {
    const size_t size = at::detail::computeStorageNbytes(sizes, strides, elementSize(type));
    const std::shared_ptr<void> memory = simulator::allocate(size);
    if (SimulatorRecorder::active) SimulatorRecorder::active->keep(memory, size);
    return at::from_blob(
        memory.get(), sizes, strides, [memory](void*) {}, c10::TensorOptions(type));
  }

  std::shared_ptr<unsigned[]> allocate_host_words(size_t count) const override {
    const auto words = std::make_shared<unsigned[]>(count);
    const auto registration = simulator::register_memory(words.get(), count * sizeof(unsigned));
    return {words.get(), [words, registration](unsigned*) {}};
  }

  void copy_into(const at::Tensor& destination, const at::Tensor& source) const override {
    in_stream_order([=] { mark_written(destination.copy_(source)); });
  }

  void fill_with_zeros(const at::Tensor& tensor) const override {
    in_stream_order([=] { mark_written(tensor.zero_()); });
  }

  // Callers see CPU tensors, which they have no way to move between simulated GPUs.
  bool can_address(const at::Tensor& tensor) const override {
    return Backend::can_address(tensor) &&
           !simulator::is_on_another_device(tensor.const_data_ptr(), device());
  }

  void require_cuda_has(const artifact::Call& call, const artifact::Program& plan) const override {
    require_cuda_operator(call, plan);
  }

  void require_written(const at::Tensor& tensor, std::string_view what) const override {
    in_stream_order([tensor, what = std::string(what)] { require_written_now(tensor, what); });
  }

  std::shared_ptr<void> claim(void* data, size_t size) const override {
    const auto part = std::make_shared<Claim>();
    if (SimulatorRecorder::active) SimulatorRecorder::active->release_on_fault(part);
    in_stream_order([=] { *part = simulator::claim(data, size); });
    return {data, [part](void*) {
              try {
                in_stream_order([part] { part->reset(); });
              } catch (const Error&) {  // the capture has failed, and will say so when it ends
              }
            }};
  }

  std::vector<Value> simulate(
      const SimulatedCall& call,
      c10::function_ref<std::vector<Value>()> allocate_results) const override {
    if (SimulatorRecorder::active) return put_off(call, allocate_results());
    std::vector<Value> results = run_checked(call);
    for (Value& result : results) {
      auto* tensor = std::get_if<at::Tensor>(&result);
      if (vary_layouts_ && tensor) *tensor = in_another_layout(*tensor);
    }
    return results;
  }

 private:
  static std::vector<Value> put_off(const SimulatedCall& call, std::vector<Value> places) {
    in_stream_order([call, places] {
      const std::vector<Value> results = run_checked(call);
      for (size_t i = 0; i < places.size(); ++i) {
        const auto* place = std::get_if<at::Tensor>(&places[i]);
        if (place) mark_written(place->copy_(to_tensor(results.at(i))));
      }
    });
    return places;
  }

  std::shared_ptr<void> register_memory(const at::Tensor& dense) const override {
    return simulator::register_memory(dense.const_data_ptr(), dense.nbytes());
  }

  bool vary_layouts_ = false;
};

}  // namespace

std::unique_ptr<Backend> open_simulator(int index, const artifact::Bundle& bundle) {
  constexpr artifact::Architecture kAnyGpu{.number = 80};
  const int number = bundle.architectures.empty() ? bundle.ptx_architecture.value_or(kAnyGpu).number
                                                  : bundle.architectures.back().number;
  return std::make_unique<SimulatorBackend>(simulator::device({number / 10, number % 10}, index));
}

}  // namespace stoker::client
