#include "torch_paddle/cast.h"

#include <ATen/Dispatch.h>
#include <ATen/TensorIterator.h>
#include <ATen/ops/real.h>
#include <torch/library.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/core/checks.h"
#include "ops/core/cpu.h"
#include "ops/core/registration.h"

namespace torch_paddle {
namespace {

// Rewrites the values that overflowed. Only the few chunks in which ATen's cast passed the largest
// value are looked at, and there are no temporaries.
template <class Float8, class T>
void saturate_run(Float8* result, const char* x, int64_t x_step, int64_t length) {
  constexpr int64_t kChunk = 64;
  constexpr Float8 kLargest = std::numeric_limits<Float8>::max();
  for (int64_t first = 0; first < length; first += kChunk) {
    const int64_t end = std::min(first + kChunk, length);
    uint8_t largest = 0;
    for (int64_t i = first; i < end; ++i) {
      largest = std::max(largest, static_cast<uint8_t>(result[i].x & 0x7fU));
    }
    for (int64_t i = first; largest > kLargest.x && i < end; ++i) {
      const auto value = static_cast<float>(*reinterpret_cast<const T*>(x + (i * x_step)));
      if (std::abs(value) > kLargest) {
        result[i] = std::copysign(static_cast<float>(kLargest), value);
      }
    }
  }
}

template <class Float8>
void saturate(const at::Tensor& result, const at::Tensor& x) {
  auto iterator = at::TensorIteratorConfig()
                      .check_all_same_dtype(false)
                      .add_output(result)
                      .add_const_input(x)
                      .build();
  // The strides are those of the two tensors within a run, where `result` is dense, and then
  // between runs.
  iterator.for_each([&](char** data, const int64_t* strides, int64_t length, int64_t runs) {
    AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "cast", [&] {
      for (int64_t run = 0; run < runs; ++run) {
        saturate_run<Float8, scalar_t>(reinterpret_cast<Float8*>(data[0] + (run * strides[2])),
                                       data[1] + (run * strides[3]), strides[1], length);
      }
    });
  });
}

// The largest value of a signed float8 type, or else 0.
double saturation_limit(at::ScalarType dtype) {
  switch (dtype) {
    case at::kFloat8_e4m3fn:
      return 448;
    case at::kFloat8_e4m3fnuz:
      return 240;
    case at::kFloat8_e5m2:
    case at::kFloat8_e5m2fnuz:
      return 57344;
    default:
      return 0;
  }
}

at::Tensor convert(const at::Tensor& x, at::ScalarType dtype) {
  // ATen drops the imaginary part too, but warns.
  const bool to_real = x.is_complex() && !at::isComplexType(dtype) && dtype != at::kBool;
  const at::Tensor source = to_real ? at::real(x) : x;
  const double largest = saturation_limit(dtype);
  if (dtype == x.scalar_type() || largest == 0) {
    return source.to(dtype, /*non_blocking=*/false, /*copy=*/true);
  }
  if ((dtype == at::kFloat8_e4m3fn || dtype == at::kFloat8_e5m2) && detail::is_plain_cpu(source) &&
      source.is_floating_point() && source.itemsize() > 1) {
    at::Tensor result = source.to(dtype);
    (dtype == at::kFloat8_e5m2 ? saturate<c10::Float8_e5m2> : saturate<c10::Float8_e4m3fn>)(result,
                                                                                            source);
    return result;
  }
  const at::Tensor wide = source.to(source.scalar_type() == at::kDouble ? at::kDouble : at::kFloat,
                                    /*non_blocking=*/false, /*copy=*/true);
  // Autograd does not see this, so that the gradient passes through as it does in any other cast.
  const at::Tensor values = wide.detach();
  values.copy_(values.clamp(-largest, largest));
  return wide.to(dtype);
}

at::Tensor cast_composite(const at::Tensor& x, at::ScalarType dtype) {
  return detail::with_argument_errors("cast", x, [&] { return convert(x, dtype); });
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
