// Element types and scalar arithmetic, with PyTorch's results. NVRTC brings no headers.
#define DEVICE __device__ __forceinline__

// The half types only store. Arithmetic converts them to float.
struct Half {
  unsigned short bits;

  Half() = default;
#ifdef __CUDA_ARCH__
  DEVICE explicit Half(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
  DEVICE explicit operator float() const {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
  }
#else
  DEVICE explicit Half(float x) : bits(__builtin_bit_cast(unsigned short, (_Float16)x)) {}
  DEVICE explicit operator float() const { return __builtin_bit_cast(_Float16, bits); }
#endif
};

struct BFloat16 {
  unsigned short bits;

  BFloat16() = default;
  DEVICE explicit BFloat16(float x) {
#if __CUDA_ARCH__ >= 800
    // The conversion of a pair has four times the throughput of that of one number.
    unsigned pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(0.0f), "f"(x));
    bits = pair;
#else
    const unsigned wide = __float_as_uint(x);
    bits = x != x ? 0x7fff : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;  // ties go to even
#endif
  }
  DEVICE explicit operator float() const { return __uint_as_float((unsigned)bits << 16); }
};

template <class To, class From>
DEVICE To convert(From x) {
  // A negative float wraps into an unsigned byte, where a GPU's own conversion would saturate.
  if constexpr (sizeof(To) == 1 && sizeof(From) >= 4) {
    if constexpr (To(2) != To(1)) return (To)(long long)x;
  }
  return (To)x;
}

template <class T>
DEVICE T zero() {
  return T{};
}

template <class T>
DEVICE T infinity() {
  return __uint_as_float(0x7f800000u);
}

template <class T>
DEVICE T not_a_number() {
  return __uint_as_float(0x7fc00000u);
}

template <class T>
DEVICE T maximum(T a, T b) {
  return a > b || a != a ? a : b;
}

template <class T>
DEVICE T minimum(T a, T b) {
  return a < b || a != a ? a : b;
}

// Eager's formula, which cancels to zero far below the mean, where `erfc` would not.
DEVICE double normal_cdf(double x) { return 0.5 * (1 + erf(x * 0.70710678118654752)); }

// With `erf`, GELU over a half type takes as long to compute as to load. This takes under half the
// instructions: a minimax fit to the logarithm of the tail, which is within 5e-8 of the tail itself
// and keeps falling beyond the fitted range. Below -6, eager's formula has cancelled to zero.
DEVICE float normal_cdf(float x) {
  const float a = fabs(x);
  float exponent = fmaf(-2.33493734e-06f, a, 3.37376696e-05f);
  exponent = fmaf(exponent, a, -1.61293108e-04f);
  exponent = fmaf(exponent, a, -1.91705345e-04f);
  exponent = fmaf(exponent, a, 7.12686731e-03f);
  exponent = fmaf(exponent, a, -5.25336154e-02f);
  exponent = fmaf(exponent, a, -4.59198266e-01f);
  exponent = fmaf(exponent, a, -1.15110600e+00f);
  const float tail = exp2(fmaf(exponent, a, -1.0f));
  return x < -6 ? 0 : x < 0 ? tail : 1 - tail;
}

// The quotient that goes with the remainder, which floor(a / b) is not once a / b has rounded.
template <class T>
DEVICE T float_floor_divide(T a, T b) {
  if (b == 0) return a / b;
  const T remainder = fmod(a, b);
  T quotient = (a - remainder) / b;
  if (remainder != 0 && (b < 0) != (remainder < 0)) quotient -= 1;
  if (quotient == 0) return copysign(T(0), a / b);
  const T below = floor(quotient);
  return quotient - below > T(0.5) ? below + 1 : below;
}

template <class T>
DEVICE T float_floor_remainder(T a, T b) {
  const T remainder = fmod(a, b);
  return remainder != 0 && (b < 0) != (remainder < 0) ? remainder + b : remainder;
}

// Integers wrap around, which C++ only promises of unsigned ones.
template <class T>
DEVICE T wrapping_add(T a, T b) {
  return (T)((unsigned long long)a + (unsigned long long)b);
}

template <class A, class T>
DEVICE T wrapping_subtract(A a, T b) {
  return (T)((unsigned long long)a - (unsigned long long)b);
}

template <class T>
DEVICE T wrapping_multiply(T a, T b) {
  return (T)((unsigned long long)a * (unsigned long long)b);
}

template <class T>
DEVICE T truncating_divide(T a, T b) {
  return b == -1 ? wrapping_subtract(0, a) : T(a / b);
}

template <class T>
DEVICE T truncating_remainder(T a, T b) {
  return b == -1 ? T(0) : T(a % b);
}

template <class T>
DEVICE T floor_divide(T a, T b) {
  return truncating_divide(a, b) - (truncating_remainder(a, b) != 0 && (a < 0) != (b < 0));
}

template <class T>
DEVICE T floor_remainder(T a, T b) {
  const T remainder = truncating_remainder(a, b);
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

template <class T>
DEVICE T integer_power(T base, T exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : T(1)) : T(0);
  T result = 1;
  for (; exponent != 0; exponent /= 2, base = wrapping_multiply(base, base)) {
    if (exponent & 1) result = wrapping_multiply(result, base);
  }
  return result;
}

template <class T>
DEVICE T shift_left(T a, T count) {
  return (unsigned long long)count < 8 * sizeof(T) ? (T)((unsigned long long)a << count) : T(0);
}

template <class T>
DEVICE T shift_right(T a, T count) {
  return (unsigned long long)count < 8 * sizeof(T) ? T(a >> count) : T(a < 0 ? -1 : 0);
}
