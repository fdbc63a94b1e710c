// The race detector keeps one record for each cell. Here it meets random programs, and must agree
// with the definition of a race, applied to every pair of accesses.

#include <random>

#include "tests/client/simulator/harness.h"

namespace stoker::client {
namespace {

using RandomRaces = EitherOrderTest;
INSTANTIATE_TEST_SUITE_P(Orders, RandomRaces, testing::Values("forward", "reverse"));

enum Kind { kRead, kWrite, kAtomic };

// Made by one thread in one of six steps. A shuffle follows even steps, and a barrier odd ones.
struct Access {
  int block, thread, step, kind, offset, size;
};

const std::string kInterpreter = kernel_source("char* data, const int* script, int count", R"(
    for (int step = 0; step < 6; ++step) {
      for (const int* a = script; a != script + 6 * count; a += 6) {
        if (a[0] != blockIdx.x || a[1] != threadIdx.x || a[2] != step) continue;
        char* at = data + a[4];
        char* own = data + 32 + 16 * i;
        if (a[3] == 2) atomicMax(reinterpret_cast<unsigned*>(at), 1u);
        else if (a[3] == 1) copy(at, own, a[5]);
        else copy(own, at, a[5]);
      }
      if (step % 2 == 0) __shfl_xor_sync(0xf, 0, 1); else __syncthreads();
    })",
                                               R"(
    __device__ void copy(char* to, const char* from, int size) {
      if (size == 1) *to = *from;
      if (size == 4) *(int*)to = *(const int*)from;
      if (size == 16) *(Vector<int, 4>*)to = *(const Vector<int, 4>*)from;
    })");

bool race(const Access& a, const Access& b) {
  const bool overlap = a.offset < b.offset + b.size && b.offset < a.offset + a.size;
  const bool commute = a.kind == b.kind && a.kind != kWrite;
  const bool ordered = a.block == b.block && (a.thread == b.thread || a.step / 2 != b.step / 2);
  return overlap && !commute && !ordered;
}

TEST_P(RandomRaces, AgreeWithTheDefinition) {
  const Kernel kernel = load(kInterpreter, {8, 8, 4});
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  int racy_programs = 0;
  for (int program = 0; program < 3000; ++program) {
    std::vector<Access> script(2 + below(6));
    for (Access& access : script) {
      const int kind = std::max(0, below(5) - 2);
      const int size = kind == kAtomic ? 4 : 1 << (2 * below(3));
      access = {below(5) / 4, below(3), below(6), kind, below(32 / size) * size, size};
    }
    bool racy = false;
    for (const Access& a : script) {
      for (const Access& b : script) racy |= race(a, b);
    }
    racy_programs += racy ? 1 : 0;

    void* data = holding(std::vector<char>(32 + 16 * 8));
    void* accesses = holding(script);
    int count = static_cast<int>(script.size());
    void* parameters[] = {&data, &accesses, &count};
    ASSERT_THAT(error_of([&] { kernel.launch({2}, {4}, nullptr, parameters); }),
                testing::HasSubstr(racy ? "data race" : "no error"))
        << "program " << program;
  }
  EXPECT_THAT(racy_programs, testing::AllOf(testing::Gt(500), testing::Lt(2500)));
}

}  // namespace
}  // namespace stoker::client
