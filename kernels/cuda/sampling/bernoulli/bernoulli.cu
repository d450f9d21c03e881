#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/sampling/bernoulli/bernoulli.h"
#include "kernels/cuda/sampling/random/runs.cuh"

namespace torch_paddle::kernels::cuda {
namespace {

// `given` is null if every probability is args.constant. It and `out` point at the run.
template <class T>
__device__ __forceinline__ void run_trials(const BernoulliArgs& args, Wide<T> stand_in,
                                           const T* given, Stream stream, int64_t run, T* out,
                                           int* fault) {
  const auto count = static_cast<int>(lesser<int64_t>(kRun, args.row_length - (run * kRun)));
  Wide<T> p[kRun];
  if (given == nullptr) {
#pragma unroll
    for (Wide<T>& value : p) {
      value = stand_in;
    }
  } else {
    load_run(given, 0, count, p);
  }
  const Bits128 bits = bits_at(stream, run);
  T results[kRun];
  int unsettled = 0;
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    const CoarseTrial trial = coarse_trial(p[i], unit_of<uint16_t>(bits, i));
    results[i] = trial.hit != 0 ? one<T>() : T{};
    unsettled |= trial.unsettled << i;
  }
  store_run(out, 0, count, results);
#pragma unroll 1
  for (int i = 0; (unsettled >> i) != 0 && i < count; ++i) {
    if (((unsettled >> i) & 1) != 0) {
      const double exact = given == nullptr ? args.constant : widen(given[i]);
      out[i] = settle_trial<T>(exact, unit_of<uint16_t>(bits, i), stream, (run * kRun) + i);
      if (!is_probability(exact)) {
        report_fault(fault);
      }
    }
  }
}

template <class T>
__global__ void __launch_bounds__(kGridThreads)
    bernoulli_kernel(BernoulliArgs args, float stand_in, int* fault) {
  const auto* given = static_cast<const T*>(args.probabilities);
  for_each_run(args, Domain::kBernoulli, [&](Stream stream, int64_t run, int64_t offset) {
    run_trials<T>(args, stand_in, given == nullptr ? nullptr : given + offset, stream, run,
                  static_cast<T*>(args.out) + offset, fault);
  });
}

}  // namespace

void bernoulli(const BernoulliArgs& args, const Context& context) {
  visit_float_type(args.type, [&]<class T> {
    launch(context, args.rows * ceil_div(args.row_length, kRun), bernoulli_kernel<T>, args,
           coarse_stand_in(args.constant), context.fault);
  });
}

}  // namespace torch_paddle::kernels::cuda
