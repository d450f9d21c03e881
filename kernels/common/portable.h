// Integer helpers that compile for the host and for the device.
#pragma once

#include <cstdint>
#include <utility>

// Forced inlining also keeps a copy built for AVX-512 from being linked into baseline code.
#ifdef __CUDACC__
#define TORCH_PADDLE_INLINE __host__ __device__ __forceinline__
#elif defined(TORCH_PADDLE_INLINE_TAG)
// Under the sanitizers, inlined copies are slow to compile. There a tag keeps the builds apart.
#define TORCH_PADDLE_INLINE [[gnu::abi_tag(TORCH_PADDLE_INLINE_TAG)]] inline
#else
#define TORCH_PADDLE_INLINE [[gnu::always_inline]] inline
#endif

namespace torch_paddle::kernels {

template <class To, class From>
TORCH_PADDLE_INLINE To bit_cast(const From& from) {
  return __builtin_bit_cast(To, from);
}

template <class T>
TORCH_PADDLE_INLINE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
TORCH_PADDLE_INLINE constexpr T greater(T a, T b) {
  return b > a ? b : a;
}

TORCH_PADDLE_INLINE constexpr int64_t ceil_div(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

// Calls `step(i)` for each i below `count`, without a loop.
template <int count, class Step>
TORCH_PADDLE_INLINE void unroll(const Step& step) {
  [&]<int... i>(std::integer_sequence<int, i...>) {
    (step(i), ...);
  }(std::make_integer_sequence<int, count>{});
}

TORCH_PADDLE_INLINE uint64_t join_words(uint32_t low, uint32_t high) {
  return (uint64_t{high} << 32) | low;
}

TORCH_PADDLE_INLINE uint32_t multiply_high(uint32_t a, uint32_t b) {
#ifdef __CUDA_ARCH__
  return __umulhi(a, b);
#else
  return static_cast<uint32_t>((uint64_t{a} * b) >> 32);
#endif
}

TORCH_PADDLE_INLINE uint64_t multiply_high(uint64_t a, uint64_t b) {
#ifdef __CUDA_ARCH__
  return __umul64hi(a, b);
#else
  return static_cast<uint64_t>((static_cast<__uint128_t>(a) * b) >> 64);
#endif
}

// `value` must not be zero.
TORCH_PADDLE_INLINE int bit_width(uint64_t value) {
#ifdef __CUDA_ARCH__
  return 64 - __clzll(static_cast<long long>(value));
#else
  return 64 - __builtin_clzll(value);
#endif
}

// Bit i is set if byte i is not zero. The product gathers each byte's top bit into the top byte.
TORCH_PADDLE_INLINE uint32_t nonzero_bytes(uint64_t bytes) {
  constexpr uint64_t kLow = 0x7f7f7f7f7f7f7f7fU;
  return (((((bytes & kLow) + kLow) | bytes) & ~kLow) * 0x0002040810204081U) >> 56;
}

// How many of `size` >= 1 ascending values are at most `target`, which is below the last of them.
template <class T, class Size>
TORCH_PADDLE_INLINE Size count_at_most(const T* ascending, Size size, T target) {
  Size count = 0;
  while (size > 1) {
    const Size half = size / 2;
    count += ascending[count + half - 1] <= target ? half : 0;
    size -= half;
  }
  return count;
}

}  // namespace torch_paddle::kernels
