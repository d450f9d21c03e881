// The noise of `sample`. Token i scores log2(weight / E_i), with E_i standard exponential.
//
// The E_i of a group of tokens are drawn as their minimum, the position that has it, and the
// others' excess over it. They are independent all the same, and one random word bounds a group's
// scores, so that nearly every group is passed over unseen.
#pragma once

#include <cstdint>

#include "kernels/common/portable.h"
#include "kernels/common/sampling/logits/fixed_point.h"
#include "kernels/common/sampling/logits/logarithm.h"
#include "kernels/common/sampling/random/stream.h"

namespace torch_paddle::kernels {

constexpr int kGroupTokens = 32;

TORCH_PADDLE_INLINE constexpr int count_groups(int categories) {
  return (categories + kGroupTokens - 1) / kGroupTokens;
}

// A group has a word of the row's first stream, and a token has a word of the second.
TORCH_PADDLE_INLINE int leader_of(uint32_t group_word) {
  return static_cast<int>(group_word % kGroupTokens);
}

TORCH_PADDLE_INLINE uint64_t leader_bits(uint32_t group_word, uint32_t token_word) {
  return (uint64_t{group_word / kGroupTokens} << 37) | (uint64_t{token_word} << 5) | 16U;
}

TORCH_PADDLE_INLINE uint64_t follower_bits(uint32_t token_word) {
  return join_words(1U << 31, token_word);
}

// `lead` and `own` are the exponentials of the leader's bits and of the token's.
TORCH_PADDLE_INLINE double token_noise(double lead, double own, bool is_leader) {
  return (lead * (1.0 / kGroupTokens)) + (is_leader ? 0 : own);
}

TORCH_PADDLE_INLINE double token_score(double exponent, double noise) {
  return exponent - (natural_log(noise) * kLog2E);
}

// At most the noise of any token in the group, because -log(u) >= 1 - u.
TORCH_PADDLE_INLINE float least_noise(uint32_t group_word) {
  return static_cast<float>(static_cast<int32_t>(~group_word / kGroupTokens)) * 0x1p-32F;
}

struct ArgMax {
  // The top token scores more than this.
  double score = -1000;
  int token = 0;

  TORCH_PADDLE_INLINE void update(int other, double other_score) {
    if (other_score > score || (other_score == score && other < token)) {
      score = other_score;
      token = other;
    }
  }
};

// A row's Gumbel-max draw. Float arithmetic rules tokens out, and double arithmetic scores the
// rest.
template <class Real>
struct GumbelMax {
  Scale<Real> rough;
  Scale<double> exact;
  Stream stream;

  // Above the score of a token that has at most this value and at least this noise, if it can win.
  [[nodiscard]] TORCH_PADDLE_INLINE float bound(Real value, float noise) const {
    constexpr float kRoundingMargin = 0x1p-8F;
    // A float's bits understate its logarithm.
    const float logarithm = (static_cast<float>(bit_cast<int32_t>(noise)) * 0x1p-23F) - 127;
    const auto exponent = static_cast<float>(greater<Real>(rough(value), -kLargest<float>));
    return exponent + (kRoundingMargin - logarithm);
  }
};

}  // namespace torch_paddle::kernels
