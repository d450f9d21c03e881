// Sums and scans over a team, which is eight adjacent lanes, over a warp, and over a whole CTA.
//
// Every lane of a warp must make each call: a team without work takes part with dummy values.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/common/floats.h"
#include "kernels/cuda/launch.cuh"

namespace torch_paddle::kernels::cuda {

constexpr unsigned kWholeWarp = 0xffffffffU;
constexpr int kTeamSize = 8;
constexpr int kTeamsPerWarp = kWarpSize / kTeamSize;

__device__ __forceinline__ int warp_lane() {
  return static_cast<int>(threadIdx.x % kWarpSize);
}

__device__ __forceinline__ int team_lane() {
  return static_cast<int>(threadIdx.x % kTeamSize);
}

__device__ __forceinline__ int pop_lowest(unsigned& bits) {
  const int position = __ffs(static_cast<int>(bits)) - 1;
  bits &= bits - 1;
  return position;
}

// Calls `work(item, is_real)` for this team's part of `items`, where `thread` is one of `threads`.
// Teams that only keep their warp company repeat the last item, and must not write.
template <class Work>
__device__ __forceinline__ void for_each_team_item(int64_t thread, int64_t threads, int64_t items,
                                                   const Work& work) {
  const int64_t team_in_warp = thread % kWarpSize / kTeamSize;
  for (int64_t item = thread / kTeamSize; item - team_in_warp < items;
       item += threads / kTeamSize) {
    work(lesser(item, items - 1), item < items);
  }
}

// How many lanes of this team pass true.
__device__ __forceinline__ int team_count(bool predicate) {
  const unsigned first_lane = threadIdx.x % kWarpSize / kTeamSize * kTeamSize;
  return __popc((__ballot_sync(kWholeWarp, predicate) >> first_lane) & ((1U << kTeamSize) - 1));
}

// Combines lanes i and i + n for n = width / 2, ..., 1. Every lane gets the result.
template <int width, class T, class Combine>
__device__ __forceinline__ T reduce_lanes(T value, Combine combine) {
#pragma unroll
  for (int distance = width / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kWholeWarp, value, distance));
  }
  return value;
}

template <class T>
__device__ __forceinline__ T team_sum(T value) {
  return reduce_lanes<kTeamSize>(value, [](T a, T b) { return a + b; });
}

// Adds a warp's lanes by halves, which fixes how a floating-point sum is rounded.
template <class Real>
__device__ __forceinline__ Real add_lanes(Real value) {
  return reduce_lanes<kWarpSize>(value, [](Real a, Real b) { return a + b; });
}

// From Ampere on, one instruction reduces 32-bit integers over a warp.
__device__ __forceinline__ uint32_t warp_sum(uint32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_add_sync(kWholeWarp, value);
#else
  return reduce_lanes<kWarpSize>(value, [](uint32_t a, uint32_t b) { return a + b; });
#endif
}

__device__ __forceinline__ uint32_t warp_largest(uint32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(kWholeWarp, value);
#else
  return reduce_lanes<kWarpSize>(value, [](uint32_t a, uint32_t b) { return greater(a, b); });
#endif
}

// In three parts, each with room for its carries.
__device__ __forceinline__ uint64_t warp_sum(uint64_t value) {
  const auto part = [&](int shift) {
    return uint64_t{warp_sum(static_cast<uint32_t>((value >> shift) & 0xffffffU))} << shift;
  };
  return part(0) + part(24) + part(48);
}

__device__ __forceinline__ uint64_t warp_largest(uint64_t value) {
  const uint32_t high = warp_largest(static_cast<uint32_t>(value >> 32));
  return join_words(warp_largest(value >> 32 == high ? static_cast<uint32_t>(value) : 0), high);
}

// An unsigned integer that orders like `value`, which is an int, or a float or double but not NaN.
template <class Number>
__device__ __forceinline__ auto to_rank(Number value) {
  using Rank = std::make_unsigned_t<Ordinal<Number>>;
  if constexpr (std::is_integral_v<Number>) {
    return static_cast<Rank>(value ^ kSignBit<Number>);
  } else {
    return static_cast<Rank>(to_ordinal(value) ^ kSignBit<Number>);
  }
}

template <class Number, class Rank>
__device__ __forceinline__ Number from_rank(Rank rank) {
  const auto ordinal = static_cast<Ordinal<Number>>(rank) ^ kSignBit<Number>;
  if constexpr (std::is_integral_v<Number>) {
    return ordinal;
  } else {
    return from_ordinal<Number>(ordinal);
  }
}

template <class Real>
  requires std::is_floating_point_v<Real>
__device__ __forceinline__ Real warp_largest(Real value) {
  return from_rank<Real>(warp_largest(to_rank(value)));
}

// Inclusive, within each `width` lanes.
template <int width, class T>
__device__ __forceinline__ T scan_lanes(T value) {
#pragma unroll
  for (unsigned distance = 1; distance < width; distance *= 2) {
    const T earlier = __shfl_up_sync(kWholeWarp, value, distance, width);
    value += threadIdx.x % width >= distance ? earlier : 0;
  }
  return value;
}

// count_at_most, with each step narrowing the range eightfold. `size` is the same across the warp.
// A team that is not `active` reads nothing and gets zero.
__device__ __forceinline__ int64_t team_count_at_most(const uint64_t* ascending, int64_t size,
                                                      uint64_t target, bool active) {
  int64_t count = 0;
  for (int64_t range = size; range > 1;) {
    range = ceil_div(range, kTeamSize);
    const int64_t probe = lesser(count + ((team_lane() + 1) * range), size) - 1;
    count += range * team_count(active && ascending[probe] <= target);
  }
  return count;
}

// Gives lane i of every warp the `value` that the last lane of warp i passes, or else zero.
__device__ __forceinline__ uint64_t gather_from_warps(uint64_t value) {
  __shared__ uint64_t values[kWarpSize];
  const unsigned lane = threadIdx.x % kWarpSize;
  if (lane == kWarpSize - 1) {
    values[threadIdx.x / kWarpSize] = value;
  }
  __syncthreads();
  const uint64_t gathered = lane < blockDim.x / kWarpSize ? values[lane] : 0;
  __syncthreads();
  return gathered;
}

// Zero must be the identity of `combine`. Every thread gets the result.
template <class Combine>
__device__ __forceinline__ uint64_t cta_reduce(uint64_t value, Combine combine) {
  return reduce_lanes<kWarpSize>(gather_from_warps(reduce_lanes<kWarpSize>(value, combine)),
                                 combine);
}

struct CtaScan {
  uint64_t before;  // the sum over lower threads
  uint64_t total;
};

__device__ __forceinline__ CtaScan cta_scan(uint64_t value) {
  const uint64_t within_warp = scan_lanes<kWarpSize>(value);
  const uint64_t warp_total = gather_from_warps(within_warp);
  const uint64_t over_warps = scan_lanes<kWarpSize>(warp_total);
  const auto warp = static_cast<int>(threadIdx.x / kWarpSize);
  return {.before = __shfl_sync(kWholeWarp, over_warps - warp_total, warp) + within_warp - value,
          .total = __shfl_sync(kWholeWarp, over_warps, kWarpSize - 1)};
}

}  // namespace torch_paddle::kernels::cuda
