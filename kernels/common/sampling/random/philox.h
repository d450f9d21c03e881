// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
#pragma once

#include <cstdint>

#include "kernels/common/portable.h"

namespace torch_paddle::kernels {

constexpr int kPhiloxRounds = 10;

// `Word` is uint32_t, or a vector whose lanes each hold a word in their low 32 bits.
template <class Word>
struct PhiloxState {
  Word words[4];
  Word key[2];
};

template <class Word>
struct Product {
  Word low;
  Word high;
};

template <class Word, class Multiply>
TORCH_PADDLE_INLINE void philox_round(PhiloxState<Word>& state, Multiply multiply) {
  const Product<Word> even = multiply(state.words[0], 0xD2511F53U);
  const Product<Word> odd = multiply(state.words[2], 0xCD9E8D57U);
  state.words[0] = odd.high ^ (state.words[1] ^ state.key[0]);
  state.words[1] = odd.low;
  state.words[2] = even.high ^ (state.words[3] ^ state.key[1]);
  state.words[3] = even.low;
  state.key[0] += 0x9E3779B9U;
  state.key[1] += 0xBB67AE85U;
}

struct MultiplyWord {
  TORCH_PADDLE_INLINE Product<uint32_t> operator()(uint32_t a, uint32_t b) const {
    return {.low = a * b, .high = multiply_high(a, b)};
  }
};

// A counter or an output. Read as narrower integers, it is little-endian.
struct Bits128 {
  uint64_t low;
  uint64_t high;
};

TORCH_PADDLE_INLINE Bits128 philox(uint64_t key, Bits128 counter) {
  PhiloxState<uint32_t> state{
      .words = {static_cast<uint32_t>(counter.low), static_cast<uint32_t>(counter.low >> 32),
                static_cast<uint32_t>(counter.high), static_cast<uint32_t>(counter.high >> 32)},
      .key = {static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32)}};
  for (int round = 0; round < kPhiloxRounds; ++round) {
    philox_round(state, MultiplyWord{});
  }
  return {.low = join_words(state.words[0], state.words[1]),
          .high = join_words(state.words[2], state.words[3])};
}

}  // namespace torch_paddle::kernels
