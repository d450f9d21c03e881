// What the threads of a CTA that has one row do together. All of them must make each call.
#pragma once

#include <cstdint>

#include "kernels/common/floats.h"
#include "kernels/cuda/collective.cuh"

namespace torch_paddle::kernels::cuda {

// A CTA's size is a power of two up to this.
constexpr int kMostRowThreads = 512;
constexpr int kMostRowWarps = kMostRowThreads / kWarpSize;

// Sums in shared memory, each in two words because only 32-bit atomics are native there.
template <int size>
struct Bins {
  unsigned low[size];
  unsigned high[size];

  __device__ __forceinline__ void clear(unsigned bin) { low[bin] = high[bin] = 0; }

  __device__ __forceinline__ void add(unsigned bin, uint64_t value) {
    const auto part = static_cast<unsigned>(value);
    const unsigned carry = atomicAdd(low + bin, part) + part < part ? 1 : 0;
    if (const unsigned rest = static_cast<unsigned>(value >> 32) + carry; rest != 0) {
      atomicAdd(high + bin, rest);
    }
  }

  // The hardware merges these across a warp.
  __device__ __forceinline__ void count(unsigned bin) { atomicAdd(low + bin, 1U); }

  [[nodiscard]] __device__ __forceinline__ uint64_t sum(unsigned bin) const {
    return join_words(low[bin], high[bin]);
  }
};

// Where the running sum of the threads' values reaches a target.
struct Crossing {
  int thread;  // -1 if it does not
  uint64_t before;
  uint64_t own;
};

class RowCta {
 public:
  struct Shared {
    // Reductions take the two in turn, so that one barrier is enough for each.
    uint64_t of_warps[2][kWarpSize];
    Crossing crossing;
    unsigned tickets;
    Bins<kMostRowThreads> bins;
  };

  // A reduction must come before any other call.
  __device__ __forceinline__ explicit RowCta(Shared& shared) : shared_(shared) {
    shared_.bins.clear(threadIdx.x);
    if (threadIdx.x == 0) {
      shared_.tickets = 0;
    }
  }

  __device__ __forceinline__ uint64_t sum(uint64_t value) {
    return warp_sum(from_warps(warp_sum(value), 0));
  }

  template <class Number>
  __device__ __forceinline__ Number largest(Number value) {
    const auto rank = warp_largest(to_rank(value));
    return from_rank<Number>(warp_largest(static_cast<decltype(rank)>(from_warps(rank, 0))));
  }

  // Gives lane i of every warp the `value` that lane i of warp i % warps passes.
  __device__ __forceinline__ double gather_lanes(double value) {
    turn_ = 1 - turn_;
    if (warp_lane() % (blockDim.x / kWarpSize) == threadIdx.x / kWarpSize) {
      shared_.of_warps[turn_][warp_lane()] = bit_cast<uint64_t>(value);
    }
    __syncthreads();
    return bit_cast<double>(shared_.of_warps[turn_][warp_lane()]);
  }

  // `target` is positive.
  __device__ __forceinline__ Crossing find_crossing(uint64_t value, uint64_t target) {
    const uint64_t within_warp = scan_lanes<kWarpSize>(value);
    const uint64_t of_warp = from_warps(within_warp, kWarpSize - 1);
    const bool is_earlier = static_cast<unsigned>(warp_lane()) < threadIdx.x / kWarpSize;
    const uint64_t through = warp_sum(is_earlier ? of_warp : 0) + within_warp;
    if (through - value < target && through >= target) {
      shared_.crossing = {static_cast<int>(threadIdx.x), through - value, value};
    } else if (threadIdx.x == blockDim.x - 1 && through < target) {
      shared_.crossing = {.thread = -1};
    }
    __syncthreads();
    return shared_.crossing;
  }

  // A histogram with a bin for each thread, which is empty between uses.
  [[nodiscard]] __device__ __forceinline__ Bins<kMostRowThreads>& bins() const {
    return shared_.bins;
  }

  // Any thread may take tickets by itself. They are numbered from zero, and this is the first.
  [[nodiscard]] __device__ __forceinline__ int take_tickets(unsigned count) const {
    return static_cast<int>(atomicAdd(&shared_.tickets, count) - issued_);
  }

  // Waits for all threads, and returns how many tickets they took. Another barrier must come before
  // the next ticket. The counter runs on, because clearing it would take one more.
  __device__ __forceinline__ int count_tickets() {
    __syncthreads();
    const unsigned count = shared_.tickets - issued_;
    issued_ += count;
    return static_cast<int>(count);
  }

 private:
  // Gives lane i the `value` that lane `source` of warp i passes, or else zero.
  __device__ __forceinline__ uint64_t from_warps(uint64_t value, int source) {
    turn_ = 1 - turn_;
    if (warp_lane() == source) {
      shared_.of_warps[turn_][threadIdx.x / kWarpSize] = value;
    }
    __syncthreads();
    const unsigned lane = warp_lane();
    return lane < blockDim.x / kWarpSize ? shared_.of_warps[turn_][lane] : 0;
  }

  Shared& shared_;
  int turn_ = 0;
  unsigned issued_ = 0;
};

}  // namespace torch_paddle::kernels::cuda
