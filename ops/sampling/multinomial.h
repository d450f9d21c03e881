// The rules of multinomial that every backend follows.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <optional>

#include "kernels/common/sampling/multinomial/multinomial.h"

namespace torch_paddle::detail {

// Checks everything but the values, and returns the shape of the result.
c10::SymDimVector check_multinomial(const at::Tensor& x, const c10::SymInt& num_samples,
                                    bool replacement, const std::optional<at::Tensor>& key,
                                    const std::optional<at::Generator>& generator);

// `x` itself, unless the elements of a row are not adjacent.
at::Tensor with_contiguous_rows(const at::Tensor& x);

kernels::MultinomialArgs multinomial_args(const at::Tensor& weights, bool replacement,
                                          const kernels::KeySource& keys, const at::Tensor& out);

// Explains the first row that a kernel marked as bad in `out`.
[[noreturn]] void throw_bad_row(const at::Tensor& x, const at::Tensor& out);

}  // namespace torch_paddle::detail
