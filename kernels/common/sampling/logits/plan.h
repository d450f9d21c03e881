// Which sums over a whole row a job will ask for, so that a device can take them early.
#pragma once

#include <cstdint>

#include "kernels/common/sampling/logits/filters.h"

namespace torch_paddle::kernels {

struct RowNeeds {
  double nucleus_at;    // the temperature of the shares for top-p, or zero without them
  double logsumexp_at;  // the temperature of the logsumexp, or zero without it
};

// The settings of any job that decide a row's RowNeeds.
struct SumsPlan {
  Filters filters;
  Logprobs logprobs = Logprobs::kNone;
  bool with_entropy = false;
  bool probabilities = false;

  [[nodiscard]] TORCH_PADDLE_INLINE RowNeeds needs(int categories, int64_t row) const {
    const RowFilters own = filters_at(filters, categories, row);
    // What top-k keeps is cheap to sum later.
    const bool sums_all = own.temperature > 0 && own.top_k == 0;
    const bool has_nucleus = probabilities || (sums_all && own.top_p > 0 && own.top_p < 1);
    const bool scores_all =
        sums_all && logprobs == Logprobs::kProcessed && own.top_p == 1 && !own.has_min_p();
    const double if_processed = scores_all ? own.temperature : 0;
    return {.nucleus_at = has_nucleus ? own.temperature : 0,
            .logsumexp_at = logprobs == Logprobs::kRaw ? 1 : if_processed};
  }
};

TORCH_PADDLE_INLINE SumsPlan plan_of(const SampleArgs& args) {
  return {.filters = args.filters, .logprobs = args.logprobs};
}

TORCH_PADDLE_INLINE SumsPlan plan_of(const TopPArgs& /*args*/) {
  return {.probabilities = true};
}

TORCH_PADDLE_INLINE SumsPlan plan_of(const KeptMaskArgs& args) {
  return {.filters = args.filters};
}

TORCH_PADDLE_INLINE SumsPlan plan_of(const LogProbArgs& args) {
  return {.filters = {.temperature = args.temperature},
          .logprobs = Logprobs::kProcessed,
          .with_entropy = args.entropies != nullptr};
}

TORCH_PADDLE_INLINE SumsPlan plan_of(const TopLogprobsArgs& args) {
  return {.filters = {.temperature = args.temperature}, .logprobs = Logprobs::kProcessed};
}

}  // namespace torch_paddle::kernels
