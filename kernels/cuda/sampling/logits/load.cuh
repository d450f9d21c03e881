// A thread reads a row of logits or probabilities in runs of neighbouring tokens.
#pragma once

#include <cstdint>

#include "kernels/common/sampling/logits/args.h"
#include "kernels/common/sampling/logits/gumbel_max.h"
#include "kernels/cuda/collective.cuh"
#include "kernels/cuda/memory.cuh"

namespace torch_paddle::kernels::cuda {

constexpr int kTokenRun = 8;
constexpr int kRunsPerGroup = kGroupTokens / kTokenRun;

// Makes minus infinity of the tokens that are blocked, or past the row's end.
template <int stride, int count, class Real>
__device__ __forceinline__ void apply_mask(const RowMask& mask, int first, Real (&values)[count]) {
  constexpr int kRuns = count / kTokenRun;
  const bool is_whole = first + ((kRuns - 1) * stride) + kTokenRun <= mask.tokens;
  if (is_whole && mask.kind == MaskKind::kNone) {
    return;
  }
  // The first two cases have no branch between their loads, which therefore overlap.
  uint32_t bits[kRuns];
  if (is_whole && mask.kind == MaskKind::kBits) {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      bits[run] = mask.bytes[(first + (run * stride)) / kTokenRun];
    }
  } else if (is_whole && reinterpret_cast<uintptr_t>(mask.bytes) % sizeof(uint64_t) == 0) {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      bits[run] =
          nonzero_bytes(*reinterpret_cast<const uint64_t*>(&mask.bytes[first + (run * stride)]));
    }
  } else {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      bits[run] = mask.eight_from(first + (run * stride));
    }
  }
#pragma unroll
  for (int i = 0; i < count; ++i) {
    values[i] = (bits[i / kTokenRun] & (1U << (i % kTokenRun))) != 0 ? values[i] : -kInfinity<Real>;
  }
}

// The runs that start `stride` apart. All are requested before any is used.
template <int stride, int count, class T>
__device__ __forceinline__ void load_tokens(const T* row, const RowMask& mask, int first,
                                            int categories, Wide<T> (&values)[count]) {
  load_runs<kTokenRun, stride>(row, first, categories, values);
  apply_mask<stride>(mask, first, values);
}

// The largest value in the group of which this lane has the run from `first` on, or infinity if one
// is bad. Every lane of the warp must call this.
template <class Real>
__device__ __forceinline__ Real group_maximum(const Real* run, int first, int categories,
                                              bool probabilities) {
  Real largest = -kInfinity<Real>;
  const Real least = probabilities ? 0 : -kInfinity<Real>;
#pragma unroll
  for (int i = 0; i < kTokenRun; ++i) {
    const bool is_good = run[i] >= least || (probabilities && first + i >= categories);
    largest = greater(largest, is_good ? run[i] : kInfinity<Real>);
  }
  return reduce_lanes<kRunsPerGroup>(largest, [](Real a, Real b) { return greater(a, b); });
}

}  // namespace torch_paddle::kernels::cuda
