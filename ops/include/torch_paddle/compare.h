// Elementwise comparisons, with broadcasting and Paddle's promotion rules. The result is bool.
#pragma once

#include <ATen/core/Tensor.h>

namespace torch_paddle {

/// Complex numbers are ordered by real part, then imaginary. A number or a 0-D tensor is rounded to
/// the dtype of a floating-point tensor, and meets integers by its exact value.
C10_EXPORT at::Tensor less_than(const at::Tensor& x, const at::Tensor& y);
C10_EXPORT at::Tensor less_than(const at::Tensor& x, const at::Scalar& y);
C10_EXPORT at::Tensor less_equal(const at::Tensor& x, const at::Tensor& y);
C10_EXPORT at::Tensor less_equal(const at::Tensor& x, const at::Scalar& y);
C10_EXPORT at::Tensor greater_than(const at::Tensor& x, const at::Tensor& y);
C10_EXPORT at::Tensor greater_than(const at::Tensor& x, const at::Scalar& y);
C10_EXPORT at::Tensor greater_equal(const at::Tensor& x, const at::Tensor& y);
C10_EXPORT at::Tensor greater_equal(const at::Tensor& x, const at::Scalar& y);

/// Equality is exact, and NaN equals nothing.
C10_EXPORT at::Tensor equal(const at::Tensor& x, const at::Tensor& y);
C10_EXPORT at::Tensor equal(const at::Tensor& x, const at::Scalar& y);
C10_EXPORT at::Tensor not_equal(const at::Tensor& x, const at::Tensor& y);
C10_EXPORT at::Tensor not_equal(const at::Tensor& x, const at::Scalar& y);

}  // namespace torch_paddle
