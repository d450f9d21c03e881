// Standard exponential noise from random bits.
//
// Only IEEE additions, multiplications and divisions are used, so every device gets the same bits,
// and there are no branches, so that loops over these functions vectorise.
#pragma once

#include <cstdint>

#include "kernels/common/floats.h"
#include "kernels/common/portable.h"

namespace torch_paddle::kernels {

// For `value` < 2^52. AVX2 has no instruction that converts 64-bit integers.
TORCH_PADDLE_INLINE double small_integer_to_double(uint64_t value) {
  return bit_cast<double>(value | bit_cast<uint64_t>(0x1p52)) - 0x1p52;
}

// A uniform u = (bits + 1/2) / 2^64, as 2^-doublings * (1 + s) / (1 - s) with |s| < 0.172.
struct ReducedUniform {
  double doublings;
  double s;
};

TORCH_PADDLE_INLINE ReducedUniform reduce_uniform(uint64_t bits) {
  // u = coarse - fine. Each term is exact, whereas u itself would round to 1 near the top.
  const double coarse = small_integer_to_double((bits >> 32) + 1) * 0x1p-32;
  const double fine = (small_integer_to_double(~bits & 0xffffffffU) + 0.5) * 0x1p-64;

  // u * 2^doublings = 1 + offset lies between sqrt(1/2) and sqrt(2).
  const uint64_t doublings =
      (bit_cast<uint64_t>(0x1.6a09e667f3bcdp0) - bit_cast<uint64_t>(coarse - fine)) >>
      kMantissaBits;
  const auto power = bit_cast<double>((doublings + kExponentBias) << kMantissaBits);
  const double offset = ((coarse * power) - 1) - (fine * power);
  return {.doublings = small_integer_to_double(doublings), .s = offset / (2 + offset)};
}

// -log(u), to a relative 1e-13 at both ends of its range.
TORCH_PADDLE_INLINE double standard_exponential(ReducedUniform uniform) {
  // The series of 2 atanh(s), summed in pairs to shorten the chain of dependencies.
  const double s = uniform.s;
  const double s2 = s * s;
  const double s4 = s2 * s2;
  const double head = (2 + (s2 * (2.0 / 3))) + (s4 * ((2.0 / 5) + (s2 * (2.0 / 7))));
  const double tail = ((2.0 / 9) + (s2 * (2.0 / 11))) + (s4 * ((2.0 / 13) + (s2 * (2.0 / 15))));
  const double logarithm = s * (head + ((s4 * s4) * tail));
  return (uniform.doublings * 0x1.62e42fefa39efp-1) - logarithm;
}

}  // namespace torch_paddle::kernels
