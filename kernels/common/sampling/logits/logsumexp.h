// The sums behind log-probabilities and the entropy. Every device takes these steps in this order,
// and so gets the same bits.
//
// 1. Each span weighs its tokens against its own maximum, so no pass for the row's comes first.
// 2. A span is a matrix of kSpanColumns columns. Each column is summed from the top down, and the
//    columns are then added by halves: column i and column i + 128, then i and i + 64, and so on.
// 3. Each span's sums are rescaled to the row's maximum, in float64. Lane j of kSpanLanes adds
//    those of spans j, j + kSpanLanes, ... in order, and the lanes are added by halves.
//
// A blocked token weighs exactly zero, so skipping it changes no bit.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/common/sampling/logits/args.h"
#include "kernels/common/sampling/logits/fixed_point.h"
#include "kernels/common/sampling/logits/gumbel_max.h"

namespace torch_paddle::kernels {

constexpr int kSpanGroups = 32;
constexpr int kSpanTokens = kSpanGroups * kGroupTokens;
constexpr int kSpanColumns = 256;
constexpr int kColumnTokens = kSpanTokens / kSpanColumns;
constexpr int kSpanLanes = 32;

TORCH_PADDLE_INLINE constexpr int count_spans(int categories) {
  return (categories + kSpanTokens - 1) / kSpanTokens;
}

// The arithmetic on scalars. The CPU has the same on vectors.
struct ScalarMath {
  template <class Real>
  using Bits = std::make_unsigned_t<Ordinal<Real>>;

  // An explicit fused multiply-add rounds alike everywhere.
  TORCH_PADDLE_INLINE static float multiply_add(float a, float b, float c) {
#ifdef __CUDA_ARCH__
    return __fmaf_rn(a, b, c);
#else
    return __builtin_fmaf(a, b, c);
#endif
  }

  // float64 has digits to spare, and a processor without FMA has no fast way to fuse it.
  TORCH_PADDLE_INLINE static double multiply_add(double a, double b, double c) {
    return (a * b) + c;
  }

  template <class Real>
  TORCH_PADDLE_INLINE static Real larger(Real a, Real b) {
    return greater(a, b);
  }
};

// The weight of a span's maximum. This factor makes the polynomial monic. It is an integer, so that
// equal logits sum exactly.
template <class Real>
constexpr Real kTopWeight = std::is_same_v<Real, float> ? 754 : 9853713;

template <class Real>
constexpr int kBias = std::is_same_v<Real, float> ? 127 : kExponentBias;

// 2^(gap * rate) as power * 2^rest. `Values` is Real, or a vector of it.
template <class Values>
struct SplitPower {
  Values power;  // of two, or zero
  Values rest;   // from -1/2 to 1/2
};

// gap * rate is from -kBias, which gives zero, to 0.
template <class Real, class Math, class Values>
TORCH_PADDLE_INLINE SplitPower<Values> split_power(Values gap, Values rate) {
  constexpr bool kIsFloat = std::is_same_v<Real, float>;
  // Adding this leaves the biased exponent in the low bits.
  const Values rounder =
      Values{} + static_cast<Real>((kIsFloat ? 0x1.8p23 : 0x1.8p52) + kBias<Real>);
  const Values rounded = Math::multiply_add(gap, rate, rounder);
  using Bits = Math::template Bits<Real>;
  return {.power = bit_cast<Values>(bit_cast<Bits>(rounded) << (kIsFloat ? 23 : kMantissaBits)),
          .rest = Math::multiply_add(gap, rate, rounder - rounded)};
}

// Replaces each rest by kTopWeight * 2^rest, to a relative 2e-7 in float32 and 2e-14 in float64.
// Each step is taken for all, so that their long chains overlap.
template <class Real, class Math, class Values, int count>
TORCH_PADDLE_INLINE void raise_rests(Values (&rests)[count]) {
  Values sums[count];
  const auto horner = [&](Real first, auto... others) {
    unroll<count>([&](int i) { sums[i] = rests[i] + first; });
    (unroll<count>([&, coefficient = Values{} + others](int i) {
       sums[i] = Math::multiply_add(sums[i], rests[i], coefficient);
     }),
     ...);
  };
  if constexpr (std::is_same_v<Real, float>) {
    horner(0x1.d2b5b4p2F, 0x1.4ed214p5F, 0x1.6a4162p7F, 0x1.0551p9F, kTopWeight<Real>);
  } else {
    horner(0x1.a20f64bc511b4p3, 0x1.2c98df4638311p7, 0x1.7b73e51e1f288p10, 0x1.9a940a440a82p13,
           0x1.723648d81e2a8p16, 0x1.0b0d31d415c13p19, 0x1.20f4986fb76ap21, 0x1.a0dfe5893652bp22,
           kTopWeight<Real>);
  }
  unroll<count>([&](int i) { rests[i] = sums[i]; });
}

// kTopWeight * 2^(gap * rate). The last product is exact.
template <class Real, class Math = ScalarMath, class Values>
TORCH_PADDLE_INLINE Values weight_of(Values gap, Values rate) {
  const auto [power, rest] = split_power<Real, Math>(gap, rate);
  Values factors[] = {rest};
  raise_rests<Real, Math>(factors);
  return factors[0] * power;
}

// 2^z in float64, for z <= 0.
template <class Math, class Doubles>
TORCH_PADDLE_INLINE Doubles precise_two_to_the(Doubles z) {
  constexpr double kInverse = 1 / kTopWeight<double>;
  static_assert(kInverse * kTopWeight<double> == 1);
  const Doubles exponent = Math::larger(z, Doubles{} - double{kBias<double>});
  return weight_of<double, Math>(exponent, Doubles{} + 1.0) * kInverse;
}

TORCH_PADDLE_INLINE double two_to_the(double z) {
  return precise_two_to_the<ScalarMath>(z);
}

// Maps a logit to its gap below a span's maximum. `Values` is Real, or a vector of it.
template <class Values>
struct SpanScale {
  Values stretch;
  Values origin;
  Values rate;   // a gap times this is the base-2 logarithm of a weight
  Values least;  // the gap that weighs zero

  // `stretched` is a logit times `stretch`, which is nearly always 1.
  template <class Math = ScalarMath>
  [[nodiscard]] TORCH_PADDLE_INLINE Values gap(Values stretched) const {
    return Math::larger(least, stretched - origin);
  }
};

// `scale` is the logit_scale of the span's maximum, which is finite.
template <class Real>
TORCH_PADDLE_INLINE SpanScale<Real> span_scale(Scale<Real> scale) {
  // A lower rate would give the same weights, but no finite least gap.
  const Real rate = greater(scale.rate, kSmallestNormal<Real> * 2048);
  return {
      .stretch = scale.stretch, .origin = scale.origin, .rate = rate, .least = -kBias<Real> / rate};
}

template <class Values>
struct Moments {
  Values mass;    // the sum of the weights
  Values moment;  // the sum of each weight times its gap, if the entropy was asked for

  TORCH_PADDLE_INLINE Moments operator+(const Moments& other) const {
    return {.mass = mass + other.mass, .moment = moment + other.moment};
  }
};

// Adds a token to its column.
template <class Real>
TORCH_PADDLE_INLINE void add_token(Moments<Real>& column, const SpanScale<Real>& scale, Real logit,
                                   bool with_entropy) {
  const Real gap = scale.gap(logit * scale.stretch);
  const Real weight = weight_of<Real>(gap, scale.rate);
  column.mass += weight;
  column.moment = with_entropy ? ScalarMath::multiply_add(weight, gap, column.moment) : 0;
}

// A span's Moments, with each gap as a base-2 logarithm. Those of a span without tokens are zero.
template <class Values>
struct SpanSums {
  Values top;
  Values mass;
  Values moment;
};

template <class Real>
TORCH_PADDLE_INLINE SpanSums<Real> span_sums(Real top, const SpanScale<Real>& scale,
                                             Moments<Real> sums) {
  return {.top = top, .mass = sums.mass, .moment = sums.moment * scale.rate};
}

// `row` is the logit_scale of the row's maximum.
template <class Math = ScalarMath, class Doubles>
TORCH_PADDLE_INLINE Moments<Doubles> rescale(const SpanSums<Doubles>& span, Scale<double> row) {
  const Doubles exponent = Math::larger(row(span.top), Doubles{} - double{kBias<double>});
  const Doubles factor = precise_two_to_the<Math>(exponent);
  return {.mass = span.mass * factor, .moment = (span.moment + (span.mass * exponent)) * factor};
}

template <class Real>
TORCH_PADDLE_INLINE Moments<double> rescale(const SpanSums<Real>& span, Real top,
                                            double temperature) {
  return rescale(SpanSums<double>{span.top, span.mass, span.moment},
                 logit_scale<double>(top, temperature));
}

// From the sum of the spans' rescaled Moments. A row of one span needs no rescaling.
template <class Real>
TORCH_PADDLE_INLINE Normalizer to_normalizer(Real top, Moments<double> sums, bool with_entropy) {
  // Adding zero clears the sign of a zero, which depends on the order in which the row was read.
  return {.top = top + 0.0,
          .weight = sums.mass / kTopWeight<Real>,
          .surprise = with_entropy ? (0 - sums.moment) / sums.mass : 0};
}

}  // namespace torch_paddle::kernels
