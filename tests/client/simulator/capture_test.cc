// Events, stream capture, several GPUs and arenas.

#include <thread>

#include "client/driver/graph.h"
#include "tests/client/simulator/harness.h"

namespace stoker::client {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class CaptureTest : public SimulatorTest {
 protected:
  void add(void* data, float amount, StreamHandle stream, unsigned threads = 1) const {
    void* parameters[] = {static_cast<void*>(&data), &amount};
    add_.launch({}, {threads}, stream, parameters);
  }

  std::string error_in_capture(const std::function<void()>& work) const {
    return error_of([&] { Graph(device_, first_.handle(), work); });
  }

  Kernel add_ = load(kernel_source("float* x, float amount", "x[i] += amount;"), {8, 4});
  Stream first_{device_};
  Stream second_{device_};
  float* x_ = ones(1);
};

TEST_F(CaptureTest, AGraphRunsOnlyWhenLaunchedAndKeepsItsParameters) {
  const Graph graph(device_, first_.handle(), [&] {
    EXPECT_TRUE(is_capturing(device_, first_.handle()));
    add(x_, 2, first_.handle());
    queue_on_host(device_, first_.handle(), [](void* x) { *static_cast<float*>(x) *= 10; }, x_);
    add(x_, 3, first_.handle());
  });
  EXPECT_FALSE(is_capturing(device_, first_.handle()));
  EXPECT_THAT(values(x_, 1), ElementsAre(1));
  graph.launch(second_.handle());
  graph.launch(second_.handle());
  EXPECT_THAT(values(x_, 1), ElementsAre(353));
  EXPECT_THAT(error_of([&] { graph.launch(first_.handle()); }), HasSubstr("wrong stream"));
}

TEST_F(CaptureTest, AGraphDoesNotKeepItsMemoryAlive) {
  std::shared_ptr<void> memory = simulator::allocate(4);
  const Graph graph(device_, first_.handle(), [&] { add(memory.get(), 1, first_.handle()); });
  memory.reset();
  EXPECT_THAT(error_of([&] { graph.launch(first_.handle()); }), HasSubstr("freed memory"));
}

TEST_F(CaptureTest, WhatCudaForbidsSpoilsTheCapture) {
  const Event event(device_);
  const Graph other(device_, second_.handle(), [] {});
  const std::function<void()> forbidden[] = {
      [&] { synchronize(device_, first_.handle()); },
      [&] { synchronize(device_, second_.handle()); },
      [&] { device_.synchronize(); },
      [&] { event.order_before(first_.handle()); },
      [&] { other.launch(first_.handle()); },
  };
  for (const auto& action : forbidden) {
    EXPECT_THAT(
        error_in_capture([&] { EXPECT_THAT(error_of(action), HasSubstr("is being captured")); }),
        HasSubstr("CUDA_ERROR_STREAM_CAPTURE_INVALIDATED"));
  }
  EXPECT_THAT(error_of([&] { Graph(device_, nullptr, [] {}); }), HasSubstr("cannot be captured"));
  EXPECT_EQ(error_in_capture([&] { add(x_, 1, first_.handle()); }), "no error");
}

TEST_F(CaptureTest, AnotherThreadMayWaitForItsStreamButNotForTheGpu) {
  const auto on_another_thread = [&](const std::function<void()>& action) {
    return error_in_capture([&] { std::jthread([&] { error_of(action); }); });
  };
  EXPECT_EQ(on_another_thread([&] { synchronize(device_, second_.handle()); }), "no error");
  EXPECT_THAT(on_another_thread([&] { device_.synchronize(); }), HasSubstr("INVALIDATED"));
}

TEST_F(CaptureTest, AnEventOrdersOnlyTheWorkBeforeIt) {
  const Event event(device_);
  add(x_, 1, first_.handle());
  event.record(first_.handle());
  event.order_before(second_.handle());
  EXPECT_EQ(error_of([&] { add(x_, 1, second_.handle()); }), "no error");
  event.order_before(first_.handle());
  EXPECT_THAT(error_of([&] { add(x_, 1, first_.handle()); }), HasSubstr("wrong stream"));
}

TEST_F(CaptureTest, MemoryBelongsToOneGpu) {
  const Device other = simulator::device({8, 0}, 1);
  const ContextScope scope(other);
  const std::shared_ptr<void> memory = simulator::allocate(4);
  const ContextScope back(device_);
  EXPECT_THAT(error_of([&] { add(memory.get(), 1, nullptr); }),
              HasSubstr("is memory of GPU " + std::to_string(other.ordinal())));
}

TEST_F(CaptureTest, APartOfAnAllocationIsABufferOfItsOwn) {
  float* const arena = unwritten<float>(128);
  const auto fault_in = [&](unsigned threads) {
    return error_of([&] { add(arena, 1, nullptr, threads); });
  };
  std::shared_ptr<void> part = simulator::claim(arena, 256);
  const std::shared_ptr<void> neighbour = simulator::claim(arena + 64, 256);
  simulator::mark_written(arena, 256);
  simulator::mark_written(arena + 64, 256);
  EXPECT_EQ(fault_in(64), "no error");
  EXPECT_THAT(fault_in(65), HasSubstr("out-of-bounds read of 4 bytes at offset 256"));
  EXPECT_THAT(error_of([&] { part = simulator::claim(arena + 63, 4); }), HasSubstr("still in use"));
  part.reset();
  EXPECT_THAT(fault_in(1), HasSubstr("never-written"));
  part = simulator::claim(arena, 4);
  EXPECT_THAT(fault_in(1), HasSubstr("never-written"));
}

}  // namespace
}  // namespace stoker::client
