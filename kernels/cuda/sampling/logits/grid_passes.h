// The passes that the whole grid makes over long rows, before one CTA finishes each.
#pragma once

#include <cstdint>

#include "kernels/common/sampling/logits/filters.h"
#include "kernels/cuda/context.h"

namespace torch_paddle::kernels::cuda {

// A level is a range of weights, a sixteenth of a doubling wide. The last has all lighter ones.
constexpr int kLevels = 512;

// It never rises with the value.
template <class Real>
TORCH_PADDLE_INLINE int level_of(const Quantizer<Real>& quantizer, Real value) {
  const auto z = static_cast<float>(greater<Real>(quantizer.scale(value), kLeastExponent));
  const uint32_t level = quantizer.exponential
                             ? static_cast<uint32_t>(z * -16)
                             : (bit_cast<uint32_t>(2.0F) - bit_cast<uint32_t>(z)) >> (23 - 4);
  return static_cast<int>(lesser<uint32_t>(level, kLevels - 1));
}

// Sums over all of a row's tokens. Integers allow the grid to split them in any way.
struct RowSums {
  Moments moments;           // for log-probabilities
  uint64_t levels[kLevels];  // the shares in each level, for a nucleus
};

// Which of its RowSums a row needs.
struct RowNeeds {
  bool levels;
  double temperature;  // of the levels
  double scored_at;    // the temperature of the Moments, or zero without them
};

// The settings of any job that decide a row's RowNeeds.
struct SumsPlan {
  Filters filters;
  Logprobs logprobs = Logprobs::kNone;
  bool with_entropy = false;
  bool probabilities = false;
  Setting tokens;  // a negative one makes its row padding

  [[nodiscard]] TORCH_PADDLE_INLINE RowNeeds needs(int categories, int64_t row) const {
    const RowFilters own = filters_at(filters, categories, row);
    // What top-k keeps is cheap for the row's own CTA to sum.
    const bool sums_all = own.temperature > 0 && own.top_k == 0 && setting_at(tokens, row) >= 0;
    const bool scores_all =
        sums_all && logprobs == Logprobs::kProcessed && own.top_p == 1 && !own.has_min_p();
    const double if_processed = scores_all ? own.temperature : 0;
    return {.levels = probabilities || (sums_all && own.top_p > 0 && own.top_p < 1),
            .temperature = own.temperature,
            .scored_at = logprobs == Logprobs::kRaw ? 1 : if_processed};
  }
};

// In device memory.
struct RowSummaries {
  // The Wide maximum of each group, infinite if it has a bad value. Rows are `stride` apart.
  const void* maxima = nullptr;
  int64_t stride = 0;
  // Null if the rows' CTAs are to sum for themselves.
  const RowSums* sums = nullptr;
};

// Queues one kernel for the maxima, and another if `plan` may need sums.
RowSummaries summarize_rows(const TokenRows& rows, const SumsPlan& plan, const Context& context);

}  // namespace torch_paddle::kernels::cuda
