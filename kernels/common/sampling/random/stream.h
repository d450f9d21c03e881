// From a key to the random bits of one row. Released samples depend on every constant here.
#pragma once

#include <cstdint>

#include "kernels/common/portable.h"
#include "kernels/common/sampling/random/philox.h"

namespace torch_paddle::kernels {

// An endless sequence of random bits that can be read at any position.
struct Stream {
  uint64_t key;
  uint64_t prefix;
};

template <class Unit>
constexpr int kUnitsPerCounter = sizeof(Bits128) / sizeof(Unit);

TORCH_PADDLE_INLINE Bits128 bits_at(Stream stream, int64_t counter) {
  return philox(stream.key, {.low = static_cast<uint64_t>(counter), .high = stream.prefix});
}

template <class Unit>
TORCH_PADDLE_INLINE Unit unit_of(Bits128 bits, int position) {
  const int shift = position * 8 * static_cast<int>(sizeof(Unit));
  return static_cast<Unit>((shift < 64 ? bits.low : bits.high) >> (shift % 64));
}

// Element `index` of the stream, read as an array of `Unit`.
template <class Unit>
TORCH_PADDLE_INLINE Unit unit_at(Stream stream, int64_t index) {
  return unit_of<Unit>(bits_at(stream, index / kUnitsPerCounter<Unit>),
                       static_cast<int>(index % kUnitsPerCounter<Unit>));
}

// An independent stream, for a row that needs random bits for two purposes.
TORCH_PADDLE_INLINE Stream second_stream(Stream stream) {
  return {.key = stream.key, .prefix = stream.prefix + 1};
}

// Keeps two operators that are given one key independent of each other.
enum class Domain : uint8_t {
  kMultinomial = 1,
  kBernoulli = 2,
  kSample = 3,
  kFoldIn = 4,
  kTopP = 5,
  kDropout = 6
};

struct Key {
  uint64_t seed;
  uint64_t step;
};

// Where a call's keys are. Pointers are readable from the device that runs the kernel.
struct KeySource {
  // Added to the words behind `seed` and `step`, or the whole key if those are null.
  Key base{};
  const int64_t* seed = nullptr;
  const int64_t* step = nullptr;
  int64_t row_stride = 0;
  bool per_row = false;
  // A generator's state must not repeat the samples of the user's key with the same two words.
  bool from_generator = false;
};

TORCH_PADDLE_INLINE Key row_key(const KeySource& keys, int64_t row) {
  Key key = keys.base;
  if (keys.seed != nullptr) {
    key.seed += static_cast<uint64_t>(keys.seed[row * keys.row_stride]);
    key.step += static_cast<uint64_t>(keys.step[row * keys.row_stride]);
  }
  return key;
}

// The Philox input whose output is a row's stream.
struct StreamOrigin {
  uint64_t key;
  Bits128 counter;
};

TORCH_PADDLE_INLINE StreamOrigin stream_origin(const KeySource& keys, Domain domain, int64_t row) {
  const Key key = row_key(keys, row);
  const uint64_t tag = static_cast<uint64_t>(domain) | (keys.from_generator ? 0x80U : 0U);
  const auto position = static_cast<uint64_t>(keys.per_row ? 0 : row);
  return {.key = key.seed, .counter = {.low = key.step, .high = (tag << 56) | position}};
}

TORCH_PADDLE_INLINE Stream row_stream(const KeySource& keys, Domain domain, int64_t row) {
  const StreamOrigin origin = stream_origin(keys, domain, row);
  const Bits128 bits = philox(origin.key, origin.counter);
  return {.key = bits.low, .prefix = bits.high};
}

}  // namespace torch_paddle::kernels
