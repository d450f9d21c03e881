// The search for the value at which a row's top tokens reach a count or a mass. The candidates are
// copied out of the row once, and quickselect finds it among them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <type_traits>

#include "kernels/cpu/sampling/logits/share_sum.h"

namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA {

// An array of candidates has this much room behind its end.
constexpr int kCandidatePadding = kGroupTokens;

// The candidates are padded to whole groups with minus infinity.
template <class Real>
TORCH_PADDLE_INLINE uint64_t mass_above(const Real* values, int count, CountTokens /*quantizer*/,
                                        Real pivot) {
  Vector<Ordinal<Real>> found{};
  for (int i = 0; i < count; i += kLanes<Real>) {
    found -= load<Vector<Real>>(values + i) > pivot;
  }
  return sum_by_halves(found);
}

template <class Real>
[[gnu::noinline]] uint64_t mass_above(const Real* values, int count, Quantizer<Real> quantizer,
                                      Real pivot) {
  if constexpr (std::is_same_v<Real, float>) {
    if (quantizer.exponential) {
      StagedGroups staged(quantizer);
      for (int first = 0; first < count; first += kGroupTokens) {
        staged.add(Group<Real>::at(values + first), next_up(pivot));
      }
      return staged.total();
    }
  }
  const auto scale = [&](int) { return quantizer.scale; };
  TwoSums<Real> sums;
  for (int first = 0; first < count; first += kGroupTokens) {
    const auto group = Group<Real>::at(values + first);
    const auto shares = std::is_same_v<Real, double> && quantizer.exponential
                            ? weigh_group<true>(group, scale, quantizer.unit)
                            : weigh_group<false>(group, scale, quantizer.unit);
#pragma GCC unroll 16
    for (int i = 0; i < Group<Real>::kVectors; ++i) {
      sums.first.add_where(shares[i], group.vectors[i] > pivot);
    }
    sums.make_room();
  }
  return sums.totals()[0];
}

// Keeps the values strictly between `low` and `high`, and returns how many there are.
template <class Real>
[[gnu::noinline]] int keep_between(Real* values, int count, Real low, Real high) {
  Real* end = values;
  for (int i = 0; i < count; i += kLanes<Real>) {
    const auto vector = load<Vector<Real>>(values + i);
    end = append_lanes(end, vector, true_lanes((vector > low) & (vector < high)));
  }
  return static_cast<int>(end - values);
}

// The largest of `values` from which on they weigh `target`, if they do. It overwrites them.
// `guess`, if it is finite, is the first pivot.
template <class Real, class AnyQuantizer>
[[gnu::noinline]] std::optional<Cut<Real>> select_cut(Real* values, int count,
                                                      const AnyQuantizer& quantizer,
                                                      uint64_t target,
                                                      Real guess = kInfinity<Real>) {
  // After so many rounds the range of values is halved instead, which bounds the time.
  constexpr int kMostMedians = 40;
  Real low = -kInfinity<Real>;
  Real high = kInfinity<Real>;
  uint64_t from_high = 0;
  for (int round = 0; count > 0; ++round) {
    std::fill_n(values + count, kCandidatePadding, -kInfinity<Real>);
    const auto [a, b] = std::minmax(values[count / 4], values[count / 2]);
    Real pivot = std::clamp(values[count - 1 - (count / 4)], a, b);
    if (round == 0 && is_finite(guess)) {
      pivot = guess;
    } else if (round >= kMostMedians || pivot == low) {
      pivot = from_ordinal<Real>(std::midpoint(to_ordinal(low), to_ordinal(high)));
    }
    const uint64_t above = from_high + mass_above(values, count, quantizer, pivot);
    if (above >= target) {
      low = pivot;
    } else {
      Vector<Ordinal<Real>> ties{};
      for (int i = 0; i < count; i += kLanes<Real>) {
        ties -= load<Vector<Real>>(values + i) == pivot;
      }
      const uint64_t tied = sum_by_halves(ties);
      from_high = above + (tied == 0 ? 0 : tied * quantizer(pivot));
      if (from_high >= target) {
        return Cut<Real>{.value = pivot, .above = above};
      }
      high = pivot;
    }
    count = keep_between(values, count, low, high);
  }
  return std::nullopt;
}

// Copies out the values from `floor` on, and returns how many there are.
template <class Real>
[[gnu::noinline]] int collect_from(const TokenGroups<Real>& groups, Real floor, Real* out) {
  Real* end = out;
  for (int span = 0; span < groups.spans(); ++span) {
    groups.template visit_span</*in_order=*/false>(
        span, floor, [&](int, const Group<Real>& group) __attribute__((always_inline)) {
#pragma GCC unroll 16
          for (const Vector<Real>& values : group.vectors) {
            end = append_lanes(end, values, true_lanes(values >= floor));
          }
        });
  }
  return static_cast<int>(end - out);
}

constexpr int kMostSampled = 2048;

// A floor that keeps at least k tokens and mostly few more: the k-th largest of some maxima.
template <class Real>
Real floor_below_kth(const TokenGroups<Real>& groups, int k, Real* room) {
  const int spans = lesser(groups.spans(), (k / (kSpanGroups / 4)) + 1);
  if (k > spans * kSpanGroups) {
    return -kLargest<Real>;
  }
  // Folded with a stride, so that neighbouring groups, whose values are often alike, stay apart.
  for (int slot = 0; slot < spans; ++slot) {
    Group<Real> largest = groups.span(slot);
    for (int span = slot + spans; span < groups.spans(); span += spans) {
      const Group<Real> maxima = groups.span(span);
      std::ranges::transform(largest.vectors, maxima.vectors, largest.vectors,
                             [](auto a, auto b) { return larger_lanes(a, b); });
    }
    store(room + (slot * kSpanGroups), largest);
  }
  const auto cut = select_cut(room, spans * kSpanGroups, CountTokens{}, k);
  return cut ? cut->value : -kLargest<Real>;
}

// Values that the cut most likely lies between.
template <class Real>
struct Bracket {
  Real low = -kInfinity<Real>;
  Real high = kInfinity<Real>;
};

// The tokens outside a large nucleus are many and light, so a sample of the row shows where their
// mass adds up to what is left over.
template <class Real>
Bracket<Real> guess_cut(const TokenGroups<Real>& groups, const Quantizer<Real>& quantizer,
                        const Nucleus<Real>& nucleus, Real* room) {
  // Odd, so that the sample does not keep to one place in the groups, or in the cache.
  const int stride = ((groups.categories() / kMostSampled) + 1) | 1;
  Real sample[kMostSampled + kCandidatePadding];
  int count = 0;
  for (int token = 0; token < groups.categories(); token += stride) {
    sample[count] = groups.value(token);
    count += sample[count] >= nucleus.floor ? 1 : 0;
  }
  std::fill_n(sample + count, kCandidatePadding, -kInfinity<Real>);
  const auto select = [&](const auto& weights, uint64_t target) {
    std::copy_n(sample, count, room);
    const auto cut = select_cut(room, count, weights, target);
    return cut ? cut->value : -kInfinity<Real>;
  };
  // The sample says too little of the tokens above its few largest.
  constexpr int kUnsure = 8;
  const Real highest = select(CountTokens{}, kUnsure);
  const uint64_t unsure = mass_above(sample, count, quantizer, highest);
  const uint64_t total = mass_above(sample, count, quantizer, -kInfinity<Real>);
  const uint64_t quarter = (nucleus.total - nucleus.target) / stride / 4;
  const auto leaving = [&](uint64_t mass) {
    return unsure + mass >= total ? highest : select(quantizer, total - mass);
  };
  return {.low = leaving(3 * quarter), .high = leaving(5 * quarter)};
}

}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
