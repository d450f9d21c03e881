// The four floating-point element types, without torch's headers.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "kernels/common/portable.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

namespace torch_paddle::kernels {

enum class Half : uint16_t {};
enum class BFloat16 : uint16_t {};

enum class FloatType : uint8_t { kHalf, kBFloat16, kFloat, kDouble };

// Calls `visitor.operator()<T>()` with the element type that `type` names.
template <class Visitor>
auto visit_float_type(FloatType type, const Visitor& visitor) {
  switch (type) {
    case FloatType::kHalf:
      return visitor.template operator()<Half>();
    case FloatType::kBFloat16:
      return visitor.template operator()<BFloat16>();
    case FloatType::kFloat:
      return visitor.template operator()<float>();
    case FloatType::kDouble:
      break;
  }
  return visitor.template operator()<double>();
}

// The type in which arithmetic on elements of T is done.
template <class T>
using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;

TORCH_PADDLE_INLINE double widen(double value) {
  return value;
}

TORCH_PADDLE_INLINE float widen(float value) {
  return value;
}

TORCH_PADDLE_INLINE float widen(BFloat16 value) {
  return bit_cast<float>(static_cast<uint32_t>(value) << 16);
}

TORCH_PADDLE_INLINE float widen(Half value) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(static_cast<uint16_t>(value)));
#else
  // Masks instead of branches, so that loops over this vectorise.
  constexpr uint32_t kRebias = (127U - 15U) << 23;
  const auto bits = static_cast<uint32_t>(value);
  const uint32_t exponent = bits & 0x7c00U;
  const uint32_t subnormal = exponent == 0 ? ~0U : 0U;
  const uint32_t non_finite = exponent == 0x7c00U ? ~0U : 0U;
  const uint32_t shifted =
      ((bits & 0x7fffU) << 13) + kRebias + (non_finite & kRebias) + (subnormal & (1U << 23));
  const float magnitude =
      bit_cast<float>(shifted) - bit_cast<float>(subnormal & bit_cast<uint32_t>(0x1p-14F));
  return bit_cast<float>(bit_cast<uint32_t>(magnitude) | ((bits & 0x8000U) << 16));
#endif
}

// Rounds to the nearest T, ties to even. Without branches, so that loops over this vectorise.
template <class T>
TORCH_PADDLE_INLINE T narrow(Wide<T> value) {
  if constexpr (std::is_same_v<T, Wide<T>>) {
    return value;
  } else {
    const uint32_t sign = (bit_cast<uint32_t>(value) >> 16) & 0x8000U;
    const auto magnitude = static_cast<int32_t>(bit_cast<uint32_t>(value) & 0x7fffffffU);
    const int32_t is_nan = magnitude > 0x7f800000 ? 0x7fff : 0;
    const auto without = [](int32_t bits, int dropped) {
      return (bits + (1 << (dropped - 1)) - 1 + ((bits >> dropped) & 1)) >> dropped;
    };
    if constexpr (std::is_same_v<T, BFloat16>) {
      return static_cast<T>(sign | without(lesser(magnitude, 0x7f800000), 16) | is_nan);
    } else {
      const int32_t capped = lesser(magnitude, bit_cast<int32_t>(0x1p16F));
      const int32_t normal = without(capped - ((127 - 15) << 23), 13);
      // Floats from 1/2 on are as far apart as subnormal halves.
      const int32_t subnormal =
          bit_cast<int32_t>(bit_cast<float>(capped) + 0.5F) - bit_cast<int32_t>(0.5F);
      const int32_t is_small = capped < bit_cast<int32_t>(0x1p-14F) ? -1 : 0;
      return static_cast<T>(sign | (subnormal & is_small) | (normal & ~is_small) | is_nan);
    }
  }
}

template <class T>
TORCH_PADDLE_INLINE constexpr T one() {
  if constexpr (std::is_same_v<T, Half>) {
    return Half{0x3c00};
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return BFloat16{0x3f80};
  } else {
    return T{1};
  }
}

template <class T>
TORCH_PADDLE_INLINE T quiet_nan() {
  if constexpr (std::is_same_v<T, double>) {
    return bit_cast<double>(uint64_t{0x7ff8} << 48);
  } else if constexpr (std::is_same_v<T, float>) {
    return bit_cast<float>(uint32_t{0x7fc0} << 16);
  } else {
    return T{std::is_same_v<T, Half> ? 0x7e00 : 0x7fc0};
  }
}

template <class Real>
constexpr Real kLargest = std::numeric_limits<Real>::max();

template <class Real>
constexpr Real kSmallestNormal = std::numeric_limits<Real>::min();

template <class Real>
constexpr Real kInfinity = std::numeric_limits<Real>::infinity();

template <class Real>
TORCH_PADDLE_INLINE bool is_below_infinity(Real value) {
  return value <= kLargest<Real>;
}

template <class Real>
TORCH_PADDLE_INLINE bool is_finite(Real value) {
  return value >= -kLargest<Real> && value <= kLargest<Real>;
}

// The values of Real, numbered in order. Both zeros have the ordinal 0.
template <class Real>
using Ordinal = std::conditional_t<std::is_same_v<Real, double>, int64_t, int32_t>;

template <class Real>
constexpr Ordinal<Real> kSignBit = std::numeric_limits<Ordinal<Real>>::min();

template <class Real>
TORCH_PADDLE_INLINE Ordinal<Real> to_ordinal(Real value) {
  const auto bits = bit_cast<Ordinal<Real>>(value);
  return bits < 0 ? kSignBit<Real> - bits : bits;
}

template <class Real>
TORCH_PADDLE_INLINE Real from_ordinal(Ordinal<Real> ordinal) {
  return bit_cast<Real>(ordinal < 0 ? kSignBit<Real> - ordinal : ordinal);
}

template <class Real>
TORCH_PADDLE_INLINE Real next_up(Real value) {
  return from_ordinal<Real>(to_ordinal(value) + 1);
}

constexpr int kMantissaBits = 52;
constexpr uint64_t kMantissaMask = (uint64_t{1} << kMantissaBits) - 1;
constexpr int kExponentBias = 1023;

// `exponent` must be that of a normal double.
TORCH_PADDLE_INLINE double power_of_two(int exponent) {
  return bit_cast<double>(static_cast<uint64_t>(exponent + kExponentBias) << kMantissaBits);
}

// The double in [1, 2) that has the mantissa of `bits`.
TORCH_PADDLE_INLINE double significand(uint64_t bits) {
  return bit_cast<double>((bits & kMantissaMask) | bit_cast<uint64_t>(1.0));
}

}  // namespace torch_paddle::kernels
