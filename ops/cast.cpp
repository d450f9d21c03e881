#include "ops/cast.h"

#include <ATen/ops/full_like.h>
#include <ATen/ops/real.h>
#include <torch/library.h>

#include <limits>

#include "ops/impl/dispatch.h"

namespace torch_paddle {
namespace {

// Paddle saturates from the first step past the largest value, but lets values just under that step
// round up, to NaN in e4m3fn and to infinity in e5m2. In e4m3fn it also saturates NaN.
at::Tensor with_float8_overflow(const at::Tensor& x, at::ScalarType dtype) {
  const at::Tensor size = x.abs();
  const auto signed_like_x = [&](double value) { return at::full_like(x, value).copysign(x); };
  if (dtype == at::kFloat8_e5m2) {
    return signed_like_x(57344).where(size.ge(65536), x);
  }
  return x.masked_fill(size.gt(464), std::numeric_limits<float>::quiet_NaN())
      .where(size.lt(480), signed_like_x(448));
}

at::Tensor cast_composite(const at::Tensor& x, at::ScalarType dtype) {
  // ATen drops the imaginary part too, but warns.
  const bool to_real = x.is_complex() && !at::isComplexType(dtype) && dtype != at::kBool;
  const at::Tensor source = to_real ? at::real(x) : x;
  if (dtype == x.scalar_type() || (dtype != at::kFloat8_e4m3fn && dtype != at::kFloat8_e5m2)) {
    return source.to(dtype, /*non_blocking=*/false, /*copy=*/true);
  }
  const at::Tensor wide = source.to(at::kFloat, /*non_blocking=*/false, /*copy=*/true);
  // Out of autograd's sight, so that the gradient passes through as it does in any other cast.
  const at::Tensor values = wide.detach();
  values.copy_(with_float8_overflow(values, dtype));
  return wide.to(dtype);
}

}  // namespace

at::Tensor cast(const at::Tensor& x, at::ScalarType dtype) {
  static const auto op = detail::find_operator<decltype(cast)>("torch_paddle::cast");
  return op.call(x, dtype);
}

TORCH_LIBRARY_FRAGMENT(torch_paddle, m) {
  detail::define_composite(m, "cast", "(Tensor x, ScalarType dtype) -> Tensor", cast_composite);
}

}  // namespace torch_paddle
