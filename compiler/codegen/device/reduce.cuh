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

// Keeps what each addition rounds away, so that the error does not grow with the row's length.
template <class T>
struct CompensatedSum {
  T value = 0;
  T lost = 0;

  DEVICE void add(T x) {
    const T total = value + x;
    const T taken = total - value;
    lost += (value - (total - taken)) + (x - taken);
    value = total;
  }
  // After an infinity, `lost` is NaN.
  DEVICE Sum<T> total() const { return {lost == lost ? value + lost : value}; }
};

// Threads that are `kStride` apart in a block combine their parts through shared memory.
template <int kCount, int kStride, class Part>
DEVICE auto through_shared_memory(Part part, int member, int position, bool writes) {
  __shared__ decltype(part.value) parts[kCount][kStride];
  if (writes) parts[member][position] = part.value;
  __syncthreads();
  Part whole;
#pragma unroll
  for (int i = 0; i < kCount; ++i) whole.add(parts[i][position]);
  __syncthreads();  // the next reduction may use the same array
  return whole.value;
}

// Each of `kTeam` neighbouring threads gets the result. A team of more than a warp is the block.
template <int kTeam, class Part>
DEVICE auto across_lanes(Part part) {
#pragma unroll
  for (int distance = (kTeam < 32 ? kTeam : 32) / 2; distance > 0; distance /= 2) {
    part.add(__shfl_xor_sync(0xffffffff, part.value, distance));
  }
  if constexpr (kTeam > 32) {
    return through_shared_memory<kTeam / 32, 1>(part, threadIdx.x / 32, 0, threadIdx.x % 32 == 0);
  } else {
    return part.value;
  }
}

// The same, for a team that has one thread in each of the block's warps.
template <int kTeam, class Part>
DEVICE auto across_warps(Part part) {
  return through_shared_memory<kTeam, 32>(part, threadIdx.x / 32, threadIdx.x % 32, true);
}
