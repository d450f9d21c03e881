// The operators behind log_prob, which its autograd formula calls.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

namespace torch_paddle::detail {

// The column of the normalizers that is NaN in a bad row.
constexpr int64_t kWeightColumn = 1;

// The arguments that both operators start with.
struct ScoredTokens {
  at::Tensor logits;
  at::Tensor tokens;
  double temperature;
  std::optional<at::Tensor> temperatures;  // in place of `temperature`
  std::optional<at::Tensor> mask;
};

// The rows' normalizers, the log-probabilities, and the entropies if they are asked for.
std::vector<at::Tensor> score_tokens(const ScoredTokens& scored, bool entropy, bool checked);

// A gradient is undefined if it is zero.
at::Tensor log_prob_backward(const ScoredTokens& scored, const at::Tensor& normalizers,
                             const at::Tensor& logprob_grad, const at::Tensor& entropy_grad);

}  // namespace torch_paddle::detail
