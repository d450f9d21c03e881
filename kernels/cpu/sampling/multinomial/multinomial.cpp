// Chooses a sampler for the shape, and divides the rows among threads.
#include "kernels/cpu/sampling/multinomial/multinomial.h"

#include <algorithm>
#include <atomic>

#include "kernels/cpu/sampling/multinomial/independent.h"
#include "kernels/cpu/sampling/multinomial/race.h"
#include "kernels/cpu/sampling/multinomial/short_rows.h"
#include "kernels/cpu/sampling/multinomial/skip_repeats.h"

namespace torch_paddle::kernels::cpu {
namespace TORCH_PADDLE_ISA {
namespace {

// Costs are in units of the time to sum one weight.
constexpr int64_t kRowCost = 256;
constexpr int64_t kDrawCost = 32;
constexpr int64_t kTableCost = 512;
constexpr int64_t kArrivalCost = 64;

// Calls `sample(begin, end)` for ranges of rows, and returns whether every call returned true.
template <class Sample>
bool for_row_ranges(int64_t rows, int64_t row_cost, const Threads& threads, const Sample& sample) {
  std::atomic<bool> all_good = true;
  parallel_for(threads, rows, kSumGrain / (kRowCost + row_cost), [&](int64_t begin, int64_t end) {
    if (!sample(begin, end)) {
      all_good.store(false, std::memory_order_relaxed);
    }
  });
  return all_good.load(std::memory_order_relaxed);
}

// `make_sampler(thread_count)` gives what samples one row at a time, reusing its scratch.
template <class T, class MakeSampler>
bool sample_rows(const MultinomialArgs& args, int64_t row_cost, const Threads& threads,
                 const MakeSampler& make_sampler) {
  // Whole rows need no synchronisation, so a row is split only if threads would otherwise idle.
  const int64_t slots = ceil_div(args.rows, threads.count) * threads.count;
  const bool split_rows =
      args.rows == 1 || (8 * args.rows < 7 * slots && row_cost >= threads.count * kSumGrain);
  const Threads across = split_rows ? Threads{} : threads;
  const Threads within = split_rows ? threads : Threads{};
  return for_row_ranges(args.rows, row_cost, across, [&](int64_t begin, int64_t end) {
    auto sampler = make_sampler(within.count);
    bool all_good = true;
    for (int64_t row = begin; row < end; ++row) {
      int64_t* out = args.out + (row * args.samples);
      const Stream stream = row_stream(args.keys, Domain::kMultinomial, row);
      if (!sampler(row_weights<T>(args, row), stream, out, within)) {
        std::fill_n(out, args.samples, args.categories);
        all_good = false;
      }
    }
    return all_good;
  });
}

template <class T>
bool sample_independent(const MultinomialArgs& args, const Threads& threads) {
  const int64_t blocks = count_blocks(args.categories);
  const int64_t cost =
      args.categories + (kDrawCost * args.samples) + (kTableCost * lesser(args.samples, blocks));
  if (blocks == 1 && args.samples <= kMaxShortRowSamples) {
    return for_row_ranges(args.rows, args.categories, threads, [&](int64_t begin, int64_t end) {
      return sample_short_rows<T>(args, begin, end);
    });
  }
  if (blocks == 1) {
    return sample_rows<T>(args, cost, threads, [&](int) { return SingleBlockSampler<T>(args); });
  }
  if (args.samples <= blocks) {
    return sample_rows<T>(args, cost, threads, [&](int) { return SparseSampler<T>(args); });
  }
  return sample_rows<T>(args, cost, threads, [&](int) { return DenseSampler<T>(args); });
}

template <class T>
bool sample(const MultinomialArgs& args, const Threads& threads) {
  switch (choose_method(args.categories, args.samples, args.replacement)) {
    case Method::kIndependent:
      return sample_independent<T>(args, threads);
    case Method::kSkipRepeats:
      return sample_rows<T>(args, args.categories + (kTableCost * args.samples), threads,
                            [&](int) { return SkipRepeatsSampler<T>(args); });
    case Method::kRace:
      break;
  }
  return sample_rows<T>(args, kArrivalCost * args.categories, threads,
                        [&](int thread_count) { return RaceSampler<T>(args, thread_count); });
}

}  // namespace
}  // namespace TORCH_PADDLE_ISA

template <>
bool multinomial<Isa::TORCH_PADDLE_ISA>(const MultinomialArgs& args, const Threads& threads) {
  const IeeeMode mode;
  return visit_float_type(args.type,
                          [&]<class T> { return TORCH_PADDLE_ISA::sample<T>(args, threads); });
}

}  // namespace torch_paddle::kernels::cpu
