// Weights and probabilities for the kernel tests.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <type_traits>
#include <vector>

#include "kernels/common/floats.h"

namespace torch_paddle::kernels::testing {

using FloatTypes = ::testing::Types<Half, BFloat16, float, double>;

template <class T>
struct Format;

template <>
struct Format<Half> {
  using Bits = uint16_t;
  static constexpr FloatType kType = FloatType::kHalf;
  static constexpr Bits kInfinity = 0x7c00;
};

template <>
struct Format<BFloat16> {
  using Bits = uint16_t;
  static constexpr FloatType kType = FloatType::kBFloat16;
  static constexpr Bits kInfinity = 0x7f80;
};

template <>
struct Format<float> {
  using Bits = uint32_t;
  static constexpr FloatType kType = FloatType::kFloat;
  static constexpr Bits kInfinity = 0x7f800000;
};

template <>
struct Format<double> {
  using Bits = uint64_t;
  static constexpr FloatType kType = FloatType::kDouble;
  static constexpr Bits kInfinity = uint64_t{0x7ff} << 52;
};

template <class T>
T from_bits(uint64_t bits) {
  return bit_cast<T>(static_cast<Format<T>::Bits>(bits));
}

template <class T>
uint64_t to_bits(T value) {
  return bit_cast<typename Format<T>::Bits>(value);
}

template <class T>
T negated(T value) {
  return from_bits<T>(to_bits(value) ^ (uint64_t{1} << ((8 * sizeof(T)) - 1)));
}

// Each of these makes a row bad, and a probability too.
template <class T>
std::vector<T> bad_values() {
  const T infinity = from_bits<T>(Format<T>::kInfinity);
  return {negated(one<T>()), negated(from_bits<T>(1)), infinity,
          negated(infinity), quiet_nan<T>(),           negated(quiet_nan<T>())};
}

enum class Spread : uint8_t {
  kFlat,       // within a factor of four
  kPeaked,     // over about thirty powers of two below one
  kAnything,   // any finite bit pattern
  kHuge,       // sums overflow
  kSubnormal,  // all of them
  kMasked,     // mostly zero, of either sign
};

constexpr Spread kSpreads[] = {Spread::kFlat, Spread::kPeaked,    Spread::kAnything,
                               Spread::kHuge, Spread::kSubnormal, Spread::kMasked};

// Non-negative floats order as their bits do, so a range of bits is a range of values.
template <class T>
std::vector<T> random_values(Spread spread, int64_t count, uint64_t seed) {
  constexpr uint64_t kInfinity = Format<T>::kInfinity;
  constexpr uint64_t kDoubling = kInfinity & (0 - kInfinity);
  const uint64_t unit = to_bits(one<T>());
  std::mt19937_64 engine(seed);
  const auto below = [&](uint64_t top, uint64_t range) {
    return from_bits<T>(top - 1 - (engine() % lesser(range, top - 1)));
  };
  std::vector<T> values(count);
  for (T& value : values) {
    switch (spread) {
      case Spread::kFlat:
        value = below(unit, 2 * kDoubling);
        break;
      case Spread::kPeaked:
        value = below(engine() % 64 == 0 ? unit : unit - (12 * kDoubling), 18 * kDoubling);
        break;
      case Spread::kAnything:
        value = below(kInfinity, kInfinity);
        break;
      case Spread::kHuge:
        value = below(kInfinity, 2 * kDoubling);
        break;
      case Spread::kSubnormal:
        value = below(kDoubling, kDoubling);
        break;
      case Spread::kMasked:
        value = engine() % 3 == 0 ? below(unit, 4 * kDoubling) : T{};
        value = to_bits(value) == 0 && engine() % 64 == 0 ? negated(T{}) : value;
        break;
    }
  }
  return values;
}

}  // namespace torch_paddle::kernels::testing
