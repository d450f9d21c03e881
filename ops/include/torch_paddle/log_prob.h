#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <tuple>
#include <variant>

namespace torch_paddle {

/// As in SampleOptions. Unchecked, a bad row's results are NaN.
struct LogProbOptions {
  std::variant<double, at::Tensor> temperature = 1.0;
  std::optional<at::Tensor> mask = std::nullopt;
  bool check = true;
};

/// Each token's log-probability under its row of `logits`, in which it is differentiable. `tokens`
/// has one for each row, or a last dimension of several. A negative token is padding, and gives 0.
C10_EXPORT at::Tensor log_prob(const at::Tensor& logits, const at::Tensor& tokens,
                               const LogProbOptions& options = {});

/// The same, with each row's entropy.
C10_EXPORT std::tuple<at::Tensor, at::Tensor> log_prob_with_entropy(
    const at::Tensor& logits, const at::Tensor& tokens, const LogProbOptions& options = {});

}  // namespace torch_paddle
