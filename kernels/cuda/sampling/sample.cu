// The whole grid reads the rows once, for the maxima of their groups. Then one CTA picks each
// token.
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/sampling/sample.h"
#include "kernels/cuda/sampling/token_row.cuh"

namespace torch_paddle::kernels::cuda {
namespace {

// A thread reads a run of a group.
constexpr int kRun = 8;
constexpr int kRunsPerGroup = kGroupTokens / kRun;
// Up to this many, a row's CTA finds the maxima itself, which saves a launch and an allocation.
constexpr int kMostOwnGroups = 256;

// Every lane of the warp must call this. A run that is past the row's end reads and writes nothing.
template <class T>
__device__ __forceinline__ void find_maximum(const T* values, int categories, int run,
                                             Wide<T>* maxima) {
  using Real = Wide<T>;
  const int first = run * kRun;
  Real loaded[kRun];
  load_run(values, first, categories, loaded);
  Real largest = -kInfinity<Real>;
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    const Real value = is_below_infinity(loaded[i]) ? loaded[i] : kInfinity<Real>;
    largest = first + i < categories ? greater(largest, value) : largest;
  }
  largest = reduce_lanes<kRunsPerGroup>(largest, [](Real a, Real b) { return greater(a, b); });
  if (run % kRunsPerGroup == 0 && first < categories) {
    maxima[run / kRunsPerGroup] = largest;
  }
}

// A tile is the runs that a CTA reads in kTileSteps steps.
constexpr int kTileSteps = 4;
constexpr int kTileRuns = kGridThreads * kTileSteps;

template <class T>
__global__ void __launch_bounds__(kGridThreads)
    maxima_kernel(TokenRows rows, int64_t row_tiles, Wide<T>* maxima) {
  for (int64_t item = blockIdx.x; item < rows.count * row_tiles; item += gridDim.x) {
    const auto [row, tile] = position_of(item, row_tiles);
    const T* values = row_values<T>(rows, row);
#pragma unroll
    for (int step = 0; step < kTileSteps; ++step) {
      const auto run = static_cast<int>((tile * kTileRuns) + (step * kGridThreads) + threadIdx.x);
      find_maximum(values, rows.categories, run, maxima + (row * count_groups(rows.categories)));
    }
  }
}

// `all_maxima` is null if the CTAs are to find their own.
template <class T, class Args>
__global__ void __launch_bounds__(kMostRowThreads, 1)
    pick_kernel(Args args, const Wide<T>* all_maxima, int* fault) {
  __shared__ Wide<T> own_maxima[kMostOwnGroups];
  __shared__ Bin bins[kMostRowThreads];
  const TokenRows& rows = args.rows;
  const int groups = count_groups(rows.categories);
  for (int64_t index = blockIdx.x; index < rows.count; index += gridDim.x) {
    const T* values = row_values<T>(rows, index);
    if (all_maxima == nullptr) {
      // The last row's maxima are no longer read: each call of a TokenRow ends behind a barrier.
      for (auto run = static_cast<int>(threadIdx.x); run - warp_lane() < groups * kRunsPerGroup;
           run += static_cast<int>(blockDim.x)) {
        find_maximum(values, rows.categories, run, own_maxima);
      }
      __syncthreads();
    }
    const TokenRow<T> row(values, rows.categories,
                          all_maxima == nullptr ? own_maxima : all_maxima + (index * groups), bins);
    const Pick pick = pick_token(row, args, index);
    if (threadIdx.x == 0) {
      write_pick<Wide<T>>(rows, index, pick);
      if (pick.token == rows.categories) {
        report_fault(fault);
      }
    }
  }
}

template <class Args>
void pick_all(const Args& args, const Context& context) {
  const TokenRows& rows = args.rows;
  const int groups = count_groups(rows.categories);
  int threads = kWarpSize;
  while (threads < lesser(groups, kMostRowThreads)) {
    threads *= 2;
  }
  visit_float_type(rows.type, [&]<class T> {
    Wide<T>* maxima = nullptr;
    if (groups > kMostOwnGroups) {
      maxima = context.scratch<Wide<T>>(rows.count * groups);
      const int64_t row_tiles = ceil_div(rows.categories, int64_t{kTileRuns} * kRun);
      launch_ctas(context, rows.count * row_tiles, kGridThreads, maxima_kernel<T>, rows, row_tiles,
                  maxima);
    }
    launch_ctas(context, rows.count, threads, pick_kernel<T, Args>, args, maxima, context.fault);
  });
}

}  // namespace

void sample(const SampleArgs& args, const Context& context) {
  pick_all(args, context);
}

void top_p_sampling(const TopPArgs& args, const Context& context) {
  pick_all(args, context);
}

}  // namespace torch_paddle::kernels::cuda
