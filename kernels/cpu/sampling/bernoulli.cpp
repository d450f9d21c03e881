#include "kernels/cpu/sampling/bernoulli.h"

#include <algorithm>
#include <atomic>

#include "kernels/cpu/runtime/simd.h"
#include "kernels/cpu/sampling/chunks.h"
#include "kernels/cpu/sampling/random.h"

namespace torch_paddle::kernels::cpu {
namespace TORCH_PADDLE_ISA {
namespace {

// Runs the trials of one chunk of a row at a time.
template <class T>
class Trials {
 public:
  explicit Trials(const BernoulliArgs& args) : args_(args) {
    if (args.probabilities == nullptr) {
      std::fill_n(buffer_, lesser<int64_t>(kChunk, args.row_length),
                  coarse_stand_in(args.constant));
    }
  }

  // Returns whether every probability was good.
  bool run(int64_t row, Stream stream, int64_t first) {
    const auto count = static_cast<int>(lesser<int64_t>(kChunk, args_.row_length - first));
    const int64_t offset = (row * args_.row_length) + first;
    const auto* given = static_cast<const T*>(args_.probabilities);
    const Wide<T>* p = given == nullptr ? buffer_ : view_wide(given + offset, count, buffer_);
    T* out = static_cast<T*>(args_.out) + offset;
    bits_.fill(stream, first, count);
    if (run_coarse(p, bits_.data(), count, out)) [[likely]] {
      return true;
    }
    bool all_good = true;
    for (int i = 0; i < count; ++i) {
      if (coarse_trial(p[i], bits_[i]).unsettled != 0) {
        const double exact = given == nullptr ? args_.constant : p[i];
        out[i] = settle_trial<T>(exact, bits_[i], stream, first + i);
        all_good &= is_probability(exact);
      }
    }
    return all_good;
  }

 private:
  // Returns whether that settled every trial.
  static bool run_coarse(const Wide<T>* p, const uint16_t* bits, int count, T* __restrict out) {
    int unsettled = 0;
    for (int i = 0; i < count; ++i) {
      const CoarseTrial trial = coarse_trial(p[i], bits[i]);
      out[i] = trial.hit != 0 ? one<T>() : T{};
      unsettled |= trial.unsettled;
    }
    return unsettled == 0;
  }

  const BernoulliArgs& args_;
  RandomUnits<uint16_t, kChunk> bits_;
  alignas(kCacheLine) Wide<T> buffer_[kChunk];
};

template <class T>
bool sample(const BernoulliArgs& args, const Threads& threads) {
  std::atomic<bool> all_good = true;
  for_each_chunk(args, Domain::kBernoulli, threads, [&] {
    return [&, trials = Trials<T>(args)](int64_t row, Stream stream, int64_t first) mutable {
      if (!trials.run(row, stream, first)) {
        all_good.store(false, std::memory_order_relaxed);
      }
    };
  });
  return all_good.load(std::memory_order_relaxed);
}

}  // namespace
}  // namespace TORCH_PADDLE_ISA

template <>
bool bernoulli<Isa::TORCH_PADDLE_ISA>(const BernoulliArgs& args, const Threads& threads) {
  const IeeeMode mode;
  return visit_float_type(args.type,
                          [&]<class T> { return TORCH_PADDLE_ISA::sample<T>(args, threads); });
}

}  // namespace torch_paddle::kernels::cpu
