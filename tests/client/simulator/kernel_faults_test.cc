// Each test plants a fault in a kernel, and expects to be told what and where.

#include <climits>
#include <cmath>

#include "tests/client/simulator/harness.h"

namespace stoker::client {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using Races = EitherOrderTest;
INSTANTIATE_TEST_SUITE_P(Orders, Races, testing::Values("forward", "reverse"));

const std::string kCopy =
    kernel_source("float* out, const float* in, int shift", "out[i] = in[i + shift];");

TEST_F(SimulatorTest, OutOfBoundsAccess) {
  EXPECT_EQ(
      fault(kCopy, {2}, {32}, unwritten<float>(63), ones(64), 0),
      "cannot run kernel k (CUDA_ERROR_ILLEGAL_ADDRESS): block (1, 0, 0), thread (31, 0, 0): "
      "out-of-bounds write of 4 bytes at offset 252 of parameter 0 (out), which has 252 bytes");
  EXPECT_THAT(fault(kCopy, {1}, {32}, unwritten<float>(32), ones(32), -1),
              HasSubstr("out-of-bounds read of 4 bytes at offset -4 of parameter 1 (in)"));
  EXPECT_THAT(fault(kCopy, {1}, {1}, unwritten<float>(1), static_cast<float*>(nullptr), 0),
              HasSubstr("out-of-bounds read of 4 bytes at address 0x0"));
}

TEST_F(SimulatorTest, OverrunIntoTheNextParameter) {
  std::vector<float> both(64);
  const auto in = simulator::register_memory(both.data(), 128);
  const auto out = simulator::register_memory(&both[32], 128);
  EXPECT_THAT(fault(kCopy, {1}, {1}, &both[32], both.data(), 40),
              HasSubstr("out-of-bounds read of 4 bytes at offset 160 of parameter 1 (in)"));
}

TEST_F(SimulatorTest, VectorThatStraddlesTheEnd) {
  // The helper is not marked inline: a store of a call's result must be checked too.
  EXPECT_THAT(
      fault(kernel_source("float* out", "reinterpret_cast<Vector<float, 4>*>(out)[i] = f(i);",
                          "__device__ Vector<float, 4> f(float x) { return {x, x, x, x}; }"),
            {1}, {2}, unwritten<float>(7)),
      HasSubstr("out-of-bounds write of 16 bytes at offset 16"));
}

TEST_F(SimulatorTest, OutOfBoundsSharedAndLocalArrays) {
  const std::string source = kernel_source("float* out, int which, int at", R"(
      __shared__ float a[1024], b[1024];
      float local[4] = {};
      a[0] = b[0] = 1;
      float* p = which == 0 ? a : b;
      if (which < 2) *out = p[at]; else *out = local[at];)");
  EXPECT_THAT(fault(source, {1}, {1}, ones(1), 0, 1024),
              HasSubstr("out-of-bounds read of 4 bytes at offset 4096 of shared array a"));
  EXPECT_THAT(fault(source, {1}, {1}, ones(1), 1, 1024), HasSubstr("4096 of shared array b"));
  EXPECT_THAT(fault(source, {1}, {1}, ones(1), 2, 4), HasSubstr("out-of-bounds index 4"));
}

TEST_F(SimulatorTest, MisalignedVectorAccess) {
  const std::string source = kernel_source("float* out, const float* in", R"(
      const auto v = *reinterpret_cast<const Vector<float, 4>*>(in);
      *reinterpret_cast<Vector<float, 4>*>(out) = {v.lane[0], v.lane[0], 0, 0};)");
  EXPECT_EQ(fault(source, {1}, {1}, ones(8) + 4, ones(8) + 4), "no error");
  for (const int shift : {1, 2, 3}) {
    EXPECT_THAT(fault(source, {1}, {1}, ones(8), ones(8) + shift),
                AllOf(HasSubstr("misaligned"), HasSubstr("(in)"), HasSubstr("multiple of 16")));
    EXPECT_THAT(fault(source, {1}, {1}, ones(8) + shift, ones(8)),
                AllOf(HasSubstr("misaligned"), HasSubstr("(out)"), HasSubstr("multiple of 16")));
  }
}

TEST_F(SimulatorTest, UnwrittenOutput) {
  auto* out = unwritten<float>(100);
  run(kCopy, {1}, {99}, out, ones(100), 0);
  EXPECT_EQ(error_of([&] { simulator::require_written(out, 400, "output 0"); }),
            "output 0 is incomplete: byte 396 of its 400 was never written");
  EXPECT_TRUE(std::isnan(out[99]));
  EXPECT_THAT(fault(kCopy, {1}, {100}, ones(100), out, 0),
              HasSubstr("read of never-written memory at offset 396 of parameter 1 (in)"));
}

TEST_F(SimulatorTest, ReusedBufferIsUnwrittenAgain) {
  float* in = ones(64);
  simulator::mark_unwritten(in + 17, 4);
  EXPECT_THAT(fault(kCopy, {1}, {64}, ones(64), in, 0),
              HasSubstr("never-written memory at offset 68"));
}

TEST_F(SimulatorTest, SharedMemoryDoesNotSurviveItsBlock) {
  EXPECT_THAT(fault(kernel_source("float* out",
                                  "__shared__ float s[1]; if (i == 0) s[0] = 1; out[i] = s[0];"),
                    {2}, {1}, ones(2)),
              AllOf(HasSubstr("block (1, 0, 0)"), HasSubstr("never-written")));
}

TEST_F(SimulatorTest, WriteThroughConst) {
  EXPECT_THAT(
      fault(kernel_source("const float* in", "const_cast<float*>(in)[i] = 2;"), {1}, {1}, ones(1)),
      HasSubstr("write through a pointer to const"));
}

TEST_P(Races, MissingBarrier) {
  const std::string source = kernel_source("float* out, int skipped", R"(
      __shared__ float s[64];
      s[i] = i;
      if (skipped != 1) __syncthreads();
      out[i] = s[0];
      if (skipped != 2) __syncthreads();
      s[i] = 0;)");
  EXPECT_EQ(fault(source, {1}, {64}, ones(64), 0), "no error");
  // In forward order the first of these even gives the right values.
  for (const int skipped : {1, 2}) {
    EXPECT_THAT(fault(source, {1}, {64}, ones(64), skipped),
                AllOf(HasSubstr("offset 0 of shared array s"), HasSubstr("Is a barrier missing?")));
  }
}

TEST_P(Races, AShuffleIsNoBarrier) {
  EXPECT_THAT(fault(kernel_source("float* out", R"(
                        out[i] = i;
                        const int other = __shfl_xor_sync(0xffffffff, i, 1);
                        out[32 + i] = out[other];)"),
                    {1}, {32}, ones(64)),
              HasSubstr("data race: this read and the write by"));
}

TEST_P(Races, InPlaceShift) {
  float* data = ones(3);
  EXPECT_THAT(fault(kCopy, {1}, {2}, data, data, 1), HasSubstr("data race"));
  EXPECT_THAT(fault(kCopy, {2}, {1}, data, data, 1),
              AllOf(HasSubstr("data race"), HasSubstr("block (0, 0, 0), thread"),
                    HasSubstr("block (1, 0, 0), thread"), HasSubstr("Nothing orders two blocks")));
}

TEST_P(Races, ABarrierDoesNotOrderBlocks) {
  EXPECT_THAT(fault(kernel_source("float* out", R"(
                        const float x = out[0];
                        __syncthreads();
                        if (i == 0) out[0] = x + 1;)"),
                    {2}, {2}, ones(1)),
              HasSubstr("Nothing orders two blocks"));
}

TEST_P(Races, AScalarInsideAnotherThreadsVector) {
  EXPECT_THAT(fault(kernel_source("float* out", R"(
                        if (i == 0) *reinterpret_cast<Vector<float, 4>*>(out) = {};
                        else out[3] = 1;)"),
                    {1}, {2}, ones(4)),
              HasSubstr("data race: this write and the write by"));
}

TEST_P(Races, APlainReadOfAnAtomicWord) {
  EXPECT_THAT(fault(kernel_source("unsigned* w", "if (i == 0) w[1] = w[0]; else atomicMax(w, 1u);"),
                    {1}, {2}, holding<unsigned>({0, 0})),
              AllOf(HasSubstr("data race"), HasSubstr("atomic update")));
}

TEST_P(Races, Divergence) {
  const std::string source = kernel_source("int* out, int which", R"(
      if (which == 0 && i == 5) return;
      if (which == 1 && i == 5) __syncthreads();
      __syncthreads();
      if (which == 2 && i == 5) return;
      out[i] = __shfl_xor_sync(which == 3 ? 0xffff : 0xffffffff, i, 1);)");
  auto* out = unwritten<int>(64);
  EXPECT_THAT(fault(source, {1}, {64}, out, 0),
              HasSubstr("barrier: the one at line 5 waits for thread (5, 0, 0), which has exited"));
  EXPECT_THAT(fault(source, {1}, {64}, out, 1), HasSubstr("which is at a barrier at line 4"));
  EXPECT_THAT(fault(source, {1}, {64}, out, 2),
              HasSubstr("divergent shuffle: the one at line 7 waits for lane 5, which has exited"));
  EXPECT_THAT(fault(source, {1}, {64}, out, 3), HasSubstr("its mask is 0x0000ffff"));
  EXPECT_THAT(fault(source, {1}, {48}, out, 4), HasSubstr("lane 16, which is past the end"));
  EXPECT_EQ(fault(source, {1}, {64}, out, 4), "no error");
}

TEST_F(SimulatorTest, UndefinedBehaviour) {
  const std::string source = kernel_source("int* out, int sign, int a, int b", R"(
      *out = sign == '+' ? a + b : sign == '-' ? a - b : sign == '*' ? a * b : sign == '/' ? a / b :
             sign == '%' ? a % b : sign == '<' ? a << b : -a;)");
  const auto result = [&](int sign, int a, int b) {
    return fault(source, {1}, {1}, unwritten<int>(1), sign, a, b);
  };
  EXPECT_THAT(result('+', INT_MAX, 1), HasSubstr("line 3: 2147483647 + 1 overflows 'int'"));
  EXPECT_THAT(result('-', INT_MIN, 1), HasSubstr("-2147483648 - 1 overflows"));
  EXPECT_THAT(result('*', 65536, 32768), HasSubstr("65536 * 32768 overflows"));
  EXPECT_THAT(result('/', INT_MIN, -1), HasSubstr("-2147483648 / -1 overflows"));
  EXPECT_THAT(result('/', 1, 0), HasSubstr("division by zero"));
  EXPECT_THAT(result('%', 1, 0), HasSubstr("division by zero"));
  EXPECT_THAT(result('<', 1, 32), HasSubstr("shift of 'int' by 32"));
  EXPECT_THAT(result('n', INT_MIN, 0), HasSubstr("overflows"));
  EXPECT_EQ(result('*', 65536, 32767), "no error");
  EXPECT_THAT(fault(kernel_source("int* out, const bool* in", "*out = *in;"), {1}, {1},
                    unwritten<int>(1), holding<char>({2})),
              HasSubstr("2 is not a valid 'bool'"));
}

}  // namespace
}  // namespace stoker::client
