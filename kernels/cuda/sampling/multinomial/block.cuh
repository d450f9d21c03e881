// One block of weights, worked on by one team: its mass, and the running sums of its shares.
#pragma once

#include <cstdint>

#include "kernels/common/sampling/multinomial/shares.h"
#include "kernels/cuda/collective.cuh"
#include "kernels/cuda/memory.cuh"

namespace torch_paddle::kernels::cuda {

constexpr int kLaneWeights = kBlockSize / kTeamSize;

template <class T>
struct Block {
  const T* weights;
  int length;
  // If not null, kTeamSize words in which a set bit makes that weight count as zero.
  const uint32_t* retired;
};

template <class T>
__device__ __forceinline__ Block<T> block_of(const T* row, int64_t categories, int64_t block,
                                             const uint32_t* retired = nullptr) {
  return {.weights = row + (block * kBlockSize),
          .length = block_length(categories, block),
          .retired = retired == nullptr ? nullptr : retired + (block * kTeamSize)};
}

// values[i] += values[i + n] for n = from / 2, ..., to.
template <int from, int to, class Real, int count>
__device__ __forceinline__ void fold_halves(Real (&values)[count]) {
  if constexpr (from > to) {
#pragma unroll
    for (int i = 0; i < from / 2; ++i) {
      values[i] += values[i + (from / 2)];
    }
    fold_halves<from / 2, to>(values);
  }
}

// Lanes hold interleaved runs of `run` weights, so the tree's top levels fall within a lane, the
// next three between lanes, and the rest within a run.
template <int run, class Real, int count>
__device__ __forceinline__ Real sum_tree(Real (&values)[count]) {
  fold_halves<count, run>(values);
#pragma unroll
  for (int i = 0; i < run; ++i) {
    values[i] = team_sum(values[i]);
  }
  fold_halves<run, 1>(values);
  return values[0];
}

// The block must have at most `count` weights for each lane.
template <int run, int count = kLaneWeights, class T>
__device__ __forceinline__ Mass block_mass(Block<T> block) {
  using Real = Wide<T>;
  Real values[count];
  const auto load = [&] {
    load_runs<run, run * kTeamSize>(block.weights, team_lane() * run, block.length, values);
    if (block.retired != nullptr) {
#pragma unroll
      for (int i = 0; i < count; ++i) {
        const int index = (((i / run * kTeamSize) + team_lane()) * run) + (i % run);
        values[i] = ((block.retired[index / 32] >> (index % 32)) & 1U) != 0 ? 0 : values[i];
      }
    }
  };
  load();
  bool negative = false;
#pragma unroll
  for (const Real value : values) {
    negative |= value < 0;
  }
  const bool any_negative = team_count(negative) != 0;
  const Real sum = sum_tree<run>(values);
  const bool finite = is_below_infinity(sum);
  Mass mass = finite && !any_negative ? to_mass(sum) : kBadMass;
  if (__any_sync(kWholeWarp, !finite)) {
    load();
#pragma unroll
    for (Real& value : values) {
      value *= Real{kOverflowScale};
    }
    const Real scaled_sum = sum_tree<run>(values);
    mass = finite || any_negative ? mass : overflowed_mass(scaled_sum);
  }
  return mass;
}

// The running sums of a block's shares, `count` adjacent ones in each lane.
template <int count = kLaneWeights>
class TeamShares {
 public:
  // A block that cannot be drawn from is not read, and its sums mean nothing.
  template <class T>
  __device__ __forceinline__ TeamShares(Block<T> block, Mass mass) {
    const bool good = can_draw_from(mass);
    const int first = team_lane() * count;
    Wide<T> weights[count];
    load_run(block.weights, first, good ? block.length : 0, weights);
    const uint32_t retired =
        block.retired == nullptr ? 0 : block.retired[first / 32] >> (first % 32);
    const auto scale = share_scale<Wide<T>>(good ? mass : to_mass(1));
    int32_t sum = 0;
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const Wide<T> weight = ((retired >> i) & 1U) != 0 ? 0 : weights[i];
      sums_[i] = sum += static_cast<int32_t>(untruncated_share(weight, scale));
    }
    const int32_t through_lane = scan_lanes<kTeamSize>(sum);
#pragma unroll
    for (int32_t& running : sums_) {
      running += through_lane - sum;
    }
    total_ = __shfl_sync(kWholeWarp, through_lane, kTeamSize - 1, kTeamSize);
  }

  // Every lane passes the same bits and gets the same category.
  [[nodiscard]] __device__ __forceinline__ int find(uint32_t bits) const {
    const int32_t target = share_target(bits, total_);
    int at_most = 0;
#pragma unroll
    for (const int32_t running : sums_) {
      at_most += running <= target ? 1 : 0;
    }
    return team_sum(at_most);
  }

  __device__ __forceinline__ void store(int32_t* sums, int length) const {
    store_run(sums, team_lane() * count, length, sums_);
  }

 private:
  int32_t sums_[count];
  int32_t total_;
};

}  // namespace torch_paddle::kernels::cuda
