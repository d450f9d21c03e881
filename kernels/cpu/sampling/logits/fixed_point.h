// Sums of tokens' shares.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "kernels/common/sampling/logits/filters.h"
#include "kernels/cpu/sampling/logits/group_maxima.h"

namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA {

// A share is high * 2^kLowBits + low, because AVX2 cannot convert floats to 64-bit integers.
constexpr int kLowBits = 24;

template <int lanes>
struct Shares {
  // So many shares can be added up before a half overflows.
  static constexpr int kMostTerms = 256;
  using Floats = Vector<float, lanes>;
  using Words = Vector<uint32_t, lanes>;

  Words high;
  Words low;

  // `coarse` is the shares over 2^kLowBits.
  TORCH_PADDLE_INLINE static Shares of(Floats coarse) {
    using Integers = Vector<int32_t, lanes>;
    const auto high = __builtin_convertvector(coarse, Integers);
    const Floats rest = (coarse - __builtin_convertvector(high, Floats)) * float{1 << kLowBits};
    return {bit_cast<Words>(high), bit_cast<Words>(__builtin_convertvector(rest, Integers))};
  }

  TORCH_PADDLE_INLINE void add(const Shares& other) {
    high += other.high;
    low += other.low;
  }

  template <class Mask>
  TORCH_PADDLE_INLINE void add_where(const Shares& other, Mask mask) {
    const auto kept = __builtin_convertvector(mask, Words);
    add({other.high & kept, other.low & kept});
  }

  [[nodiscard]] TORCH_PADDLE_INLINE uint64_t lane(int index) const {
    return (uint64_t{high[index]} << kLowBits) + low[index];
  }
};

// The same for the masses of float64 logits, which need all 64 bits.
struct PreciseShares {
  static constexpr int kMostTerms = 256;

  Vector<int64_t> values;

  TORCH_PADDLE_INLINE static PreciseShares of(Vector<double> coarse) {
    return {__builtin_convertvector(coarse * double{1 << kLowBits}, Vector<int64_t>)};
  }

  TORCH_PADDLE_INLINE void add(const PreciseShares& other) { values += other.values; }
  [[nodiscard]] TORCH_PADDLE_INLINE uint64_t lane(int index) const { return values[index]; }
};

template <class Real>
using MomentShares =
    std::conditional_t<std::is_same_v<Real, double>, PreciseShares, Shares<kLanes<float>>>;

// `scale(i)` is the Scale for vector i.
template <class Real, class ScaleOf>
TORCH_PADDLE_INLINE Group<Real> exponents_of(const Group<Real>& values, const ScaleOf& scale,
                                             Real least = kLeastExponent) {
  Group<Real> group;
#pragma GCC unroll 16
  for (int i = 0; i < Group<Real>::kVectors; ++i) {
    group.vectors[i] = larger_lanes(scale(i)(values.vectors[i]), Vector<Real>{} + least);
  }
  return group;
}

TORCH_PADDLE_INLINE Vector<float> weights_of(Vector<float> exponents) {
  Vector<float> weights[] = {exponents};
  raise_two_to<Vector<uint32_t>>(weights);
  return weights[0];
}

TORCH_PADDLE_INLINE Vector<double> weights_of(Vector<double> exponents) {
  return precise_two_to_the<Vector<uint64_t>>(exponents);
}

template <class Real>
TORCH_PADDLE_INLINE Group<Real> weights_of(const Group<Real>& exponents) {
  Group<Real> weights;
#pragma GCC unroll 16
  for (int i = 0; i < Group<Real>::kVectors; ++i) {
    weights.vectors[i] = exponents.vectors[i];
  }
  if constexpr (std::is_same_v<Real, float>) {
    raise_two_to<Vector<uint32_t>>(weights.vectors);
  } else {
    for (Vector<double>& each : weights.vectors) {
      each = weights_of(each);
    }
  }
  return weights;
}

// The shares of a group, as a Quantizer gives them.
template <bool exponential, class Real, class ScaleOf>
TORCH_PADDLE_INLINE auto weigh_group(const Group<Real>& group, const ScaleOf& scale, float unit) {
  constexpr int kVectors = Group<Real>::kVectors;
  using Result = Shares<kLanes<Real>>;
  const Group<Real> scaled = exponents_of<Real>(group, scale, exponential ? kLeastExponent : 0);
  typename Result::Floats weights[kVectors];
#pragma GCC unroll 16
  for (int i = 0; i < kVectors; ++i) {
    weights[i] = __builtin_convertvector(scaled.vectors[i], typename Result::Floats);
  }
  if constexpr (exponential) {
    raise_two_to<typename Result::Words>(weights);
  }
  std::array<Result, kVectors> shares;
#pragma GCC unroll 16
  for (int i = 0; i < kVectors; ++i) {
    shares[i] = Result::of(weights[i] * (unit / (1 << kLowBits)));
  }
  return shares;
}

// Calls `add(i, mass, moment)` with the Moments of each vector of a group.
template <class Real, class ScaleOf, class Add>
TORCH_PADDLE_INLINE void add_moments(const Group<Real>& group, const ScaleOf& scale, float unit,
                                     const Add& add) {
  const Group<Real> exponents = exponents_of(group, scale);
  const Group<Real> weights = weights_of(exponents);
#pragma GCC unroll 16
  for (int i = 0; i < Group<Real>::kVectors; ++i) {
    const Vector<Real> coarse = weights.vectors[i] * Real{unit / (1 << kLowBits)};
    add(i, MomentShares<Real>::of(coarse), MomentShares<Real>::of(coarse * -exponents.vectors[i]));
  }
}

// Two sums, which a pass over groups keeps in registers.
template <class Real, class Part = Shares<kLanes<Real>>>
class TwoSums {
 public:
  Part first{};
  Part second{};

  // To be called after each group.
  TORCH_PADDLE_INLINE void make_room() {
    if (terms_ += Group<Real>::kVectors; terms_ == Part::kMostTerms) {
      totals();
    }
  }

  TORCH_PADDLE_INLINE std::array<uint64_t, 2> totals() {
    for (int lane = 0; lane < kLanes<Real>; ++lane) {
      totals_[0] += first.lane(lane);
      totals_[1] += second.lane(lane);
    }
    first = second = Part{};
    terms_ = 0;
    return totals_;
  }

 private:
  std::array<uint64_t, 2> totals_{};
  int terms_ = 0;
};

// The mass from `pivot` on, and with `two_sums` that from `floor` on, as Masses counts it.
template <bool exponential, bool two_sums, class Real>
[[gnu::noinline]] std::array<uint64_t, 2> weigh_spans(const TokenGroups<Real>& groups,
                                                      Quantizer<Real> quantizer, Real floor,
                                                      Real pivot, int begin, int end) {
  TwoSums<Real> sums;
  const auto add = [&](const Group<Real>& group, bool are_maxima) __attribute__((always_inline)) {
    const auto shares =
        weigh_group<exponential>(group, [&](int) { return quantizer.scale; }, quantizer.unit);
#pragma GCC unroll 16
    for (int i = 0; i < Group<Real>::kVectors; ++i) {
      const Vector<Real> values = group.vectors[i];
      if (are_maxima) {
        sums.second.add_where(shares[i], (values >= floor) & (values < pivot));
        continue;
      }
      sums.first.add_where(shares[i], values >= pivot);
      if constexpr (two_sums) {
        sums.second.add_where(shares[i], values >= floor);
      }
    }
    sums.make_room();
  };
  for (int span = begin; span < end; ++span) {
    const Group<Real> maxima = groups.span(span);
    if (two_sums && maxima.at_least(floor) != maxima.at_least(pivot)) {
      add(maxima, true);
    }
    groups.template visit_span</*in_order=*/false>(
        span, pivot,
        [&](int, const Group<Real>& group) __attribute__((always_inline)) { add(group, false); });
  }
  return sums.totals();
}

// Runs `pass(begin, end)`, which gives two sums, over all spans. It reads the groups from `floor`
// on.
template <class Real, class Pass>
std::array<uint64_t, 2> sum_spans(const TokenGroups<Real>& groups, Real floor, const Pass& pass) {
  // Threads pay only if many groups are read, which a few spans are taken to show.
  int reaching = 0;
  for (int span = 0; groups.threads().count > 1 && span < groups.spans(); span += 8) {
    reaching += 8 * std::popcount(groups.span(span).at_least(floor));
  }
  std::atomic<uint64_t> first = 0;
  std::atomic<uint64_t> second = 0;
  const int grain = reaching > 512 ? 8 : groups.spans();
  parallel_for(groups.threads(), groups.spans(), grain, [&](int begin, int end) {
    const auto sums = pass(begin, end);
    first += sums[0];
    second += sums[1];
  });
  return {first, second};
}

}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
