#include "kernels/cpu/sampling/bernoulli/bernoulli.h"

#include <algorithm>
#include <atomic>

#include "kernels/cpu/runtime/simd.h"
#include "kernels/cpu/sampling/random/chunks.h"
#include "kernels/cpu/sampling/random/philox.h"

namespace torch_paddle::kernels::cpu {
namespace TORCH_PADDLE_ISA {
namespace {

constexpr int kMostShortRow = kUnitsPerCounter<uint16_t>;

// Runs up to kChunk trials at a time.
template <class T>
class Trials {
 public:
  explicit Trials(const BernoulliArgs& args) : args_(args) {
    if (args.probabilities == nullptr) {
      std::fill_n(buffer_, lesser<int64_t>(kChunk, args.rows * args.row_length),
                  coarse_stand_in(args.constant));
    }
  }

  // Both return whether every probability was good.
  bool run_chunk(int64_t row, Stream stream, int64_t first) {
    const auto count = static_cast<int>(lesser<int64_t>(kChunk, args_.row_length - first));
    RandomUnits<uint16_t, kChunk> bits;
    bits.fill(stream, first, count);
    return run((row * args_.row_length) + first, count, bits.data());
  }

  // Each row needs one Philox output, so the rows' streams are started side by side.
  bool run_short_rows(int64_t first_row, int rows) {
    Bits128 outputs[kChunk / kMostShortRow];
    fill_first_counters(args_.keys, Domain::kBernoulli, first_row, rows, outputs);
    const auto length = static_cast<int>(args_.row_length);
    uint16_t bits[kChunk];
    for (int64_t row = 0; row < rows; ++row) {
      store(bits + (row * length), outputs[row]);
    }
    return run(first_row * length, rows * length, bits);
  }

 private:
  bool run(int64_t offset, int count, const uint16_t* bits) {
    const auto* given = static_cast<const T*>(args_.probabilities);
    const Wide<T>* p = given == nullptr ? buffer_ : view_wide(given + offset, count, buffer_);
    T* out = static_cast<T*>(args_.out) + offset;
    if (run_coarse(p, bits, count, out)) [[likely]] {
      return true;
    }
    bool all_good = true;
    for (int i = 0; i < count; ++i) {
      if (coarse_trial(p[i], bits[i]).unsettled != 0) {
        const double exact = given == nullptr ? args_.constant : p[i];
        const Stream stream =
            row_stream(args_.keys, Domain::kBernoulli, (offset + i) / args_.row_length);
        out[i] = settle_trial<T>(exact, bits[i], stream, (offset + i) % args_.row_length);
        all_good &= is_probability(exact);
      }
    }
    return all_good;
  }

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
  alignas(kCacheLine) Wide<T> buffer_[kChunk];
};

template <class T>
bool sample(const BernoulliArgs& args, const Threads& threads) {
  std::atomic<bool> all_good = true;
  const auto note = [&](bool good) {
    if (!good) {
      all_good.store(false, std::memory_order_relaxed);
    }
  };
  if (args.row_length <= kMostShortRow && args.rows > 1) {
    constexpr int64_t kRows = kChunk / kMostShortRow;
    parallel_for(threads, args.rows, 16 * kRows, [&](int64_t begin, int64_t end) {
      Trials<T> trials(args);
      for (int64_t row = begin; row < end; row += kRows) {
        note(trials.run_short_rows(row, static_cast<int>(lesser(kRows, end - row))));
      }
    });
  } else {
    for_each_chunk(args, Domain::kBernoulli, threads, [&] {
      return [&, trials = Trials<T>(args)](int64_t row, Stream stream, int64_t first) mutable {
        note(trials.run_chunk(row, stream, first));
      };
    });
  }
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
