#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/sampling/logits/grid_passes.h"
#include "kernels/cuda/sampling/logits/logsumexp.cuh"
#include "kernels/cuda/sampling/logits/row_cta.cuh"

namespace torch_paddle::kernels::cuda {
namespace {

// A tile is the tokens that a CTA has in its registers at once: a span in each warp.
constexpr int kTileWarps = kGridThreads / kWarpSize;
constexpr int kTileTokens = kTileWarps * kSpanTokens;
constexpr int kThreadTokens = kColumnTokens * kTokenRun;

__device__ __forceinline__ int span_of(int64_t tile) {
  return (static_cast<int>(tile) * kTileWarps) + static_cast<int>(threadIdx.x / kWarpSize);
}

__device__ __forceinline__ int first_token(int64_t tile) {
  return (span_of(tile) * kSpanTokens) + (warp_lane() * kTokenRun);
}

// Memory that the second pass needs from the first. Null if there is no second pass.
template <class Real>
struct Handover {
  Real* warp_tops;  // the largest value that each warp has seen
  uint64_t* levels;
  int64_t count;  // of rows that have levels
};

// What the first pass reads, and what it sums besides finding the maxima.
enum class Reading : uint8_t { kLogits, kProbabilities, kLogsumexp, kEntropy };

template <class T, Reading reading>
__global__ void __launch_bounds__(kGridThreads)
    maxima_kernel(TokenRows rows, SumsPlan plan, int64_t row_tiles, Wide<T>* maxima,
                  SpanSums<Wide<T>>* span_sums, Handover<Wide<T>> handover) {
  using Real = Wide<T>;
  for (int64_t item = blockIdx.x; item < rows.count * row_tiles; item += gridDim.x) {
    const auto [row, tile] = position_of(item, row_tiles);
    Real values[kThreadTokens];
    load_tokens<kSpanColumns>(row_values<T>(rows, row), row_mask(rows, row), first_token(tile),
                              rows.categories, values);
    Real top = -kInfinity<Real>;
#pragma unroll
    for (int step = 0; step < kColumnTokens; ++step) {
      const int first = first_token(tile) + (step * kSpanColumns);
      const Real largest = group_maximum(values + (step * kTokenRun), first, rows.categories,
                                         reading == Reading::kProbabilities);
      if (first % kGroupTokens == 0 && first < rows.categories) {
        maxima[(row * count_groups(rows.categories)) + (first / kGroupTokens)] = largest;
      }
      top = greater(top, largest);
    }
    top = warp_largest(top);
    if (handover.levels != nullptr && warp_lane() == 0) {
      handover.warp_tops[(item * kTileWarps) + (threadIdx.x / kWarpSize)] = top;
    }
    if constexpr (reading == Reading::kLogsumexp || reading == Reading::kEntropy) {
      const double temperature = plan.needs(rows.categories, row).logsumexp_at;
      SpanSums<Real> sums{.top = -kInfinity<Real>};
      if (temperature > 0 && is_finite(top)) {
        WarpSpan<Real> span(top, temperature, reading == Reading::kEntropy);
#pragma unroll
        for (int step = 0; step < kColumnTokens; ++step) {
          span.add(values + (step * kTokenRun));
        }
        sums = span.sums();
      }
      if (const int spans = count_spans(rows.categories);
          warp_lane() == 0 && span_of(tile) < spans) {
        span_sums[(row * spans) + span_of(tile)] = sums;
      }
    }
  }
  for (int64_t i = grid_thread(); i < handover.count * kLevels; i += grid_threads()) {
    handover.levels[i] = 0;
  }
}

__device__ __forceinline__ void add_globally(uint64_t* sum, uint64_t value) {
  if (value != 0) {
    atomicAdd(reinterpret_cast<unsigned long long*>(sum), value);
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
    levels_kernel(TokenRows rows, SumsPlan plan, int64_t row_tiles, Handover<Wide<T>> handover,
                  int64_t stride) {
  using Real = Wide<T>;
  for (int64_t item = blockIdx.x; item < rows.count * row_tiles; item += gridDim.x) {
    // Backwards, because what the first pass read last is still in the cache.
    const auto [row, tile] = position_of((rows.count * row_tiles) - 1 - item, row_tiles);
    const double temperature = plan.needs(rows.categories, row).nucleus_at;
    if (temperature == 0) {
      continue;
    }
    Real values[kThreadTokens];
    load_tokens<kSpanColumns>(row_values<T>(rows, row), row_mask(rows, row), first_token(tile),
                              rows.categories, values);
    Real top = -kInfinity<Real>;
    for (int64_t warp = warp_lane(); warp < row_tiles * kTileWarps; warp += kWarpSize) {
      top = greater(top, handover.warp_tops[(row * stride) + warp]);
    }
    top = warp_largest(top);
    if (!is_finite(top) || (probabilities && top == 0)) {
      continue;
    }
    const auto scale = probabilities ? probability_scale(top) : logit_scale(top, temperature);
    add_levels<Real>({scale, !probabilities, static_cast<float>(power_of_two(kShareBits))}, values,
                     handover.levels + (row * kLevels));
  }
}

// The host cannot read a setting that is a tensor, so it assumes a value that needs the sums.
RowNeeds assume_needs(SumsPlan plan, int categories, double top_p) {
  const auto assume = [](Setting& setting, double value) {
    setting = {.constant = setting.values != nullptr ? value : setting.constant};
  };
  assume(plan.filters.temperature, 1);
  assume(plan.filters.top_k, 0);
  assume(plan.filters.top_p, top_p);
  assume(plan.filters.min_p, 0);
  return plan.needs(categories, 0);
}

bool has_one_logsumexp(const SumsPlan& plan) {
  const auto& [temperature, top_k, top_p, min_p] = plan.filters;
  return plan.logprobs == Logprobs::kRaw ||
         (temperature.values == nullptr && top_k.values == nullptr && top_p.values == nullptr &&
          min_p.values == nullptr);
}

template <class T>
RowSummaries summarize(const TokenRows& rows, const SumsPlan& plan, const Context& context) {
  using Real = Wide<T>;
  // One row that is expanded into many draws is read once.
  const auto is_repeated = [](const BatchLayout& batch) {
    return batch.dims == 1 && batch.strides[0] == 0;
  };
  const bool is_one_row = rows.count > 1 && is_repeated(rows.batch) &&
                          (rows.mask.kind == MaskKind::kNone || is_repeated(rows.mask.batch));
  TokenRows distinct = rows;
  distinct.count = is_one_row ? 1 : rows.count;
  const int groups = count_groups(rows.categories);
  const int64_t row_tiles = ceil_div(rows.categories, kTileTokens);
  auto* maxima = context.scratch<Real>(distinct.count * groups);

  auto* first_pass = plan.probabilities ? maxima_kernel<T, Reading::kProbabilities>
                                        : maxima_kernel<T, Reading::kLogits>;
  SpanSums<Real>* span_sums = nullptr;
  if (assume_needs(plan, rows.categories, /*top_p=*/1).logsumexp_at > 0 &&
      (!is_one_row || has_one_logsumexp(plan))) {
    span_sums = context.scratch<SpanSums<Real>>(distinct.count * count_spans(rows.categories));
    first_pass = plan.with_entropy ? maxima_kernel<T, Reading::kEntropy>
                                   : maxima_kernel<T, Reading::kLogsumexp>;
  }
  // So many draws fill the device by themselves, and their levels would dwarf the one row.
  constexpr int64_t kMostDraws = 4096;
  Handover<Real> handover{};
  if (assume_needs(plan, rows.categories, /*top_p=*/0.5).nucleus_at > 0 &&
      rows.categories <= kShareTokens && rows.count <= greater(distinct.count, kMostDraws)) {
    handover = {.warp_tops = context.scratch<Real>(distinct.count * row_tiles * kTileWarps),
                .levels = context.scratch<uint64_t>(rows.count * kLevels),
                .count = rows.count};
  }
  launch_ctas(context, distinct.count * row_tiles, kGridThreads, first_pass, distinct, plan,
              row_tiles, maxima, span_sums, handover);
  if (handover.levels != nullptr) {
    launch_ctas(context, rows.count * row_tiles, kGridThreads,
                plan.probabilities ? levels_kernel<T, true> : levels_kernel<T, false>, rows, plan,
                row_tiles, handover, is_one_row ? 0 : row_tiles * kTileWarps);
  }
  return {.maxima = maxima,
          .stride = is_one_row ? 0 : groups,
          .span_sums = span_sums,
          .levels = handover.levels};
}

}  // namespace

RowSummaries summarize_rows(const TokenRows& rows, const SumsPlan& plan, const Context& context) {
  return visit_float_type(rows.type, [&]<class T> { return summarize<T>(rows, plan, context); });
}

}  // namespace torch_paddle::kernels::cuda
