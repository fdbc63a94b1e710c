// The part of CUDA C++ that Stoker's kernels use, for GCC. It follows host_abi.h in front of every
// kernel. It includes nothing, since <cmath> alone would take longer to compile than the kernel.

// GCC does not instrument the store in `*p = f()` unless f is inlined.
#define __global__ __attribute__((flatten, noinline))
#define __device__
#define __host__
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// GCC refuses the standard spelling after the `thread_local` of `__shared__`.
#define alignas(bytes) __align__(bytes)
// It would let GCC keep values in registers across a barrier.
#define __restrict__
// Thread-local, so that the symbol table tells shared arrays from all other data. The alignment
// exceeds the 48 KiB that an array can have, which leaves a gap after each for overruns to land in.
#define __shared__ thread_local __attribute__((aligned(65536), used))

#define STOKER_SIM_INLINE static inline __attribute__((always_inline))
#define STOKER_SIM_UNCHECKED __attribute__((no_sanitize("thread", "undefined")))

// Constant as far as any one thread can tell, and GCC does not instrument reads of constants.
extern "C" const StokerSimPosition stoker_sim_position;
#define threadIdx (stoker_sim_position.thread)
#define blockIdx (stoker_sim_position.block)
#define blockDim (stoker_sim_position.block_size)
#define gridDim (stoker_sim_position.grid_size)
constexpr int warpSize = 32;

#define __syncthreads() stoker_sim_barrier(__LINE__)
#define __shfl_xor_sync(...) stoker_sim::shuffle(__LINE__, __VA_ARGS__)

#define STOKER_SIM_BIT_CAST(name, To, From) \
  STOKER_SIM_INLINE To name(From x) { return __builtin_bit_cast(To, x); }
STOKER_SIM_BIT_CAST(__float_as_uint, unsigned, float)
STOKER_SIM_BIT_CAST(__float_as_int, int, float)
STOKER_SIM_BIT_CAST(__uint_as_float, float, unsigned)
STOKER_SIM_BIT_CAST(__int_as_float, float, int)
STOKER_SIM_BIT_CAST(__double_as_longlong, long long, double)
STOKER_SIM_BIT_CAST(__longlong_as_double, double, long long)

STOKER_SIM_INLINE unsigned __umulhi(unsigned a, unsigned b) {
  return static_cast<unsigned long long>(a) * b >> 32;
}

STOKER_SIM_UNCHECKED static inline unsigned atomicMax(unsigned* address, unsigned value) {
  stoker_sim_atomic(address, sizeof value);
  const unsigned old = *address;
  if (value > old) *address = value;
  return old;
}

// The float overload is libm's own function under a second name, which costs nothing to compile.
#define STOKER_SIM_MATH(name, ...)              \
  extern "C" double name(__VA_ARGS__(double));  \
  extern "C" float name##f(__VA_ARGS__(float)); \
  float name(__VA_ARGS__(float)) __asm__(#name "f");
#define STOKER_SIM_1(T) T
#define STOKER_SIM_2(T) T, T
#define STOKER_SIM_3(T) T, T, T
#define STOKER_SIM_UNARY(name) STOKER_SIM_MATH(name, STOKER_SIM_1)
#define STOKER_SIM_BINARY(name) STOKER_SIM_MATH(name, STOKER_SIM_2)

// clang-format off
STOKER_SIM_UNARY(exp)   STOKER_SIM_UNARY(exp2)  STOKER_SIM_UNARY(expm1) STOKER_SIM_UNARY(sqrt)
STOKER_SIM_UNARY(log)   STOKER_SIM_UNARY(log2)  STOKER_SIM_UNARY(log10) STOKER_SIM_UNARY(log1p)
STOKER_SIM_UNARY(sin)   STOKER_SIM_UNARY(cos)   STOKER_SIM_UNARY(tan)
STOKER_SIM_UNARY(asin)  STOKER_SIM_UNARY(acos)  STOKER_SIM_UNARY(atan)
STOKER_SIM_UNARY(sinh)  STOKER_SIM_UNARY(cosh)  STOKER_SIM_UNARY(tanh)
STOKER_SIM_UNARY(asinh) STOKER_SIM_UNARY(acosh) STOKER_SIM_UNARY(atanh)
STOKER_SIM_UNARY(erf)   STOKER_SIM_UNARY(erfc)  STOKER_SIM_UNARY(lgamma)
STOKER_SIM_UNARY(floor) STOKER_SIM_UNARY(ceil)  STOKER_SIM_UNARY(trunc) STOKER_SIM_UNARY(rint)
STOKER_SIM_UNARY(fabs)
STOKER_SIM_BINARY(pow)  STOKER_SIM_BINARY(fmod) STOKER_SIM_BINARY(atan2)
STOKER_SIM_BINARY(fmin) STOKER_SIM_BINARY(fmax) STOKER_SIM_BINARY(hypot)
STOKER_SIM_BINARY(copysign)
STOKER_SIM_MATH(fma, STOKER_SIM_3)

STOKER_SIM_INLINE float rsqrtf(float x) { return 1.0f / sqrtf(x); }
STOKER_SIM_INLINE float rsqrt(float x) { return rsqrtf(x); }
STOKER_SIM_INLINE double rsqrt(double x) { return 1.0 / sqrt(x); }

#define STOKER_SIM_PREDICATE(name)                                       \
  STOKER_SIM_INLINE bool name(float x) { return __builtin_##name(x); } \
  STOKER_SIM_INLINE bool name(double x) { return __builtin_##name(x); }
STOKER_SIM_PREDICATE(isnan)    STOKER_SIM_PREDICATE(isinf)
STOKER_SIM_PREDICATE(isfinite) STOKER_SIM_PREDICATE(signbit)

namespace stoker_sim {
  // clang-format on

  template <class T>
  STOKER_SIM_INLINE auto shuffle(int line, unsigned mask, T value, int lane_xor) {
    using Promoted = decltype(+value);
    if constexpr (sizeof(Promoted) == 8) {
      const auto bits = __builtin_bit_cast(unsigned long long, value);
      return __builtin_bit_cast(Promoted, stoker_sim_shuffle(mask, bits, lane_xor, line));
    } else {
      const auto bits = __builtin_bit_cast(unsigned, +value);
      return __builtin_bit_cast(Promoted, unsigned(stoker_sim_shuffle(mask, bits, lane_xor, line)));
    }
  }

  template <class T>
  constexpr StokerSimParameter kParameter = {sizeof(T), alignof(T), false, false};
  template <class T>
  constexpr StokerSimParameter kParameter<T*> = {sizeof(T*), alignof(T*), true, false};
  template <class T>
  constexpr StokerSimParameter kParameter<const T*> = {sizeof(T*), alignof(T*), true, true};

  // The extra element keeps the array of a kernel without parameters from being empty.
  template <class... P>
  constexpr StokerSimParameter kParameters[] = {kParameter<P>..., {}};

  template <int... I>
  struct Indices {};

  template <auto kKernel, class... P, int... I>
  constexpr StokerSimKernel describe(Indices<I...>) {
    struct Entry {
      STOKER_SIM_UNCHECKED static void run_thread(void** parameters) {
        kKernel(*static_cast<P*>(parameters[I])...);
      }
    };
    return {Entry::run_thread, kParameters<P...>, sizeof...(P)};
  }

  template <auto kKernel, class... P>
  constexpr StokerSimKernel describe(void (*)(P...)) {
    return describe<kKernel, P...>(Indices<__integer_pack(int(sizeof...(P)))...>());
  }

}  // namespace stoker_sim

// Follows the kernel. The anchor's address locates the shared arrays in the calling thread.
#define STOKER_SIM_EXPORT(kernel)                                                    \
  extern "C" {                                                                       \
  __attribute__((visibility("default"))) thread_local char stoker_sim_shared_anchor; \
  __attribute__((visibility("default"))) StokerSimKernel stoker_sim_kernel =         \
      stoker_sim::describe<kernel>(kernel);                                          \
  }
