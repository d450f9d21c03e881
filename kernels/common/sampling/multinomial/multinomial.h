// What a multinomial kernel is given, and which method serves it.
// See docs/internals/keyed-samples.md.
#pragma once

#include <cstdint>

#include "kernels/common/floats.h"
#include "kernels/common/portable.h"
#include "kernels/common/sampling/random/stream.h"

namespace torch_paddle::kernels {

// Longer rows would leave the fixed-point sums of shares.h too few bits.
constexpr int64_t kMaxCategories = int64_t{1} << 38;

// No extent is zero. A bad row's samples are all set to `categories`.
struct MultinomialArgs {
  FloatType type;
  const void* weights;  // each row is contiguous
  int64_t rows;
  int64_t row_stride;
  int64_t categories;
  int64_t samples;  // at most `categories` without replacement
  bool replacement;
  KeySource keys;
  int64_t* out;  // contiguous [rows, samples]
};

template <class T>
TORCH_PADDLE_INLINE const T* row_weights(const MultinomialArgs& args, int64_t row) {
  return static_cast<const T*>(args.weights) + (row * args.row_stride);
}

enum class Method : uint8_t {
  kIndependent,  // invert the cumulative shares, once for each sample
  kSkipRepeats,  // the same, passing over categories that are already drawn
  kRace,         // sort the categories by exponential arrival times
};

// Part of the definition of a key's samples: these thresholds cannot be retuned.
constexpr Method choose_method(int64_t categories, int64_t samples, bool replacement) {
  if (replacement || samples == 1) {
    return Method::kIndependent;
  }
  const bool few = samples <= categories / 4 && samples <= greater<int64_t>(256, categories / 128);
  return few ? Method::kSkipRepeats : Method::kRace;
}

// kSkipRepeats zeroes the drawn weights after this many repeats in a row. That bounds the tries
// that one sample makes on one set of rounded shares, and so their accumulated error.
constexpr int kMaxRepeats = 4;

}  // namespace torch_paddle::kernels
