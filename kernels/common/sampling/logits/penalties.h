// The penalties for tokens that a text already has. A hash table counts them, so that the time
// does not depend on the number of categories.
#pragma once

#include <cstdint>

#include "kernels/common/batch.h"
#include "kernels/common/floats.h"
#include "kernels/common/sampling/logits/setting.h"

namespace torch_paddle::kernels {

// A contiguous list for each row. Negative tokens are padding.
struct TokenLists {
  const int64_t* tokens = nullptr;
  BatchLayout batch{.dims = 1};
  int64_t length = 0;
};

struct PenalizeArgs {
  FloatType type;
  void* logits;
  int64_t count;
  BatchLayout batch;
  int categories;
  int64_t stride;  // from one token to the next
  TokenLists output;
  TokenLists prompt;
  Setting repetition;
  Setting presence;
  Setting frequency;
};

template <class Real>
struct Penalties {
  Real repetition;
  Real presence;
  Real frequency;

  [[nodiscard]] TORCH_PADDLE_INLINE bool are_valid() const {
    return repetition > 0 && is_finite(repetition) && is_finite(presence) && is_finite(frequency);
  }

  // For a token of the prompt or the output, which the output has `count` times.
  TORCH_PADDLE_INLINE Real operator()(Real logit, uint32_t count) const {
    const Real scaled = logit > 0 ? logit / repetition : logit * repetition;
    return count == 0 ? scaled : (scaled - (frequency * static_cast<Real>(count))) - presence;
  }
};

template <class Real>
TORCH_PADDLE_INLINE Penalties<Real> penalties_at(const PenalizeArgs& args, int64_t row) {
  return {.repetition = static_cast<Real>(setting_at(args.repetition, row)),
          .presence = static_cast<Real>(setting_at(args.presence, row)),
          .frequency = static_cast<Real>(setting_at(args.frequency, row))};
}

// A slot of the table, which is probed linearly.
struct TokenCount {
  static constexpr uint32_t kEmpty = ~0U;
  uint32_t token = kEmpty;
  uint32_t count = 0;
};

// The table has 2^table_bits slots, and stays less than half full.
TORCH_PADDLE_INLINE int table_bits(const PenalizeArgs& args) {
  return 1 + bit_width(lesser<int64_t>(args.output.length + args.prompt.length, args.categories));
}

// Fibonacci hashing, which spreads neighbouring tokens evenly.
TORCH_PADDLE_INLINE uint32_t first_slot(uint32_t token, int bits) {
  return (token * 0x9e3779b9U) >> (32 - bits);
}

}  // namespace torch_paddle::kernels
