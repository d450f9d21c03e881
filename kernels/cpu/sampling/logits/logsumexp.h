// The sums that kernels/common/sampling/logits/logsumexp.h defines, on vectors.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "kernels/common/sampling/logits/logsumexp.h"
#include "kernels/cpu/sampling/logits/group_maxima.h"

namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA {

struct VectorMath {
  template <class Real>
  using Bits = Vector<ScalarMath::Bits<Real>>;

  TORCH_PADDLE_INLINE static Vector<float> multiply_add(Vector<float> a, Vector<float> b,
                                                        Vector<float> c) {
    return fused_multiply_add(a, b, c);
  }

  TORCH_PADDLE_INLINE static Vector<double> multiply_add(Vector<double> a, Vector<double> b,
                                                         Vector<double> c) {
    return (a * b) + c;
  }

  // Gives `b` where either is NaN.
  template <class V>
  TORCH_PADDLE_INLINE static V larger(V a, V b) {
    return larger_lanes(a, b);
  }
};

// Adds `count` values by halves.
template <int count, int stride, class Real>
TORCH_PADDLE_INLINE Vector<Real> add_vectors(const Real* values) {
  if constexpr (stride == count) {
    return load<Vector<Real>>(values);
  } else {
    return add_vectors<count, 2 * stride>(values) + add_vectors<count, 2 * stride>(values + stride);
  }
}

template <int count, class Real>
TORCH_PADDLE_INLINE Real add_by_halves(const Real (&values)[count]) {
  return sum_by_halves(add_vectors<count, kLanes<Real>>(values));
}

template <class Real>
TORCH_PADDLE_INLINE SpanScale<Vector<Real>> in_every_lane(const SpanScale<Real>& scale) {
  const Vector<Real> zero{};
  return {scale.stretch - zero, scale.origin - zero, scale.rate - zero, scale.least - zero};
}

// The sums of a span's columns.
template <bool with_entropy, class Real>
struct Columns {
  alignas(kCacheLine) Real masses[kSpanColumns];
  alignas(kCacheLine) Real moments[with_entropy ? kSpanColumns : 1];

  [[nodiscard]] TORCH_PADDLE_INLINE Moments<Vector<Real>> at(int column) const {
    if constexpr (with_entropy) {
      return {load<Vector<Real>>(masses + column), load<Vector<Real>>(moments + column)};
    } else {
      return {load<Vector<Real>>(masses + column), Vector<Real>{}};
    }
  }

  TORCH_PADDLE_INLINE void set(int column, const Moments<Vector<Real>>& sums) {
    store(masses + column, sums.mass);
    if constexpr (with_entropy) {
      store(moments + column, sums.moment);
    }
  }

  [[nodiscard]] TORCH_PADDLE_INLINE Moments<Real> total() const {
    if constexpr (with_entropy) {
      return {add_by_halves(masses), add_by_halves(moments)};
    } else {
      return {.mass = add_by_halves(masses)};
    }
  }
};

// add_token, for a weight of factor * power.
template <bool with_entropy, class V>
TORCH_PADDLE_INLINE void add_tokens(Moments<V>& sums, V factor, V power, V gap) {
  if constexpr (with_entropy) {
    sums.moment = VectorMath::multiply_add(factor * power, gap, sums.moment);
  }
  // The product is exact, so fusing it only saves an instruction, where there is one.
  sums.mass = with_entropy || kIsa == Isa::kBaseline
                  ? sums.mass + (factor * power)
                  : VectorMath::multiply_add(factor, power, sums.mass);
}

// Sums all tokens of span `index`, whose stretch is 1. The mass is NaN if a token is.
//
// It also finds the maxima of span `later`, which takes other units of the processor and overlaps
// the wait for memory with the arithmetic. Those maxima may pass over NaN. Both spans are whole.
template <bool with_entropy, bool masked, class T, class Real = Wide<T>>
[[gnu::noinline]] Moments<Real> sum_whole_span(const T* row, const uint32_t* words, int64_t index,
                                               const SpanScale<Real>& span, int64_t later,
                                               Real* maxima) {
  using V = Vector<Real>;
  // A step takes so many vectors of columns. Only AVX-512 has the registers for more than a group.
  constexpr int kWidth = kIsa == Isa::kAvx512 ? 2 : kGroupTokens / kColumnTokens / kLanes<Real>;
  constexpr int kChains = kWidth * kColumnTokens;
  constexpr size_t kStepColumns = size_t{kWidth} * kLanes<Real>;
  constexpr size_t kSteps = kSpanColumns / kStepColumns;
  constexpr int kStepGroups = kSpanGroups / kSteps;
  const T* values = row + (index * kSpanTokens);
  const auto* bits = reinterpret_cast<const uint8_t*>(words + (masked ? index * kSpanGroups : 0));
  const SpanScale<V> scale = in_every_lane(span);

  // Each step splits the powers for the next, and reads the gaps for the one after that. A
  // processor overlaps short chains of dependent instructions far better than a long one.
  V next_gaps[kChains];
  V gaps[with_entropy ? kSteps + 1 : 1][kChains];
  V powers[kSteps + 1][kChains];
  V rests[kChains];
  const auto read = [&](size_t step) __attribute__((always_inline)) {
    const size_t column = step % kSteps * kStepColumns;
    unroll<kChains>([&](size_t i) {
      const size_t offset =
          (i % kColumnTokens * kSpanColumns) + (kLanes<Real> * (i / kColumnTokens));
      const V logits = load_wide(values + column + offset);
      next_gaps[i] = scale.template gap<VectorMath>(
          masked ? keep_lanes<Real>(logits, bits + (column / 8), offset) : logits);
    });
  };
  const auto split = [&](size_t step) __attribute__((always_inline)) {
    unroll<kChains>([&](int i) {
      const auto parts = split_power<Real, VectorMath>(next_gaps[i], scale.rate);
      powers[step][i] = parts.power;
      rests[i] = parts.rest;
      gaps[with_entropy ? step : 0][i] = next_gaps[i];
    });
    read(step + 1);
  };
  read(0);
  split(0);

  Columns<with_entropy, Real> columns;
  V folded[kSpanGroups];
#pragma GCC unroll 1
  for (size_t step = 0; step < kSteps; ++step) {
    unroll<kStepGroups>([&](int i) {
      const size_t group = (step * kStepGroups) + i;
      folded[group] = read_ahead<masked>(row, words, (later * kSpanGroups) + group).largest();
    });
    V factors[kChains];
    unroll<kChains>([&](int i) { factors[i] = rests[i]; });
    raise_rests<Real, VectorMath>(factors);
    split(step + 1);
    unroll<kWidth>([&](int vector) {
      const auto& own = gaps[with_entropy ? step : 0];
      const int top = vector * kColumnTokens;
      const V weight = factors[top] * powers[step][top];
      Moments<V> sums{weight, weight * own[top]};
      unroll<kColumnTokens - 1>([&](int below) {
        const int i = top + 1 + below;
        add_tokens<with_entropy>(sums, factors[i], powers[step][i], own[i]);
      });
      columns.set((step * kStepColumns) + (vector * kLanes<Real>), sums);
    });
  }
  for (int group = 0; group < kSpanGroups; group += kLanes<Real>) {
    store(maxima + (later * kSpanGroups) + group,
          merge_maxima<kLanes<Real>, Real>([&](int64_t i) { return folded[i]; }, group));
  }
  return columns.total();
}

// Sums the tokens from `floor` on of any span, and reads only the groups that have one.
template <bool with_entropy, class Real>
[[gnu::noinline]] Moments<Real> sum_groups(const TokenGroups<Real>& groups, int number, Real floor,
                                           const SpanScale<Real>& span) {
  using V = Vector<Real>;
  constexpr int kVectors = Group<Real>::kVectors;
  const SpanScale<V> scale = in_every_lane(span);
  Columns<with_entropy, Real> columns;
  unroll<kSpanColumns / kLanes<Real>>([&](int i) { columns.set(i * kLanes<Real>, {V{}, V{}}); });
  groups.visit_span(
      number, floor, [&](int index, const Group<Real>& group) __attribute__((always_inline)) {
        V gaps[kVectors];
        unroll<kVectors>([&](int i) {
          const V logits = group.vectors[i];
          gaps[i] =
              logits < floor ? scale.least : scale.template gap<VectorMath>(logits * scale.stretch);
        });
        V powers[kVectors];
        V factors[kVectors];
        unroll<kVectors>([&](int i) {
          const auto parts = split_power<Real, VectorMath>(gaps[i], scale.rate);
          powers[i] = parts.power;
          factors[i] = parts.rest;
        });
        raise_rests<Real, VectorMath>(factors);
        unroll<kVectors>([&](int i) {
          const int column = (index * kGroupTokens % kSpanColumns) + (i * kLanes<Real>);
          Moments<V> sums = columns.at(column);
          add_tokens<with_entropy>(sums, factors[i], powers[i], gaps[i]);
          columns.set(column, sums);
        });
      });
  return columns.total();
}

// The SpanSums of one row.
template <class Real>
class Logsumexp {
 public:
  struct Settings {
    double temperature;
    Real floor;
    bool with_entropy;
    // Its divisions are too slow to repeat for each span.
    SpanScale<Real> usual = span_scale(logit_scale<Real>(1, temperature));
  };

  explicit Logsumexp(TokenGroups<Real>& groups)
      : groups_(groups),
        size_(ceil_div(groups.spans(), kSpanLanes) * kSpanLanes),
        sums_(make_scratch<double>(3 * size_)) {
    std::fill_n(sums_.get(), size_, -kInfinity<double>);
    std::fill_n(sums_.get() + size_, 2 * size_, 0);
  }

  // Sums all tokens of some spans and finds their maxima, in one pass. Returns whether it found
  // NaN.
  bool fill_and_sum(const Settings& settings, int begin, int end) {
    // The maxima are found two spans ahead, so that no sum has to wait for them.
    bool found_nan = groups_.fill_spans(begin, lesser(begin + 2, end));
    // Of this span and the next: whether only its sum would show NaN.
    bool is_unchecked[2] = {};
    for (int index = begin; index < end; ++index) {
      const Span span = open(settings, index);
      const int later = index + 2;
      const bool is_dense = span.live_groups > kSpanGroups / 2 && span.scale.stretch == 1 &&
                            index < groups_.whole_spans();
      const bool fills_later = is_dense && later < lesser(end, groups_.whole_spans());
      if (is_dense) {
        // Finding its own maxima again spares a second form of the loop.
        found_nan |= std::isnan(sum_dense(settings, index, span, fills_later ? later : index));
      } else {
        found_nan |= is_unchecked[index % 2] && groups_.fill_spans(index, index + 1);
        sum_sparse(settings, index, span);
      }
      if (later < end && !fills_later) {
        found_nan |= groups_.fill_spans(later, later + 1);
      }
      is_unchecked[later % 2] = fills_later;
    }
    return found_nan;
  }

  // For spans whose maxima are known.
  void sum(const Settings& settings, int begin, int end) {
    for (int index = begin; index < end; ++index) {
      sum_sparse(settings, index, open(settings, index));
    }
  }

  // Once every span of a good row has been summed.
  [[nodiscard]] Normalizer normalizer(const Settings& settings) const {
    const Real top = groups_.top();
    if (groups_.spans() == 1) {
      return to_normalizer(top, {sums_[size_], sums_[2 * size_]}, settings.with_entropy);
    }
    const auto scale = logit_scale<double>(top, settings.temperature);
    double masses[kSpanLanes];
    double moments[kSpanLanes];
    for (int lane = 0; lane < kSpanLanes; lane += kLanes<double>) {
      Moments<Vector<double>> sums{};
      for (int index = lane; index < groups_.spans(); index += kSpanLanes) {
        const auto part = [&](int which) {
          return load<Vector<double>>(&sums_[(which * size_) + index]);
        };
        sums =
            sums + rescale<VectorMath>(SpanSums<Vector<double>>{part(0), part(1), part(2)}, scale);
      }
      store(masses + lane, sums.mass);
      store(moments + lane, sums.moment);
    }
    return to_normalizer(top, {add_by_halves(masses), add_by_halves(moments)},
                         settings.with_entropy);
  }

 private:
  struct Span {
    int live_groups;  // those that have a token from the floor on
    Real top;
    SpanScale<Real> scale;
  };

  [[nodiscard]] TORCH_PADDLE_INLINE Span open(const Settings& settings, int index) const {
    const Group<Real> maxima = groups_.span(index);
    const int live_groups = std::popcount(maxima.at_least(settings.floor));
    if (live_groups == 0) {
      return {};
    }
    const Real top = largest_lane(maxima.largest());
    if (std::abs(top) < Real{kLeastUsualTop}) {
      return {live_groups, top, span_scale(logit_scale(top, settings.temperature))};
    }
    const SpanScale<Real>& usual = settings.usual;
    return {live_groups, top, {usual.stretch, top * usual.stretch, usual.rate, usual.least}};
  }

  // Returns the span's mass.
  TORCH_PADDLE_INLINE Real sum_dense(const Settings& settings, int index, const Span& span,
                                     int later) {
    Moments<Real> sums{};
    groups_.with_values([&]<class T>(const T* row, const T*) {
      const uint32_t* words = groups_.words();
      auto* plain =
          words != nullptr ? sum_whole_span<false, true, T> : sum_whole_span<false, false, T>;
      auto* both =
          words != nullptr ? sum_whole_span<true, true, T> : sum_whole_span<true, false, T>;
      sums = (settings.with_entropy ? both : plain)(row, words, index, span.scale, later,
                                                    groups_.maxima());
    });
    record(index, span_sums(span.top, span.scale, sums));
    return sums.mass;
  }

  TORCH_PADDLE_INLINE void sum_sparse(const Settings& settings, int index, const Span& span) {
    if (span.live_groups == 0) {
      record(index, {.top = -kInfinity<Real>});
      return;
    }
    auto* add = settings.with_entropy ? sum_groups<true, Real> : sum_groups<false, Real>;
    record(index, span_sums(span.top, span.scale, add(groups_, index, settings.floor, span.scale)));
  }

  TORCH_PADDLE_INLINE void record(int index, const SpanSums<Real>& sums) {
    sums_[index] = sums.top;
    sums_[size_ + index] = sums.mass;
    sums_[(2 * size_) + index] = sums.moment;
  }

  TokenGroups<Real>& groups_;
  int64_t size_;
  // The spans' tops, then their masses, then their moments, each padded with empty spans.
  Scratch<double> sums_;
};

}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
