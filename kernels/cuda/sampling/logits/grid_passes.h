// The passes that the whole grid makes over long rows, before one CTA finishes each.
#pragma once

#include <cstdint>

#include "kernels/common/sampling/logits/logsumexp.h"
#include "kernels/common/sampling/logits/plan.h"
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

// In device memory.
struct RowSummaries {
  // The Wide maximum of each group, infinite if it has a bad value. Rows are `stride` apart.
  const void* maxima = nullptr;
  int64_t stride = 0;
  // These two are null if the rows' CTAs are to sum for themselves. Otherwise they are filled in
  // for the rows whose RowNeeds have them.
  const void* span_sums = nullptr;   // each span's Wide SpanSums; one row's if `stride` is zero
  const uint64_t* levels = nullptr;  // the shares in each of a row's kLevels
};

// Queues one kernel for the maxima and the logsumexp, and another if `plan` may need levels.
RowSummaries summarize_rows(const TokenRows& rows, const SumsPlan& plan, const Context& context);

}  // namespace torch_paddle::kernels::cuda
