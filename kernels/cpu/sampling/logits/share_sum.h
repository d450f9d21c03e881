// The pass that sums the shares of float32 logits, for top-p. Arithmetic bounds its speed.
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
template <bool light, class T>
[[gnu::noinline]] uint64_t sum_listed(const T* values, const T* next,
                                      std::span<const int32_t> groups, Quantizer<float> quantizer) {
  uint64_t total = 0;
  constexpr int kVectors = Group<float>::kVectors;
  const auto [stretch, origin, rate] = quantizer.scale;
  for (size_t at = 0; at < groups.size();) {
    WholeParts<light> mass;
    uint32_t steps = 0;
    for (; steps < mass.kMostSteps && at < groups.size(); ++steps, at += kStepGroups) {
      Vector<float> weights[kChains];
#pragma GCC unroll 4
      for (int i = 0; i < kStepGroups; ++i) {
        const int64_t first = int64_t{groups[at + i]} * kGroupTokens;
        prefetch_ahead</*locality=*/2>(next + first, 0);
        Group<float> group;
        group.read</*in_order=*/false>(values + first);
#pragma GCC unroll 8
        for (int j = 0; j < kVectors; ++j) {
          weights[(i * kVectors) + j] =
              larger_lanes((group.vectors[j] - origin) * rate, Vector<float>{} + kLeastExponent);
        }
      }
      raise_two_to<Vector<uint32_t>>(weights, quantizer.unit);
      mass.add(weights);
    }
    total += mass.total(steps);
  }
  return total;
}

// Takes groups one by one, for those that need work before they can be summed.
class StagedGroups {
 public:
  explicit StagedGroups(const Quantizer<float>& quantizer) : quantizer_(quantizer) {}

  TORCH_PADDLE_INLINE void add(const Group<float>& group, float floor) {
    group.write(&values_[int64_t{count_} * kGroupTokens], floor);
    if (++count_ == kMostGroups) {
      total();
    }
  }

  [[gnu::noinline]] uint64_t total() {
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
    total_ += sum_listed<false>(values_, values_, std::span(kAll).first(std::exchange(count_, 0)),
                                quantizer_);
    return total_;
  }

 private:
  static constexpr int kMostGroups = 64;

  alignas(kCacheLine) float values_[kMostGroups * kGroupTokens];
  int count_ = 0;
  Quantizer<float> quantizer_;
  uint64_t total_ = 0;
};

// The shares from `floor` on, in some spans.
[[gnu::noinline]] inline uint64_t sum_shares(const TokenGroups<float>& groups,
                                             Quantizer<float> quantizer, float floor, int begin,
                                             int end) {
  // Few enough that the heavy groups are still in the cache after the light ones.
  constexpr int kListSpans = 16;
  uint64_t listed = 0;
  StagedGroups staged(quantizer);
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
      const auto bits = quantizer.scale(load<Vector<float>>(groups.maxima() + index)) + unit_bits;
      const unsigned is_heavy = true_lanes(bits > kLightBits - 0.125F);
      const auto indices = lane_indices<Vector<int32_t>>() + index;
      heavy_end = append_lanes(heavy_end, indices, is_heavy);
      light_end = append_lanes(light_end, indices, true_lanes(bits > -1.0F) & ~is_heavy);
    }
    while ((light_end - light) % kStepGroups != 0) {
      *heavy_end++ = *--light_end;
    }
    while ((heavy_end - heavy) % kStepGroups != 0) {
      staged.add(groups.group</*in_order=*/false>(*--heavy_end), floor);
    }
    groups.with_values([&](const auto* values, const auto* next) {
      listed += sum_listed<true>(values, next, {light, light_end}, quantizer);
      listed += sum_listed<false>(values, next, {heavy, heavy_end}, quantizer);
    });
  }
  for (int span = listed_end; span < end; ++span) {
    groups.visit_span</*in_order=*/false>(
        span, floor, [&](int, const Group<float>& group) __attribute__((always_inline)) {
          staged.add(group, floor);
        });
  }
  return listed + staged.total();
}

}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
