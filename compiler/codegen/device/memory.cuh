// Vector accesses, index arithmetic and the faults that a kernel can report.

// Neighbouring elements that move together, 128 bits to an instruction.
template <class T, int kWidth>
struct alignas(sizeof(T) * kWidth < 16 ? sizeof(T) * kWidth : 16) Vector {
  T lanes[kWidth];

  DEVICE T& operator[](int lane) { return lanes[lane]; }
  DEVICE const T& operator[](int lane) const { return lanes[lane]; }
};

template <int kBytes>
struct Word {
  unsigned bits;
};
template <>
struct Word<2> {
  unsigned short bits;
};
template <>
struct Word<1> {
  unsigned char bits;
};

// A vector as it comes from memory. Were it split into narrow lanes at once, a thread would wait
// for one load before it started the next.
template <class T, int kWidth>
struct alignas(alignof(Vector<T, kWidth>)) Packed {
  static constexpr int kBytes = sizeof(T) * kWidth;
  Word<kBytes> words[(kBytes + 3) / 4];

  DEVICE T operator[](int lane) const { return __builtin_bit_cast(Vector<T, kWidth>, *this)[lane]; }
};

template <int kWidth, class T>
DEVICE Packed<T, kWidth> load(const T* from) {
  return *reinterpret_cast<const Packed<T, kWidth>*>(from);
}

template <class T, int kWidth>
DEVICE void store(T* to, const Vector<T, kWidth>& vector) {
  *reinterpret_cast<Vector<T, kWidth>*>(to) = vector;
}

// For indices that are not negative, and a constant `b`. Unsigned division takes fewer
// instructions.
DEVICE int quotient(int a, int b) { return (unsigned)a / (unsigned)b; }
DEVICE int modulo(int a, int b) { return (unsigned)a % (unsigned)b; }
DEVICE long long quotient(long long a, long long b) {
  return (unsigned long long)a / (unsigned long long)b;
}
DEVICE long long modulo(long long a, long long b) {
  return (unsigned long long)a % (unsigned long long)b;
}

DEVICE unsigned high_product(unsigned a, unsigned b) { return __umulhi(a, b); }
DEVICE unsigned long long high_product(unsigned long long a, unsigned long long b) {
#ifdef __CUDA_ARCH__
  return __umul64hi(a, b);
#else
  return (unsigned __int128)a * b >> 64;
#endif
}
DEVICE unsigned without_sign(int a) { return a; }
DEVICE unsigned long long without_sign(long long a) { return a; }

// A GPU has no instruction for division, so the host supplies `inverse`: the type's highest value
// divided by `b`. The product with it is the quotient, or one less.
template <class T>
DEVICE T quotient(T a, T b, T inverse) {
  const T estimate = high_product(2 * without_sign(a), without_sign(inverse));
  return estimate + (a - estimate * b >= b);
}

template <class T>
DEVICE T modulo(T a, T b, T inverse) {
  return a - quotient(a, b, inverse) * b;
}

// For indices of either sign, rounding down.
template <class T, class... Inverse>
DEVICE T floor_quotient(T a, T b, Inverse... inverse) {
  const T sign = -(a < 0);
  return quotient(a ^ sign, b, inverse...) ^ sign;
}

template <class T, class... Inverse>
DEVICE T floor_modulo(T a, T b, Inverse... inverse) {
  return a - floor_quotient(a, b, inverse...) * b;
}

// The values of `artifact::KernelFault`.
constexpr unsigned kIndexOutOfRange = 1;
constexpr unsigned kDivisionByZero = 2;

// Gives `bound` for an index that is out of range, and the access that follows tests for that.
template <bool kWraps>
DEVICE long long checked_index(long long index, long long bound, bool counts, unsigned* fault) {
  if (kWraps && index < 0) index += bound;
  if (index >= 0 && index < bound) return index;
  if (counts) atomicMax(fault, kIndexOutOfRange);
  return bound;
}

template <class T>
DEVICE T checked_divisor(T divisor, bool counts, unsigned* fault) {
  if (divisor != 0) return divisor;
  if (counts) atomicMax(fault, kDivisionByZero);
  return 1;
}
