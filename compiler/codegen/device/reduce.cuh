// Reductions. Their order is fixed, so a result repeats bit for bit.

template <class T>
constexpr bool kIsFloat = T(0.5) != T(0);

template <class T>
DEVICE T highest() {
  if constexpr (kIsFloat<T>) {
    return infinity<T>();
  } else {
    return (T)(~0ull >> (65 - 8 * sizeof(T)));
  }
}

template <class T>
struct Sum {
  T value = 0;

  DEVICE void add(T x) {
    if constexpr (kIsFloat<T>) {
      value += x;
    } else {
      value = wrapping_add(value, x);
    }
  }
};

template <class T>
struct Product {
  T value = 1;

  DEVICE void add(T x) {
    if constexpr (kIsFloat<T>) {
      value *= x;
    } else {
      value = wrapping_multiply(value, x);
    }
  }
};

template <class T>
struct Minimum {
  T value = highest<T>();

  DEVICE void add(T x) { value = minimum(value, x); }
};

template <class T>
struct Maximum {
  T value = -highest<T>() - 1;

  DEVICE void add(T x) { value = maximum(value, x); }
};

// The rest are for rows that come in chunks, and `settle` after each.

// Keeps what adding a chunk rounds away, so that the error does not grow with the row's length.
template <class T>
struct CompensatedSum {
  T chunk = 0;
  T value = 0;
  T lost = 0;

  DEVICE void add(T x) { chunk += x; }
  DEVICE void scale(T factor) { chunk *= factor, value *= factor, lost *= factor; }
  DEVICE void settle() {
    const T total = value + chunk;
    const T taken = total - value;
    lost += (value - (total - taken)) + (chunk - taken);
    value = total;
    chunk = 0;
  }
  // After an infinity, `lost` is NaN.
  DEVICE Sum<T> total() const { return {lost == lost ? value + lost : value}; }
};

// The sum of exp(x - center), before the center is known. The stand-in for it moves only in large
// strides, since each move rounds all that was gathered.
template <class T>
struct SumOfExponentials {
  T shift = -infinity<T>();
  CompensatedSum<T> sum;

  DEVICE void add(T x) {
    if (x > shift + 4) {
      sum.scale(exp(shift - x));
      shift = x;
    }
    sum.add(x == shift ? T(1) : exp(x - shift));
  }
  DEVICE void settle() { sum.settle(); }
  DEVICE Sum<T> total(T center) const {
    const T value = sum.total().value;
    return {value == 0 ? value : value * exp(shift - center)};
  }
};

// Likewise of x - center, or of its square. The stand-in follows the mean so far, which keeps the
// terms small however far the data lie from zero.
template <class T, int kPower>
struct SumOfPowers {
  int count = 0;
  T shift = 0;
  T differences = 0;
  CompensatedSum<T> squares;

  DEVICE void add(T x) {
    if (count++ == 0) shift = x;
    differences += x - shift;
    squares.add((x - shift) * (x - shift));
    // If the first number is an outlier, a whole chunk measured from it would cancel four bits.
    if (count == 4) move_to(shift + differences / 4);
  }
  DEVICE void move_to(T center) {
    const T moved = differences + count * (shift - center);
    squares.add((shift - center) * (differences + moved));
    squares.settle();
    differences = moved;
    shift = center;
  }
  DEVICE void settle() {
    if (count != 0) move_to(shift + differences / count);
  }
  DEVICE Sum<T> total(T center) {
    if (count != 0) move_to(center);
    return kPower == 1 ? Sum<T>{differences} : squares.total();
  }
};

// Each of `kTeam` threads that are `kSpacing` apart gets the result. A team that spans more than a
// warp spans the block.
template <int kTeam, int kSpacing, class Part>
DEVICE auto across_team(Part part) {
  constexpr int kSpan = kTeam * kSpacing;
#pragma unroll
  for (int distance = kSpacing; distance < (kSpan < 32 ? kSpan : 32); distance *= 2) {
    part.add(__shfl_xor_sync(0xffffffff, part.value, distance));
  }
  if constexpr (kSpan > 32) {
    __shared__ decltype(part.value) by_warp[kSpan / 32][kSpacing];
    const int row = threadIdx.x % kSpacing;
    if (threadIdx.x % 32 < kSpacing) by_warp[threadIdx.x / 32][row] = part.value;
    __syncthreads();
    part = {};
#pragma unroll
    for (int warp = 0; warp < kSpan / 32; ++warp) part.add(by_warp[warp][row]);
    __syncthreads();  // the next reduction may use the same array
  }
  return part.value;
}
