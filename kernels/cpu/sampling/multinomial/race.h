// Method::kRace.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/common/sampling/multinomial/multinomial.h"
#include "kernels/common/sampling/multinomial/race.h"
#include "kernels/cpu/runtime/scratch.h"
#include "kernels/cpu/runtime/threads.h"
#include "kernels/cpu/sampling/multinomial/arrival_sort.h"
#include "kernels/cpu/sampling/random/philox.h"

namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA {

// Fewer categories than this are not worth a thread.
constexpr int64_t kRaceGrain = 4096;

// In three short loops: the processor overlaps far fewer iterations of one long one.
template <class Real>
[[gnu::noinline]] void fill_arrivals(const Real* weights, const uint64_t* bits, int count,
                                     int64_t* __restrict out) {
  double values[ArrivalSorter::kChunk];
  double doublings[ArrivalSorter::kChunk];
  for (int i = 0; i < count; ++i) {
    const ReducedUniform uniform = reduce_uniform(bits[i]);
    values[i] = uniform.s;
    doublings[i] = uniform.doublings;
  }
  for (int i = 0; i < count; ++i) {
    values[i] = standard_exponential({.doublings = doublings[i], .s = values[i]});
  }
  for (int i = 0; i < count; ++i) {
    out[i] = arrival(weights[i], values[i]);
  }
}

template <class T>
class RaceSampler {
 public:
  RaceSampler(const MultinomialArgs& args, int thread_count)
      : samples_(args.samples),
        arrivals_(make_scratch<int64_t>(args.categories)),
        ranges_(lesser<int64_t>(thread_count, ceil_div(args.categories, kRaceGrain))),
        sorter_(args.categories, static_cast<int>(ranges_.size())) {}

  bool operator()(const T* weights, Stream stream, int64_t* out, const Threads& threads) {
    sorter_.for_each_part(threads, [&](int part) {
      ranges_[part] = run(weights, stream, sorter_.part_begin(part), sorter_.part_begin(part + 1));
    });
    ArrivalRange range;
    for (const ArrivalRange& part : ranges_) {
      range.include(part);
    }
    return range.is_good() && sorter_.sort(arrivals_.get(), range, samples_, out, threads);
  }

 private:
  ArrivalRange run(const T* weights, Stream stream, int64_t begin, int64_t end) {
    constexpr int kChunk = ArrivalSorter::kChunk;
    ArrivalRange range;
    RandomUnits<uint64_t, kChunk> bits;
    Wide<T> buffer[kChunk];
    for (int64_t first = begin; first < end; first += kChunk) {
      const auto count = static_cast<int>(lesser<int64_t>(kChunk, end - first));
      bits.fill(stream, first, count);
      int64_t* arrivals = arrivals_.get() + first;
      fill_arrivals(view_wide(weights + first, count, buffer), bits.data(), count, arrivals);
      range.include(std::span(arrivals, count));
    }
    return range;
  }

  int64_t samples_;
  Scratch<int64_t> arrivals_;
  std::vector<ArrivalRange> ranges_;
  ArrivalSorter sorter_;
};

}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
