// One Bernoulli trial: is an 80-bit uniform number below p? Its top 16 bits nearly always decide.
#pragma once

#include <cstdint>

#include "kernels/common/floats.h"
#include "kernels/common/portable.h"
#include "kernels/common/sampling/random/stream.h"

namespace torch_paddle::kernels {

// No extent is zero. A bad probability gives NaN.
struct BernoulliArgs {
  FloatType type;
  const void* probabilities;  // contiguous, or null if every probability is `constant`
  double constant;
  int64_t rows;  // one, unless each row has its own key
  int64_t row_length;
  KeySource keys;
  void* out;  // contiguous
};

constexpr float kCoarseStep = 0x1p-16F;

template <class Real>
TORCH_PADDLE_INLINE bool is_probability(Real p) {
  return static_cast<bool>(int{p >= 0} & int{p <= 1});
}

// Flags are integers and are combined without branches, so that loops over this vectorise.
struct CoarseTrial {
  int hit;
  int unsettled;  // p is bad, or it takes more than 16 bits to decide
};

template <class Real>
TORCH_PADDLE_INLINE CoarseTrial coarse_trial(Real p, uint16_t bits) {
  const Real lowest = static_cast<Real>(bits) * Real{kCoarseStep};
  const int hit = p >= lowest + Real{kCoarseStep};
  const int miss = p <= lowest;
  return {.hit = hit, .unsettled = ((hit & int{p <= 1}) | (miss & int{p >= 0})) ^ 1};
}

// A float that coarse_trial cannot tell from `p`.
TORCH_PADDLE_INLINE float coarse_stand_in(double p) {
  if (!is_probability(p)) {
    return quiet_nan<float>();
  }
  const double steps = p / kCoarseStep;
  const auto whole = static_cast<float>(static_cast<int>(steps));
  return (steps == whole ? whole : whole + 0.5F) * kCoarseStep;
}

// The result of the trial at `index` in its row, when coarse_trial left it unsettled.
template <class T>
TORCH_PADDLE_INLINE T settle_trial(double p, uint16_t coarse_bits, Stream stream, int64_t index) {
  if (!is_probability(p)) {
    return quiet_nan<T>();
  }
  const double remainder = (p / kCoarseStep) - coarse_bits;
  const auto threshold = static_cast<uint64_t>(remainder * 0x1p64);
  return unit_at<uint64_t>(second_stream(stream), index) < threshold ? one<T>() : T{};
}

}  // namespace torch_paddle::kernels
