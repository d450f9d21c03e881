// The rules of bernoulli that every backend follows.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <optional>

#include "kernels/common/sampling/bernoulli/bernoulli.h"

namespace torch_paddle::detail {

// Checks everything but the values in `x`. The result is contiguous, with x's shape and dtype.
void check_bernoulli(const at::Tensor& x, std::optional<double> p,
                     const std::optional<at::Tensor>& key,
                     const std::optional<at::Generator>& generator, bool checked);

// `probabilities` is contiguous, and is not read if `p` is given.
kernels::BernoulliArgs bernoulli_args(const at::Tensor& probabilities, std::optional<double> p,
                                      const kernels::KeySource& keys, const at::Tensor& out);

// Explains the first element that a kernel marked as bad in `out`.
[[noreturn]] void throw_bad_probability(const at::Tensor& x, const at::Tensor& out);

}  // namespace torch_paddle::detail
