// The pass that sums a row's Moments. Every log-probability takes one, and arithmetic bounds it.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>

#include "kernels/cpu/sampling/logits/fixed_point.h"

namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA {

// So many vectors go through the polynomial side by side, to hide its latency.
constexpr int kChains = 8;
constexpr int kStepGroups = kChains / Group<float>::kVectors;

// A light token's share is below 2^kLightBits, so that a step's fit into one word.
constexpr int kLightBits = 29;

// A sum of the integer parts of floats, of which each lane takes kChains at a time.
template <bool light>
class WholeParts {
 public:
  // So many steps can be added up before a word overflows.
  static constexpr int kMostSteps = light ? 1024 : 16;

  TORCH_PADDLE_INLINE void add(const Vector<float> (&values)[kChains]) {
    Words sum{};
#pragma GCC unroll 8
    for (const Vector<float>& value : values) {
      // Rounding takes the multiples of 2^24 away. What is left is whole, or else positive.
      const Vector<float> rounded = value + kRounder;
      const Vector<float> rest = light ? value : value - (rounded - kRounder);
      high_ += light ? Words{} : bit_cast<Words>(rounded);
      sum += bit_cast<Words>(__builtin_convertvector(rest, Vector<int32_t>));
    }
    low_ += sum;
    high_ += light ? sum >> 16 : Words{};
  }

  [[nodiscard]] TORCH_PADDLE_INLINE uint64_t total(uint32_t steps) const {
    const Words high = light ? high_ : high_ - (steps * kChains * bit_cast<uint32_t>(kRounder));
    // A light sum's low word has wrapped around, and the high one tells how often.
    const auto low = bit_cast<Vector<int32_t>>(light ? low_ - (high_ << 16) : low_);
    int64_t total = 0;
    for (int lane = 0; lane < kLanes<float>; ++lane) {
      total += (int64_t{high[lane]} << (light ? 16 : 24)) + low[lane];
    }
    return total;
  }

 private:
  using Words = Vector<uint32_t>;
  static constexpr float kRounder = 0x1p47F;
  static_assert(kMostShareBits <= 47);

  Words high_{};
  Words low_{};
};

// Sums the listed groups, which come in whole steps, and prefetches the same ones of `next`. The
// quantizer's stretch is 1.
template <bool light, bool both, class T>
[[gnu::noinline]] void add_listed(const T* values, const T* next, std::span<const int32_t> groups,
                                  Quantizer<float> quantizer, std::array<uint64_t, 2>& sums) {
  constexpr int kVectors = Group<float>::kVectors;
  const auto [stretch, origin, rate] = quantizer.scale;
  for (size_t at = 0; at < groups.size();) {
    WholeParts<light> mass;
    WholeParts<light> moment;  // NOLINT(misc-const-correctness): it is added to if `both`
    uint32_t steps = 0;
    for (; steps < mass.kMostSteps && at < groups.size(); ++steps, at += kStepGroups) {
      Vector<float> exponents[kChains];
      Vector<float> weights[kChains];
#pragma GCC unroll 4
      for (int i = 0; i < kStepGroups; ++i) {
        const int64_t first = int64_t{groups[at + i]} * kGroupTokens;
        prefetch_ahead</*locality=*/2>(next + first, 0);
        Group<float> group;
        group.read</*in_order=*/false>(values + first);
#pragma GCC unroll 8
        for (int j = 0; j < kVectors; ++j) {
          weights[(i * kVectors) + j] = exponents[(i * kVectors) + j] =
              larger_lanes((group.vectors[j] - origin) * rate, Vector<float>{} + kLeastExponent);
        }
      }
      raise_two_to<Vector<uint32_t>>(weights, quantizer.unit);
      mass.add(weights);
      if constexpr (both) {
#pragma GCC unroll 8
        for (int i = 0; i < kChains; ++i) {
          weights[i] *= -exponents[i];
        }
        moment.add(weights);
      }
    }
    sums[0] += mass.total(steps);
    sums[1] += both ? moment.total(steps) : 0;
  }
}

// Takes groups one by one, for those that need work before they can be summed.
template <bool both>
class StagedGroups {
 public:
  StagedGroups(const Quantizer<float>& quantizer, std::array<uint64_t, 2>& sums)
      : quantizer_(quantizer), sums_(sums) {}

  TORCH_PADDLE_INLINE void add(const Group<float>& group, float floor) {
    group.write(&values_[int64_t{count_} * kGroupTokens], floor);
    if (++count_ == kMostGroups) {
      flush();
    }
  }

  [[gnu::noinline]] void flush() {
    static constexpr auto kAll = [] {
      std::array<int32_t, kMostGroups> all{};
      std::iota(all.begin(), all.end(), 0);
      return all;
    }();
    for (; count_ % kStepGroups != 0; ++count_) {
      std::fill_n(&values_[int64_t{count_} * kGroupTokens], kGroupTokens, -kInfinity<float>);
    }
    for (int i = 0; quantizer_.scale.stretch != 1 && i < count_ * kGroupTokens; ++i) {
      values_[i] *= quantizer_.scale.stretch;
    }
    add_listed<false, both>(values_, values_, std::span(kAll).first(std::exchange(count_, 0)),
                            quantizer_, sums_);
  }

 private:
  static constexpr int kMostGroups = 64;

  alignas(kCacheLine) float values_[kMostGroups * kGroupTokens];
  int count_ = 0;
  Quantizer<float> quantizer_;
  std::array<uint64_t, 2>& sums_;
};

// The Moments from `floor` on, in some spans. Unless `both`, only the first is summed.
template <bool both>
[[gnu::noinline]] std::array<uint64_t, 2> sum_moments(const TokenGroups<float>& groups,
                                                      Quantizer<float> quantizer, float floor,
                                                      int begin, int end) {
  // Few enough that the heavy groups are still in the cache after the light ones.
  constexpr int kListSpans = 16;
  std::array<uint64_t, 2> sums{};
  StagedGroups<both> staged(quantizer, sums);
  const auto [stretch, origin, rate] = quantizer.scale;
  const int plain = floor > -kLargest<float> || stretch != 1 ? 0 : groups.plain_groups();
  const int listed_end = greater(begin, lesser(end, plain / kSpanGroups));
  const auto unit_bits = static_cast<float>(std::ilogb(quantizer.unit));
  for (int first = begin; first < listed_end; first += kListSpans) {
    int32_t light[(kListSpans + 1) * kSpanGroups];
    int32_t heavy[(kListSpans + 1) * kSpanGroups];
    int32_t* light_end = light;
    int32_t* heavy_end = heavy;
    const int stop = lesser(first + kListSpans, listed_end) * kSpanGroups;
    for (int index = first * kSpanGroups; index < stop; index += kLanes<float>) {
      // Near the threshold, a token's moment is less than 2^5 times its mass.
      const auto bits = quantizer.scale(load<Vector<float>>(groups.maxima() + index)) + unit_bits;
      const unsigned is_heavy = true_lanes(bits > kLightBits - (both ? 5 : 0) - 0.125F);
      const auto indices = lane_indices<Vector<int32_t>>() + index;
      heavy_end = append_lanes(heavy_end, indices, is_heavy);
      light_end =
          append_lanes(light_end, indices, true_lanes(bits > (both ? -8.0F : -1.0F)) & ~is_heavy);
    }
    while ((light_end - light) % kStepGroups != 0) {
      *heavy_end++ = *--light_end;
    }
    while ((heavy_end - heavy) % kStepGroups != 0) {
      staged.add(groups.group</*in_order=*/false>(*--heavy_end), floor);
    }
    groups.with_values([&](const auto* values, const auto* next) {
      add_listed<true, both>(values, next, {light, light_end}, quantizer, sums);
      add_listed<false, both>(values, next, {heavy, heavy_end}, quantizer, sums);
    });
  }
  for (int span = listed_end; span < end; ++span) {
    groups.visit_span</*in_order=*/false>(
        span, floor, [&](int, const Group<float>& group) __attribute__((always_inline)) {
          staged.add(group, floor);
        });
  }
  staged.flush();
  return sums;
}

template <bool both>
[[gnu::noinline]] std::array<uint64_t, 2> sum_moments(const TokenGroups<double>& groups,
                                                      Quantizer<double> quantizer, double floor,
                                                      int begin, int end) {
  TwoSums<double, PreciseShares> sums;
  for (int span = begin; span < end; ++span) {
    groups.visit_span(span, floor, [&](int, const Group<double>& group) {
      double kept[kGroupTokens];
      group.write(kept, floor);
      add_moments(
          Group<double>::at(kept), [&](int) { return quantizer.scale; }, quantizer.unit,
          [&](int, const PreciseShares& mass, const PreciseShares& moment) {
            sums.first.add(mass);
            sums.second.add(both ? moment : PreciseShares{});
          });
    });
  }
  return sums.totals();
}

}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
