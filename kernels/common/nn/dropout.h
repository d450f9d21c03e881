// An element is dropped if its Bernoulli trial hits.
#pragma once

#include <cstdint>

#include "kernels/common/floats.h"
#include "kernels/common/portable.h"
#include "kernels/common/sampling/bernoulli/bernoulli.h"
#include "kernels/common/sampling/random/stream.h"

namespace torch_paddle::kernels {

// No extent is zero, and 0 <= p < 1.
struct DropoutArgs {
  FloatType type;
  const void* x;  // contiguous
  double p;
  double scale;  // of the elements that are kept
  int64_t rows;  // one, unless each row has its own key
  int64_t row_length;
  KeySource keys;
  void* out;  // contiguous
};

// The trial hits if its 16 bits are below this, and misses if they are above.
TORCH_PADDLE_INLINE uint16_t deciding_bits(double p) {
  return static_cast<uint16_t>(p / kCoarseStep);
}

TORCH_PADDLE_INLINE bool drops_on_deciding_bits(double p, Stream stream, int64_t index) {
  return settle_trial<float>(p, deciding_bits(p), stream, index) != 0;
}

}  // namespace torch_paddle::kernels
