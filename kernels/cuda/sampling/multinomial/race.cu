// Method::kRace: compute every arrival, have the caller sort them, and keep the first of each row.
#include "kernels/common/sampling/multinomial/race.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/sampling/multinomial/methods.h"

namespace torch_paddle::kernels::cuda {
namespace {

template <class T>
__global__ void __launch_bounds__(kGridThreads)
    arrivals_kernel(MultinomialArgs args, int64_t* all_arrivals) {
  constexpr int kRun = kPacketSize<T>;
  const int64_t row_runs = ceil_div(args.categories, kRun);
  for (int64_t item = grid_thread(); item < args.rows * row_runs; item += grid_threads()) {
    const auto [row, run] = position_of(item, row_runs);
    const int64_t first = run * kRun;
    const auto count = static_cast<int>(lesser<int64_t>(kRun, args.categories - first));
    Wide<T> weights[kRun];
    load_run(row_weights<T>(args, row) + first, 0, count, weights);
    const Stream stream = row_stream(args.keys, Domain::kMultinomial, row);
    int64_t arrivals[kRun];
#pragma unroll
    for (int i = 0; i < kRun; i += 2) {
      const Bits128 bits = bits_at(stream, (first + i) / 2);
      arrivals[i] = arrival(weights[i], standard_exponential(reduce_uniform(bits.low)));
      arrivals[i + 1] = arrival(weights[i + 1], standard_exponential(reduce_uniform(bits.high)));
    }
    store_run(all_arrivals + (row * args.categories) + first, 0, count, arrivals);
  }
}

__global__ void __launch_bounds__(kGridThreads)
    winners_kernel(MultinomialArgs args, SortedRows sorted, int* fault) {
  for (int64_t item = grid_thread(); item < args.rows * args.samples; item += grid_threads()) {
    const auto [row, place] = position_of(item, args.samples);
    const int64_t* arrivals = sorted.values + (row * args.categories);
    const bool good = arrivals[0] != kBadArrival && arrivals[args.samples - 1] != kNeverArrives;
    if (!good) {
      report_fault(fault);
    }
    args.out[item] = good ? sorted.indices[(row * args.categories) + place] : args.categories;
  }
}

}  // namespace

void sample_by_race(const MultinomialArgs& args, const Context& context) {
  auto* arrivals = context.scratch<int64_t>(args.rows * args.categories);
  visit_float_type(args.type, [&]<class T> {
    launch(context, args.rows * ceil_div(args.categories, kPacketSize<T>), arrivals_kernel<T>, args,
           arrivals);
  });
  const SortedRows sorted = context.sort(arrivals, args.rows, args.categories);
  launch(context, args.rows * args.samples, winners_kernel, args, sorted, context.fault);
}

}  // namespace torch_paddle::kernels::cuda
