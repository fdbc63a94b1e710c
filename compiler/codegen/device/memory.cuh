// Vector accesses, index arithmetic and the faults that a kernel can report.

// Neighbouring elements that move together, 128 bits to an instruction.
template <class T, int kWidth>
struct alignas(sizeof(T) * kWidth < 16 ? sizeof(T) * kWidth : 16) Vector {
  T lanes[kWidth];

  DEVICE T& operator[](int lane) { return lanes[lane]; }
  DEVICE const T& operator[](int lane) const { return lanes[lane]; }
};

template <int kWidth, class T>
DEVICE Vector<T, kWidth> load(const T* from) {
  return *reinterpret_cast<const Vector<T, kWidth>*>(from);
}

template <class T, int kWidth>
DEVICE void store(T* to, const Vector<T, kWidth>& vector) {
  *reinterpret_cast<Vector<T, kWidth>*>(to) = vector;
}

// For indices that are not negative. Unsigned division takes fewer instructions.
DEVICE int quotient(int a, int b) { return (unsigned)a / (unsigned)b; }
DEVICE int modulo(int a, int b) { return (unsigned)a % (unsigned)b; }
DEVICE long long quotient(long long a, long long b) {
  return (unsigned long long)a / (unsigned long long)b;
}
DEVICE long long modulo(long long a, long long b) {
  return (unsigned long long)a % (unsigned long long)b;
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
