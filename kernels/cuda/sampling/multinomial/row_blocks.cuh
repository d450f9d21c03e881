// The blocks of every row: their masses, the running sums of their shares, and one draw from them.
#pragma once

#include <cstdint>

#include "kernels/common/sampling/multinomial/multinomial.h"
#include "kernels/cuda/collective.cuh"
#include "kernels/cuda/context.h"
#include "kernels/cuda/sampling/multinomial/block.cuh"

namespace torch_paddle::kernels::cuda {

// For kernels that give each row one CTA.
constexpr int kMaxRowThreads = 512;
constexpr int kMaxRowTeams = kMaxRowThreads / kTeamSize;
constexpr int kBlocksPerThread = 4;

struct RowBlocks {
  int64_t count;
  Mass* masses;
  uint64_t* sums;  // the last is zero in a bad row

  // Steps from the first row to another.
  [[nodiscard]] __device__ __forceinline__ RowBlocks of_row(int64_t row) const {
    return {.count = count, .masses = masses + (row * count), .sums = sums + (row * count)};
  }

  [[nodiscard]] __device__ __forceinline__ uint64_t total() const { return sums[count - 1]; }
};

// Queues the one pass over all weights, which fills the masses and leaves the sums unset.
RowBlocks measure_blocks(const MultinomialArgs& args, const Context& context);

// Enough threads to scan a row's blocks in one step and to have `teams` teams, up to the limit.
inline int row_threads(const RowBlocks& blocks, int64_t teams) {
  const int64_t wanted = greater(ceil_div(blocks.count, kBlocksPerThread), teams * kTeamSize);
  return static_cast<int>(lesser<int64_t>(ceil_div(wanted, kWarpSize) * kWarpSize, kMaxRowThreads));
}

// A whole CTA combines `value_of(mass)` over a row. A `value_of(0)` must not change the result.
template <class ValueOf, class Combine>
__device__ __forceinline__ uint64_t reduce_masses(RowBlocks blocks, ValueOf value_of,
                                                  Combine combine) {
  uint64_t result = 0;
  for (int64_t first = threadIdx.x; first < blocks.count;
       first += int64_t{blockDim.x} * kBlocksPerThread) {
    // Loaded together, so that their latencies overlap.
    Mass masses[kBlocksPerThread];
#pragma unroll
    for (int i = 0; i < kBlocksPerThread; ++i) {
      const int64_t block = first + (int64_t{blockDim.x} * i);
      masses[i] = block < blocks.count ? blocks.masses[block] : 0;
    }
#pragma unroll
    for (const Mass mass : masses) {
      result = combine(result, value_of(mass));
    }
  }
  return cta_reduce(result, combine);
}

// A whole CTA turns a row's masses into its sums. Returns false if there is nothing to draw.
__device__ __forceinline__ bool accumulate(RowBlocks blocks) {
  const Mass heaviest = reduce_masses(
      blocks, [](Mass mass) { return mass; }, [](Mass a, Mass b) { return greater(a, b); });
  if (!can_draw_from(heaviest)) {
    if (threadIdx.x == 0) {
      blocks.sums[blocks.count - 1] = 0;
    }
    return false;
  }

  const int safe = safe_top(heaviest, blocks.count);
  const uint64_t total = reduce_masses(
      blocks, [safe](Mass mass) { return block_share(mass, safe); },
      [](uint64_t a, uint64_t b) { return a + b; });
  const int top = tight_top(safe, total, blocks.count);

  uint64_t carry = 0;
  for (int64_t tile = 0; tile < blocks.count; tile += int64_t{blockDim.x} * kBlocksPerThread) {
    const int64_t first = tile + (int64_t{threadIdx.x} * kBlocksPerThread);
    uint64_t sums[kBlocksPerThread];
    uint64_t sum = 0;
#pragma unroll
    for (int i = 0; i < kBlocksPerThread; ++i) {
      sums[i] = sum += first + i < blocks.count ? block_share(blocks.masses[first + i], top) : 0;
    }
    const CtaScan scan = cta_scan(sum);
#pragma unroll
    for (int i = 0; i < kBlocksPerThread; ++i) {
      if (first + i < blocks.count) {
        blocks.sums[first + i] = carry + scan.before + sums[i];
      }
    }
    carry += scan.total;
  }
  __syncthreads();
  return true;
}

// A whole CTA marks the first `count` samples of a row.
__device__ __forceinline__ void mark_bad_row(const MultinomialArgs& args, int64_t row,
                                             int64_t count, int* fault) {
  report_fault(fault);
  for (int64_t i = threadIdx.x; i < count; i += blockDim.x) {
    args.out[(row * args.samples) + i] = args.categories;
  }
}

// A team makes draw number `draw` of a row. A bad row, whose `total` is zero, gives `categories`.
template <class T>
__device__ __forceinline__ int64_t team_draw(const T* weights, int64_t categories, RowBlocks blocks,
                                             Stream stream, int64_t draw,
                                             const uint32_t* retired = nullptr) {
  const uint64_t total = blocks.total();
  const uint64_t target = multiply_high(unit_at<uint64_t>(second_stream(stream), draw), total);
  const int64_t block = team_count_at_most(blocks.sums, blocks.count, target, total != 0);
  const TeamShares<> shares(block_of(weights, categories, block, retired),
                            total == 0 ? kBadMass : blocks.masses[block]);
  const int offset = shares.find(unit_at<uint32_t>(stream, draw));
  return total == 0 ? categories : (block * kBlockSize) + offset;
}

}  // namespace torch_paddle::kernels::cuda
