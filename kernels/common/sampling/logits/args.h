// What the kernels that work on rows of logits or probabilities are given.
#pragma once

#include <cstdint>
#include <type_traits>
#include <variant>

#include "kernels/common/batch.h"
#include "kernels/common/floats.h"
#include "kernels/common/portable.h"
#include "kernels/common/sampling/logits/setting.h"
#include "kernels/common/sampling/random/stream.h"

namespace torch_paddle::kernels {

// Longer rows would leave the sums of fixed_point.h too few bits.
constexpr int64_t kMaxTokens = int64_t{1} << 26;

// Whether a token has a bit of the mask, or a byte.
enum class MaskKind : uint8_t { kNone, kBits, kBytes };

// A blocked token counts as a logit of minus infinity.
struct TokenMask {
  MaskKind kind = MaskKind::kNone;
  const uint8_t* bytes = nullptr;
  BatchLayout batch{};  // in bytes
  int tokens = 0;       // later ones are blocked; at most the number of categories
};

// No extent is zero.
struct TokenRows {
  FloatType type;
  const void* values;  // each row is contiguous
  int64_t count;
  BatchLayout batch;
  int categories;
  TokenMask mask;
};

template <class T>
TORCH_PADDLE_INLINE const T* row_values(const TokenRows& rows, int64_t row) {
  return static_cast<const T*>(rows.values) + batch_offset(rows.batch, row);
}

// One row's mask. It also blocks the tokens past the row's end.
struct RowMask {
  MaskKind kind;
  int tokens;
  const uint8_t* bytes;

  [[nodiscard]] TORCH_PADDLE_INLINE bool allows(int token) const {
    if (token >= tokens || kind == MaskKind::kNone) {
      return token < tokens;
    }
    return (kind == MaskKind::kBits ? (bytes[token / 8] >> (token % 8)) & 1 : bytes[token]) != 0;
  }

  // Bit i says whether token `first` + i is allowed. `first` is a multiple of 8.
  [[nodiscard]] TORCH_PADDLE_INLINE uint32_t eight_from(int first) const {
    const int count = lesser(greater(tokens - first, 0), 8);
    uint32_t bits = (1U << count) - 1;
    if (kind == MaskKind::kBits && count > 0) {
      bits &= bytes[first / 8];
    }
    for (int i = 0; kind == MaskKind::kBytes && i < 8; ++i) {
      bits &= i < count && bytes[first + i] == 0 ? ~(1U << i) : ~0U;
    }
    return bits;
  }
};

TORCH_PADDLE_INLINE RowMask row_mask(const TokenRows& rows, int64_t row) {
  const TokenMask& mask = rows.mask;
  if (mask.kind == MaskKind::kNone) {
    return {.kind = mask.kind, .tokens = rows.categories, .bytes = nullptr};
  }
  return {.kind = mask.kind,
          .tokens = mask.tokens,
          .bytes = mask.bytes + batch_offset(mask.batch, row)};
}

// Every result below is contiguous, and one that is `void*` has the Wide type of the values.

// A bad row gets the token `categories` and the score NaN.
struct Draws {
  KeySource keys;
  int64_t* tokens;
  void* scores;  // or null
};

struct Filters {
  Setting temperature{.constant = 1};
  Setting top_k{};
  Setting top_p{.constant = 1};
  Setting min_p{};
};

enum class Logprobs : uint8_t { kNone, kRaw, kProcessed };

// The values are logits, and a score is a log-probability.
struct SampleArgs {
  TokenRows rows;
  Draws draws;
  Filters filters;
  Logprobs logprobs;
};

// The values are probabilities, and a score is the one that was drawn.
struct TopPArgs {
  TokenRows rows;
  Draws draws;
  Setting ps;
  Setting threshold;
  bool truncated;
};

// A bad row keeps no token.
struct KeptMaskArgs {
  TokenRows rows;
  Filters filters;
  uint32_t* words;
};

// What the gradient needs to know of a row. A bad row's weight is NaN.
struct Normalizer {
  double top;
  double weight;    // of all tokens, where the top one weighs 1
  double surprise;  // the mean of -log2(a token's weight), if the entropy was asked for
};

// The tokens to be scored. A negative one is padding, and so is a row of nothing else.
struct GivenTokens {
  Setting all;    // row after row
  int count = 1;  // in each row; it may be zero

  // A token past the end becomes `categories`, and padding becomes -1.
  [[nodiscard]] TORCH_PADDLE_INLINE int at(int64_t row, int place, int categories) const {
    return clamp_token(setting_at(all, (row * count) + place), categories);
  }

  TORCH_PADDLE_INLINE static int clamp_token(double token, int categories) {
    return static_cast<int>(lesser<double>(greater<double>(token, -1), categories));
  }

  // The largest of a row's tokens tells whether the row is padding, or has one past the end. This
  // looks at the places `first`, `first` + `step` and so on.
  [[nodiscard]] TORCH_PADDLE_INLINE int largest(int64_t row, int categories, int first = 0,
                                                int step = 1) const {
    int result = count > 0 ? -1 : 0;
    for (int place = first; place < count; place += step) {
      result = greater(result, at(row, place, categories));
    }
    return result;
  }
};

// A bad row's results are NaN.
struct LogProbArgs {
  TokenRows rows;
  Setting temperature;
  GivenTokens tokens;
  void* logprobs;
  void* entropies;  // or null
  Normalizer* normalizers;
};

// A bad row's results are as for Draws.
struct TopLogprobsArgs {
  TokenRows rows;
  Setting temperature;
  int n;
  void* logprobs;
  int64_t* tokens;
};

// The jobs that start from the maxima of each row's groups.
using RowJob = std::variant<SampleArgs, TopPArgs, KeptMaskArgs, LogProbArgs, TopLogprobsArgs>;

// Whether a negative value makes a row bad.
template <class Args>
constexpr bool kHoldsProbabilities = std::is_same_v<Args, TopPArgs>;

struct LogProbBackwardArgs {
  TokenRows rows;
  Setting temperature;
  GivenTokens tokens;
  Setting logprob_grads;  // one for each of the tokens
  Setting entropy_grads;
  const Normalizer* normalizers;
  void* gradient;  // of the values' own type
};

}  // namespace torch_paddle::kernels
