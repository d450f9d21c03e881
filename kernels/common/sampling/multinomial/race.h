// The exponential race: category i arrives at time E_i / w_i, with E_i standard exponential.
// The order of arrival is a sample without replacement. Equal times go to the lower index.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/common/floats.h"
#include "kernels/common/portable.h"
#include "kernels/common/sampling/random/exponential.h"

namespace torch_paddle::kernels {

constexpr int64_t kNeverArrives = INT64_MAX;
constexpr int64_t kBadArrival = INT64_MIN;

// The arrival time as an integer that orders like it: 52 bits of mantissa under a signed exponent,
// which holds every quotient of a standard exponential and a double.
template <class Real>
TORCH_PADDLE_INLINE int64_t arrival(Real weight, double exponential) {
  const double rate = weight;
  int64_t time = 0;
  if constexpr (std::is_same_v<Real, double>) {
    const bool tiny = rate < 0x1p-1022;
    const auto normal = bit_cast<uint64_t>(rate * (tiny ? 0x1p64 : 1.0));
    const uint64_t rebias = (normal & ~kMantissaMask) - (tiny ? uint64_t{64} << kMantissaBits : 0);
    time = static_cast<int64_t>(bit_cast<uint64_t>(exponential / significand(normal)) - rebias);
  } else {
    time = static_cast<int64_t>(bit_cast<uint64_t>(exponential / rate) - bit_cast<uint64_t>(1.0));
  }
  const int64_t unless_positive = rate == 0 ? kNeverArrives : kBadArrival;
  const int64_t if_positive = is_below_infinity(rate) ? time : kBadArrival;
  return rate > 0 ? if_positive : unless_positive;
}

}  // namespace torch_paddle::kernels
