// Correct kernels give the right values, and no fault.

#include <sys/mman.h>

#include <cmath>
#include <cstdint>
#include <numeric>

#include "tests/client/simulator/harness.h"

namespace stoker::client {
namespace {

using testing::ElementsAre;
using Results = EitherOrderTest;
INSTANTIATE_TEST_SUITE_P(Orders, Results, testing::Values("forward", "reverse"));

std::vector<float> counting(size_t count) {
  std::vector<float> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0.0F);
  return numbers;
}

TEST_P(Results, VectorsWithAScalarTail) {
  constexpr int kCount = 1003;
  auto* out = unwritten<float>(kCount);
  run(kernel_source("float* __restrict__ out, const float* __restrict__ in, int n", R"(
      if (4 * i + 4 <= n) {
        auto v = reinterpret_cast<const Vector<float, 4>*>(in)[i];
        #pragma unroll
        for (int j = 0; j < 4; ++j) v.lane[j] *= 2;
        reinterpret_cast<Vector<float, 4>*>(out)[i] = v;
      } else {
        for (int j = 4 * i; j < n; ++j) out[j] = 2 * in[j];
      })"),
      {4}, {64}, out, holding(counting(kCount)), kCount);
  std::vector<float> expected = counting(kCount);
  for (float& value : expected) value *= 2;
  EXPECT_EQ(values(out, kCount), expected);
}

TEST_P(Results, BlockReductionsOfEveryType) {
  const std::string source = kernel_source("double* out, const float* in", R"(
      const float x = in[i];
      const double sum = block_sum(x) + block_sum(2 * x) + block_sum(double(x)) +
                         block_sum(int(x)) + (block_sum((long long)x << 32) >> 32);
      if (threadIdx.x == 0) out[blockIdx.x] = sum;)",
                                           R"(
      template <class T> __device__ __forceinline__ T block_sum(T x) {
        static __shared__ T partial[4];
        for (int offset = 16; offset > 0; offset /= 2) x += __shfl_xor_sync(0xffffffff, x, offset);
        __syncthreads();
        if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = x;
        __syncthreads();
        return partial[0] + partial[1] + partial[2] + partial[3];
      })");
  auto* out = unwritten<double>(2);
  run(source, {2}, {128}, out, holding(counting(256)));
  EXPECT_THAT(values(out, 2), ElementsAre(6 * 8128, 6 * (8128 + 128 * 128)));
}

TEST_P(Results, TransposeThroughSharedMemoryOnATwoDimensionalGrid) {
  auto* out = unwritten<float>(size_t{16} * 24);
  run(kernel_source("float* out, const float* in", R"(
      __shared__ alignas(16) float tile[8][8];
      tile[threadIdx.y][threadIdx.x] = in[(blockIdx.y * 8 + threadIdx.y) * gridDim.x * 8 + i];
      __syncthreads();
      out[(blockIdx.x * 8 + threadIdx.y) * gridDim.y * 8 + blockIdx.y * blockDim.y + threadIdx.x] =
          tile[threadIdx.x][threadIdx.y];)"),
      {3, 2}, {8, 8}, out, holding(counting(size_t{16} * 24)));
  const std::vector<float> result = values(out, size_t{16} * 24);
  for (int i = 0; i < 16 * 24; ++i) ASSERT_EQ(result[i], i % 16 * 24 + i / 16) << i;
}

TEST_P(Results, WholeWarpsMayExitBeforeOthersShuffle) {
  auto* out = unwritten<int>(32);
  run(kernel_source("int* out", "if (i >= 32) return; out[i] = __shfl_xor_sync(0xffffffff, i, 5);"),
      {1}, {96}, out);
  for (int i = 0; i < 32; ++i) EXPECT_EQ(out[i], i ^ 5);
}

TEST_P(Results, AtomicsFromEveryBlockUpdateAnErrorWord) {
  unsigned* word = holding<unsigned>({0});
  run(kernel_source("unsigned* word", "atomicMax(word, unsigned(i * 37 % 101));"), {3}, {64}, word);
  EXPECT_THAT(values(word, 1), ElementsAre(100));
}

TEST_P(Results, NeighbouringBytesOfOneWordDoNotRace) {
  auto* out = unwritten<uint8_t>(20);
  run(kernel_source("unsigned char* out", R"(
      if (i == 0) *reinterpret_cast<Vector<int, 4>*>(out) = {}; else out[15 + i] = i;)"),
      {5}, {1}, out);
  EXPECT_THAT(values(out + 15, 5), ElementsAre(0, 1, 2, 3, 4));
}

TEST_P(Results, TheOrderIsTheOneAskedFor) {
  const std::string first = GetParam() == std::string("forward") ? "block (0, 0, 0), thread (0, 0"
                                                                 : "block (2, 0, 0), thread (7, 0";
  EXPECT_THAT(fault(kernel_source("float* out", "out[i] = 1;"), {3}, {8}, unwritten<float>(0)),
              testing::HasSubstr(first));
}

TEST_F(SimulatorTest, AliasedRegisteredMemoryIsUpdatedInPlaceAndInPart) {
  std::vector<float> state = counting(8);
  const auto whole = simulator::register_memory(state.data(), 32);
  const auto view = simulator::register_memory(&state[4], 16);
  // The large parameter makes the state the one that is copied.
  run(kernel_source("float* a, const float* b, const float* large",
                    "a[4 + i] += large[i]; a[i] = b[i];"),
      {1}, {2}, state.data(), &state[4], ones(1000));
  EXPECT_THAT(state, ElementsAre(5, 6, 2, 3, 5, 6, 6, 7));
}

TEST_F(SimulatorTest, EmptyBuffersAndNullPointersMayBePassed) {
  auto* out = unwritten<float>(1);
  run(kernel_source("float* out, const float* a, const float* b, const float* c", "*out = 7;"), {1},
      {1}, out, unwritten<float>(0), static_cast<float*>(nullptr), out + 1);
  EXPECT_THAT(values(out, 1), ElementsAre(7));
}

TEST_F(SimulatorTest, ConstantTablesMayBeRead) {
  auto* out = unwritten<int>(3);
  run(kernel_source("int* out", "const int* p = i < 2 ? kLow : kHigh; out[i] = p[i % 2];",
                    "__device__ const int kLow[] = {2, 3}, kHigh[] = {5, 7};"),
      {1}, {3}, out);
  EXPECT_THAT(values(out, 3), ElementsAre(2, 3, 5));
}

TEST_F(SimulatorTest, AHugeInputIsNeitherCopiedNorShadowed) {
  // Only the last page can be touched.
  constexpr long long kSize = 1LL << 37;
  auto* input = static_cast<char*>(
      mmap(nullptr, kSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  ASSERT_NE(input, MAP_FAILED);
  ASSERT_EQ(mprotect(input + kSize - 65536, 65536, PROT_READ | PROT_WRITE), 0);
  input[kSize - 1] = 42;
  const auto registration = simulator::register_memory(input, kSize);
  auto* out = unwritten<int>(1);
  run(kernel_source("int* out, const char* in, long long n", "*out = in[n - 1];"), {1}, {1}, out,
      input, kSize);
  EXPECT_EQ(*out, 42);
  munmap(input, kSize);
}

TEST_F(SimulatorTest, EveryMathFunctionHasItsOverloads) {
#define UNARY(f) {#f, "(x)", std::f(0.625)}
#define BINARY(f)                           \
  {                                         \
    #f, "(x, x - 1)", std::f(0.625, -0.375) \
  }
  const struct {
    std::string name, arguments;
    double value;
  } cases[] = {UNARY(exp),
               UNARY(exp2),
               UNARY(expm1),
               UNARY(log),
               UNARY(log2),
               UNARY(log10),
               UNARY(log1p),
               UNARY(sqrt),
               UNARY(sin),
               UNARY(cos),
               UNARY(tan),
               UNARY(asin),
               UNARY(acos),
               UNARY(atan),
               UNARY(sinh),
               UNARY(cosh),
               UNARY(tanh),
               UNARY(asinh),
               UNARY(atanh),
               UNARY(erf),
               UNARY(erfc),
               UNARY(lgamma),
               UNARY(floor),
               UNARY(ceil),
               UNARY(trunc),
               UNARY(rint),
               UNARY(fabs),
               BINARY(pow),
               BINARY(fmod),
               BINARY(atan2),
               BINARY(fmin),
               BINARY(fmax),
               BINARY(copysign),
               BINARY(hypot),
               {"acosh", "(x + 1)", std::acosh(1.625)},
               {"rsqrt", "(x)", 1 / std::sqrt(0.625)},
               {"fma", "(x, x, x)", 0.625 * 0.625 + 0.625}};
  std::string body;
  for (const auto& [name, arguments, value] : cases) {
    const std::string call = name + arguments;
    body += "{ float x = *in; static_assert(sizeof(" + call + ") == 4); *out++ = " + call +
            "; *out++ = " + name + "f" + arguments + "; } { double x = *in; *out++ = " + call +
            "; }";
  }
  const double* out = unwritten<double>(3 * std::size(cases));
  run(kernel_source("double* out, const float* in", body), {1}, {1}, out, holding<float>({0.625}));
  for (const auto& [name, arguments, value] : cases) {
    EXPECT_FLOAT_EQ(*out++, value) << name;
    EXPECT_FLOAT_EQ(*out++, value) << name;
    EXPECT_DOUBLE_EQ(*out++, value) << name;
  }
}

TEST_F(SimulatorTest, BitsHalvesAndRounding) {
  auto* out = unwritten<long long>(8);
  run(kernel_source("long long* out, const float* in", R"(
      const float x = in[0], infinity = __int_as_float(0x7f800000);
      out[0] = to_half(x);
      out[1] = __float_as_uint(x * x - in[1]);
      out[2] = __float_as_uint(fmaf(x, x, -in[1]));
      out[3] = __umulhi(0x80000000u, 6u + i);
      out[4] = __double_as_longlong(__longlong_as_double(0x4000000000000000LL) * 2);
      out[5] = isinf(x * infinity) + 2 * isnan(i * infinity) + 4 * isfinite(x) + 8 * signbit(-x);
      out[6] = __float_as_uint(__uint_as_float(2 + i) / 2);
      out[7] = int(x * infinity);)",
                    R"(
      __device__ __forceinline__ unsigned short to_half(float x) {
      #ifdef __CUDA_ARCH__
        unsigned short bits;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
        return bits;
      #else
        const _Float16 narrow = _Float16(double(x) + 1e-12 * threadIdx.x);
        return __builtin_bit_cast(unsigned short, _Float16(float(narrow) * x / x));
      #endif
      })"),
      {1}, {1}, out, holding<float>({1 + 0x1p-12F, 1 + 0x1p-11F}));
  // x * x loses 2^-24 unless it is fused with the subtraction.
  EXPECT_THAT(values(out, 8),
              ElementsAre(0x3c00, 0, 0x33800000, 3, 0x4010000000000000, 15, 1, testing::_));
}

}  // namespace
}  // namespace stoker::client
