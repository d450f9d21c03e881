// A comparison with a number becomes one with a 0-D tensor.
#include <ATen/Dispatch.h>
#include <ATen/ops/full_like.h>
#include <ATen/ops/scalar_tensor.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/detail/compare.h"

namespace torch_paddle::detail {
namespace {

// It holds every int64, uint64 and double.
using Exact = long double;
static_assert(std::numeric_limits<Exact>::digits >= 64);

Exact exact_value(const at::Scalar& number) {
  if (number.isFloatingPoint()) {
    return number.toDouble();
  }
  return number.type() == at::kUInt64 ? static_cast<Exact>(number.toUInt64())
                                      : static_cast<Exact>(number.toLong());
}

at::Tensor to_tensor(const at::Scalar& number, at::ScalarType type) {
  return at::scalar_tensor(number, at::device(at::kCPU).dtype(type));
}

// A value of `type` such that no other lies between it and `value`.
at::Scalar neighbour(at::ScalarType type, Exact value) {
  return AT_DISPATCH_ALL_TYPES_AND3(at::kBool, at::kHalf, at::kBFloat16, type, "comparison", [&] {
    using Limits = std::numeric_limits<scalar_t>;
    if constexpr (Limits::is_integer) {
      const Exact clamped = std::clamp<Exact>(std::trunc(value), Limits::lowest(), Limits::max());
      return at::Scalar(static_cast<scalar_t>(clamped));
    } else {
      return at::Scalar(static_cast<double>(static_cast<scalar_t>(static_cast<double>(value))));
    }
  });
}

at::Tensor order(Comparison comparison, const at::Tensor& x, const at::Scalar& y) {
  if (x.is_complex() || y.isComplex()) {
    return compare(comparison, x.to(at::kComplexDouble), to_tensor(y, at::kComplexDouble));
  }
  if (y.isSymbolic()) {
    // Looking at the value would tie a compiled graph to it.
    const at::ScalarType wide = x.is_floating_point() || y.isSymFloat() ? at::kDouble : at::kLong;
    return compare(comparison, x.to(wide), to_tensor(y, wide));
  }
  const Exact value = exact_value(y);
  if (std::isnan(value)) {
    return at::full_like(x, false, at::kBool);
  }
  const at::ScalarType type = at::isFloat8Type(x.scalar_type()) ? at::kFloat : x.scalar_type();
  const at::Scalar near = neighbour(type, value);
  const bool wants_less =
      comparison == Comparison::kLessThan || comparison == Comparison::kLessEqual;
  if (exact_value(near) < value) {
    comparison = wants_less ? Comparison::kLessEqual : Comparison::kGreaterThan;
  } else if (exact_value(near) > value) {
    comparison = wants_less ? Comparison::kLessThan : Comparison::kGreaterEqual;
  }
  return compare(comparison, x, to_tensor(near, type));
}

// Paddle converts the number to the dtype of `x`, wrapping or truncating it if need be.
at::Tensor equate(Comparison comparison, const at::Tensor& x, const at::Scalar& y) {
  if (y.isComplex()) {
    const bool wide = c10::toRealValueType(x.scalar_type()) == at::kDouble;
    return compare(
        comparison, x,
        to_tensor(y, at::kComplexDouble).to(wide ? at::kComplexDouble : at::kComplexFloat));
  }
  at::Tensor number = to_tensor(y, y.type());
  if (y.isFloatingPoint() && at::isIntegralType(x.scalar_type(), /*includeBool=*/false)) {
    if (!y.isSymbolic() && !(y.toDouble() >= -0x1p63 && y.toDouble() < 0x1p63)) {
      return at::full_like(x, comparison == Comparison::kNotEqual, at::kBool);
    }
    number = number.to(at::kLong);
  }
  return compare(comparison, x, number.to(x.scalar_type()));
}

}  // namespace

at::Tensor compare(Comparison comparison, const at::Tensor& x, const at::Scalar& y) {
  const bool is_equality = comparison == Comparison::kEqual || comparison == Comparison::kNotEqual;
  return is_equality ? equate(comparison, x, y) : order(comparison, x, y);
}

}  // namespace torch_paddle::detail
