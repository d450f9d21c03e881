#include "kernels/common/sampling/logits/log_prob.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/sampling/logits/grid_passes.h"
#include "kernels/cuda/sampling/logits/load.cuh"
#include "kernels/cuda/sampling/logits/row_cta.cuh"

namespace torch_paddle::kernels::cuda {
namespace {

// A tile is the tokens that a CTA has in its registers at once.
constexpr int kTileSteps = 4;
constexpr int kStepTokens = kGridThreads * kTokenRun;
constexpr int kTileTokens = kStepTokens * kTileSteps;
constexpr int kTileWarps = kGridThreads / kWarpSize;

__device__ __forceinline__ int first_token(int64_t tile) {
  return (static_cast<int>(tile) * kTileTokens) + (static_cast<int>(threadIdx.x) * kTokenRun);
}

// Memory that the second pass needs from the first. Null if there is no second pass.
template <class Real>
struct Handover {
  Real* warp_tops;  // the largest value that each warp has seen
  RowSums* sums;
  int64_t count;  // of `sums`
};

template <class T, bool probabilities>
__global__ void __launch_bounds__(kGridThreads)
    maxima_kernel(TokenRows rows, int64_t row_tiles, Wide<T>* maxima, Handover<Wide<T>> handover) {
  using Real = Wide<T>;
  for (int64_t item = blockIdx.x; item < rows.count * row_tiles; item += gridDim.x) {
    const auto [row, tile] = position_of(item, row_tiles);
    Real values[kTileSteps * kTokenRun];
    load_tokens<kStepTokens>(row_values<T>(rows, row), row_mask(rows, row), first_token(tile),
                             rows.categories, values);
    Real top = -kInfinity<Real>;
#pragma unroll
    for (int step = 0; step < kTileSteps; ++step) {
      const int first = first_token(tile) + (step * kStepTokens);
      const Real largest =
          group_maximum(values + (step * kTokenRun), first, rows.categories, probabilities);
      if (first % kGroupTokens == 0 && first < rows.categories) {
        maxima[(row * count_groups(rows.categories)) + (first / kGroupTokens)] = largest;
      }
      top = greater(top, largest);
    }
    top = warp_largest(top);
    if (handover.sums != nullptr && warp_lane() == 0) {
      handover.warp_tops[(item * kTileWarps) + (threadIdx.x / kWarpSize)] = top;
    }
  }
  constexpr int64_t kWords = sizeof(RowSums) / sizeof(uint64_t);
  for (int64_t word = grid_thread(); word < handover.count * kWords; word += grid_threads()) {
    reinterpret_cast<uint64_t*>(handover.sums)[word] = 0;
  }
}

__device__ __forceinline__ void add_globally(uint64_t* sum, uint64_t value) {
  if (value != 0) {
    atomicAdd(reinterpret_cast<unsigned long long*>(sum), value);
  }
}

template <bool with_entropy, class Real, int count>
__device__ __forceinline__ void add_moments(const Quantizer<Real>& quantizer,
                                            const Real (&values)[count], Moments* sums) {
  Moments own{};
#pragma unroll
  for (const Real value : values) {
    const Moments terms = quantizer.moments(value);
    own.mass += terms.mass;
    own.moment += with_entropy ? terms.moment : 0;
  }
  own = {.mass = warp_sum(own.mass), .moment = with_entropy ? warp_sum(own.moment) : 0};
  if (warp_lane() == 0) {
    add_globally(&sums->mass, own.mass);
    add_globally(&sums->moment, own.moment);
  }
}

// Each thread clears and reads only its own bins, so one tile's end needs no barrier.
template <class Real, int count>
__device__ __forceinline__ void add_levels(const Quantizer<Real>& quantizer,
                                           const Real (&values)[count], uint64_t* levels) {
  __shared__ Bins<kLevels> bins;
  for (unsigned level = threadIdx.x; level < kLevels; level += kGridThreads) {
    bins.clear(level);
  }
  __syncthreads();
  // Most of a confident model's tokens are in the last level, and would queue for its bin.
  uint64_t lightest = 0;
#pragma unroll
  for (const Real value : values) {
    const Real kept = greater(value, quantizer.lowest());
    const uint64_t share = value >= quantizer.lowest() ? quantizer(kept) : 0;
    if (const int level = level_of(quantizer, kept); level < kLevels - 1 && share != 0) {
      bins.add(level, share);
    } else {
      lightest += share;
    }
  }
  lightest = warp_sum(lightest);
  if (warp_lane() == 0) {
    bins.add(kLevels - 1, lightest);
  }
  __syncthreads();
  for (unsigned level = threadIdx.x; level < kLevels; level += kGridThreads) {
    add_globally(levels + level, bins.sum(level));
  }
}

// The rows of `warp_tops` are `stride` apart. The bounds keep enough warps on an SM to hide loads.
template <class T, bool probabilities>
__global__ void __launch_bounds__(kGridThreads, sizeof(T) == 8 ? 3 : 6)
    sums_kernel(TokenRows rows, SumsPlan plan, int64_t row_tiles, Handover<Wide<T>> handover,
                int64_t stride) {
  using Real = Wide<T>;
  for (int64_t item = blockIdx.x; item < rows.count * row_tiles; item += gridDim.x) {
    // Backwards, because what the first pass read last is still in the cache.
    const auto [row, tile] = position_of((rows.count * row_tiles) - 1 - item, row_tiles);
    const RowNeeds needs = plan.needs(rows.categories, row);
    if (!needs.levels && needs.scored_at == 0) {
      continue;
    }
    Real values[kTileSteps * kTokenRun];
    load_tokens<kStepTokens>(row_values<T>(rows, row), row_mask(rows, row), first_token(tile),
                             rows.categories, values);
    Real top = -kInfinity<Real>;
    for (int64_t warp = warp_lane(); warp < row_tiles * kTileWarps; warp += kWarpSize) {
      top = greater(top, handover.warp_tops[(row * stride) + warp]);
    }
    top = warp_largest(top);
    if (!is_finite(top) || (probabilities && top == 0)) {
      continue;
    }
    RowSums& sums = handover.sums[row];
    if (needs.levels) {
      const auto scale =
          probabilities ? probability_scale(top) : logit_scale(top, needs.temperature);
      add_levels<Real>({scale, !probabilities, static_cast<float>(power_of_two(kShareBits))},
                       values, sums.levels);
    }
    if (!probabilities && needs.scored_at > 0) {
      const auto quantizer = scoring_quantizer(rows.categories, logit_scale(top, needs.scored_at));
      if (plan.with_entropy) {
        add_moments<true>(quantizer, values, &sums.moments);
      } else {
        add_moments<false>(quantizer, values, &sums.moments);
      }
    }
  }
}

// The host cannot read a setting that is a tensor, so it assumes the value that needs the most.
bool may_need_sums(SumsPlan plan, int categories) {
  const auto assume = [](Setting& setting, double value) {
    setting = {.constant = setting.values != nullptr ? value : setting.constant};
  };
  assume(plan.filters.temperature, 1);
  assume(plan.filters.top_k, 0);
  assume(plan.filters.top_p, 0.5);
  assume(plan.filters.min_p, 0);
  assume(plan.tokens, 0);
  const RowNeeds needs = plan.needs(categories, 0);
  return categories <= kShareTokens && (needs.levels || needs.scored_at > 0);
}

template <class T, bool probabilities>
RowSummaries summarize(const TokenRows& rows, const SumsPlan& plan, const Context& context) {
  // One row that is expanded into many draws has its maxima found once.
  const auto is_repeated = [](const BatchLayout& batch) {
    return batch.dims == 1 && batch.strides[0] == 0;
  };
  const bool is_one_row = is_repeated(rows.batch) &&
                          (rows.mask.kind == MaskKind::kNone || is_repeated(rows.mask.batch));
  TokenRows distinct = rows;
  distinct.count = is_one_row ? 1 : rows.count;
  const int groups = count_groups(rows.categories);
  const int64_t row_tiles = ceil_div(rows.categories, kTileTokens);
  auto* maxima = context.scratch<Wide<T>>(distinct.count * groups);

  // So many draws fill the device by themselves, and their sums would dwarf the one row.
  constexpr int64_t kMostDraws = 4096;
  Handover<Wide<T>> handover{};
  if (may_need_sums(plan, rows.categories) && rows.count <= greater(distinct.count, kMostDraws)) {
    handover = {.warp_tops = context.scratch<Wide<T>>(distinct.count * row_tiles * kTileWarps),
                .sums = context.scratch<RowSums>(rows.count),
                .count = rows.count};
  }
  launch_ctas(context, distinct.count * row_tiles, kGridThreads, maxima_kernel<T, probabilities>,
              distinct, row_tiles, maxima, handover);
  if (handover.sums != nullptr) {
    launch_ctas(context, rows.count * row_tiles, kGridThreads, sums_kernel<T, probabilities>, rows,
                plan, row_tiles, handover, is_one_row ? 0 : row_tiles * kTileWarps);
  }
  return {.maxima = maxima, .stride = is_one_row ? 0 : groups, .sums = handover.sums};
}

}  // namespace

RowSummaries summarize_rows(const TokenRows& rows, const SumsPlan& plan, const Context& context) {
  return visit_float_type(rows.type, [&]<class T> {
    return (plan.probabilities ? summarize<T, true> : summarize<T, false>)(rows, plan, context);
  });
}

}  // namespace torch_paddle::kernels::cuda
