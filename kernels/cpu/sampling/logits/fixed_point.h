// Sums of tokens' shares.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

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

// Two sums, which a pass over groups keeps in registers.
template <class Real>
class TwoSums {
 public:
  using Part = Shares<kLanes<Real>>;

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

// Runs `pass(begin, end)` over all spans. It reads the groups from `floor` on.
template <class Real, class Pass>
void for_spans(const TokenGroups<Real>& groups, Real floor, const Pass& pass) {
  // Threads pay only if many groups are read, which a few spans are taken to show.
  int reaching = 0;
  for (int span = 0; groups.threads().count > 1 && span < groups.spans(); span += 8) {
    reaching += 8 * std::popcount(groups.span(span).at_least(floor));
  }
  parallel_for(groups.threads(), groups.spans(), reaching > 512 ? 8 : groups.spans(), pass);
}

// The same for a pass that gives two sums.
template <class Real, class Pass>
std::array<uint64_t, 2> sum_spans(const TokenGroups<Real>& groups, Real floor, const Pass& pass) {
  std::atomic<uint64_t> first = 0;
  std::atomic<uint64_t> second = 0;
  for_spans(groups, floor, [&](int begin, int end) {
    const auto sums = pass(begin, end);
    first += sums[0];
    second += sums[1];
  });
  return {first, second};
}

}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
