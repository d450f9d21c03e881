// A logarithm that has the same bits on every device, which libm's has not.
#pragma once

#include <cstdint>

#include "kernels/common/floats.h"
#include "kernels/common/sampling/random/exponential.h"

namespace torch_paddle::kernels {

constexpr double kLog2E = 0x1.71547652b82fep0;
constexpr double kLn2 = 0x1.62e42fefa39efp-1;

// For a positive, normal `value`.
TORCH_PADDLE_INLINE double natural_log(double value) {
  // value = 2^(biased - kExponentBias) * f, with f between sqrt(1/2) and sqrt(2).
  const auto bits = bit_cast<uint64_t>(value);
  const uint64_t biased =
      (bits + (bit_cast<uint64_t>(1.0) - bit_cast<uint64_t>(0x1.6a09e667f3bcdp-1))) >>
      kMantissaBits;
  const auto f = bit_cast<double>(bits + bit_cast<uint64_t>(1.0) - (biased << kMantissaBits));
  return -standard_exponential(
      {.doublings = kExponentBias - small_integer_to_double(biased), .s = (f - 1) / (f + 1)});
}

}  // namespace torch_paddle::kernels
