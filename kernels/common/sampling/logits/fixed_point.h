// A token's weight, as an integer share. Shares sum alike in any order, and so on every device.
#pragma once

#include <cstdint>

#include "kernels/common/floats.h"
#include "kernels/common/portable.h"
#include "kernels/common/sampling/logits/logarithm.h"

namespace torch_paddle::kernels {

// Maps a value x to (x * stretch - origin) * rate. `stretch` is a power of two that keeps every
// step within range, whatever the values and the temperature.
template <class Real>
struct Scale {
  Real stretch;
  Real origin;
  Real rate;

  // `Values` is Real, or a vector of it.
  template <class Values>
  TORCH_PADDLE_INLINE Values operator()(Values x) const {
    return ((x * stretch) - origin) * rate;
  }
};

// A row's Scale depends on a maximum of at least this magnitude only through its origin.
constexpr double kLeastUsualTop = 0x1p-60;

// From a logit to the base-2 logarithm of its weight, where `top` weighs 1. `temperature` > 0.
template <class Real>
TORCH_PADDLE_INLINE Scale<Real> logit_scale(Real top, double temperature) {
  const double magnitude = greater(top, -top);
  const double if_cold = magnitude < kLeastUsualTop ? 0x1p60 : 1;
  const double if_hot = temperature > 0x1p30 ? 0x1p-60 : 1;
  const double stretch = temperature < 1 ? if_cold : if_hot;
  // Zero or infinity would turn a masked token or the top one into NaN.
  const auto rate = lesser<double>(
      greater<double>(kLog2E / (temperature * stretch), kSmallestNormal<Real>), kLargest<Real>);
  return {.stretch = static_cast<Real>(stretch),
          .origin = top * static_cast<Real>(stretch),
          .rate = static_cast<Real>(rate)};
}

// Multiplies by the power of two that takes `top`, which is positive, into [1, 2).
template <class Real>
TORCH_PADDLE_INLINE Scale<Real> probability_scale(Real top) {
  const double stretch = top < 1 ? 0x1p60 : 0x1p-60;
  const auto exponent = static_cast<int>(bit_cast<uint64_t>(top * stretch) >> kMantissaBits);
  return {.stretch = static_cast<Real>(stretch),
          .origin = 0,
          .rate = static_cast<Real>(power_of_two(kExponentBias - exponent))};
}

// A weight this small has no share.
constexpr float kLeastExponent = -64;

// Replaces each z by 2^z * unit, to a relative 2e-7, for kLeastExponent <= z <= 0. `unit` is a
// power of two, so it changes no rounding. The types are scalars, or vectors of them. Each step is
// taken for all, so that their long chains overlap.
template <class Words, class Floats, int count>
TORCH_PADDLE_INLINE void raise_two_to(Floats (&z)[count], float unit = 1) {
  constexpr float kRounder = 0x1.8p23F;
  Floats whole[count];
  Floats power[count];
  unroll<count>([&](int i) { whole[i] = z[i] + kRounder; });
  unroll<count>([&](int i) { z[i] -= whole[i] - kRounder; });
  unroll<count>(
      [&](int i) { power[i] = (0x1.3cea88p-7F * unit) + (z[i] * (0x1.5bba14p-10F * unit)); });
  unroll<count>([&](int i) { power[i] = (0x1.c6b752p-5F * unit) + (z[i] * power[i]); });
  unroll<count>([&](int i) { power[i] = (0x1.ebf9bcp-3F * unit) + (z[i] * power[i]); });
  unroll<count>([&](int i) { power[i] = (0x1.62e42ap-1F * unit) + (z[i] * power[i]); });
  unroll<count>([&](int i) { power[i] = unit + (z[i] * power[i]); });
  unroll<count>([&](int i) {
    z[i] = bit_cast<Floats>(bit_cast<Words>(power[i]) + (bit_cast<Words>(whole[i]) << 23));
  });
}

TORCH_PADDLE_INLINE float two_to_the(float z) {
  float values[] = {z};
  raise_two_to<uint32_t>(values);
  return values[0];
}

// The share of a weight of 1 is 2^kShareBits, unless the row has more than kShareTokens tokens.
constexpr int kShareBits = 42;
constexpr int kShareTokens = 1 << 20;
constexpr int kMostShareBits = 47;

// Maps a token's value to its share: its weight in fixed point, so that sums are exact.
template <class Real>
struct Quantizer {
  Scale<Real> scale;
  bool exponential;  // whether `scale` gives the weight's logarithm, or the weight
  float unit;        // the share of a weight of 1

  // A probability must not be negative.
  TORCH_PADDLE_INLINE uint64_t operator()(Real value) const {
    const auto z = static_cast<float>(greater<Real>(scale(value), kLeastExponent));
    return static_cast<uint64_t>((exponential ? two_to_the(z) : z) * unit);
  }

  // The floor that keeps every token.
  [[nodiscard]] TORCH_PADDLE_INLINE Real lowest() const {
    return exponential ? -kLargest<Real> : 0;
  }
};

// Stands for a Quantizer where tokens are counted.
struct CountTokens {
  template <class Real>
  TORCH_PADDLE_INLINE uint64_t operator()(Real /*value*/) const {
    return 1;
  }
};

}  // namespace torch_paddle::kernels
