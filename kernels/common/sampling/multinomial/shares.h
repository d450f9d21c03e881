// Weights as integer shares, in two levels: a block's share of its row, and a category's share of
// its block. Integer sums are associative, so each backend may add and search them in any order.
//
// The one floating-point sum is a block's mass. Its order is fixed: with the block padded to
// kBlockSize by zeros, w[i] += w[i + n] for n = 128, 64, ..., 1, in Wide<T>.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/common/floats.h"
#include "kernels/common/portable.h"

namespace torch_paddle::kernels {

constexpr int kBlockSize = 256;

TORCH_PADDLE_INLINE constexpr int64_t count_blocks(int64_t categories) {
  return ceil_div(categories, kBlockSize);
}

TORCH_PADDLE_INLINE constexpr int block_length(int64_t categories, int64_t block) {
  return static_cast<int>(lesser<int64_t>(kBlockSize, categories - (block * kBlockSize)));
}

// A block's total weight, as a double whose sign bit is one more bit of exponent. It neither
// overflows nor becomes subnormal, and masses order as the integers that hold them.
using Mass = uint64_t;
constexpr int kMassBias = 2047;
constexpr Mass kBadMass = ~Mass{0};

// A block whose sum overflows is summed again with each weight scaled by 2^-kOverflowShift.
constexpr int kOverflowShift = 16;
constexpr float kOverflowScale = 1.0F / (1 << kOverflowShift);

// The mass of `sum` * 2^`exponent`, for a finite `sum` >= 0.
TORCH_PADDLE_INLINE Mass to_mass(double sum, int exponent = 0) {
  if (sum < 0x1p-1022) {
    if (sum == 0) {
      return 0;
    }
    sum *= 0x1p64;
    exponent -= 64;
  }
  return bit_cast<uint64_t>(sum) +
         (static_cast<uint64_t>(exponent + kMassBias - kExponentBias) << kMantissaBits);
}

template <class Real>
TORCH_PADDLE_INLINE Mass overflowed_mass(Real scaled_sum) {
  return is_below_infinity(scaled_sum) ? to_mass(scaled_sum, kOverflowShift) : kBadMass;
}

TORCH_PADDLE_INLINE bool can_draw_from(Mass mass) {
  return mass != 0 && mass != kBadMass;
}

TORCH_PADDLE_INLINE int biased_exponent(Mass mass) {
  return static_cast<int>(mass >> kMantissaBits);
}

// `mass` in fixed point, rounded down. A mass with the biased exponent `top` would fill 64 bits.
TORCH_PADDLE_INLINE uint64_t block_share(Mass mass, int top) {
  const uint64_t shift = static_cast<uint64_t>(top) - (mass >> kMantissaBits);
  const uint64_t mantissa = (mass << (63 - kMantissaBits)) | (uint64_t{1} << 63);
  return (mantissa >> (shift % 64)) & (shift < 64 ? ~uint64_t{0} : 0);
}

// A `top` at which the shares could not overflow even if every block were the heaviest.
TORCH_PADDLE_INLINE int safe_top(Mass heaviest, int64_t blocks) {
  return biased_exponent(heaviest) + bit_width(blocks) + 1;
}

// The `top` that is used: it brings the total of the shares to between 2^61 and 2^63.
TORCH_PADDLE_INLINE int tight_top(int safe, uint64_t total_at_safe, int64_t blocks) {
  return safe - (63 - bit_width(total_at_safe + blocks));
}

// The block that 64 random bits select, given the running sums of the blocks' shares.
TORCH_PADDLE_INLINE int64_t find_block(const uint64_t* sums, int64_t blocks, uint64_t bits) {
  return count_at_most(sums, blocks, multiply_high(bits, sums[blocks - 1]));
}

// Scales the weights of a block so that they total just under 2^31.
template <class Real>
struct ShareScale {
  Real floor;  // rounds to no share; spares x86 its slow multiplication of subnormals
  Real power;  // the scale is split in two because it can lie outside Real's range
  Real factor;
};

// The margin under 2^31 absorbs the rounding of the mass and of each share.
constexpr double kShareTotal = 0x1p31 - 0x1p12;

template <class Real>
TORCH_PADDLE_INLINE ShareScale<Real> share_scale(Mass mass) {
  constexpr int kMinNormal = std::is_same_v<Real, double> ? -1022 : -126;
  const int exponent = biased_exponent(mass) - kMassBias;
  const int floor = exponent - 40;
  const int half = exponent >> 1;
  return {
      .floor = floor < kMinNormal ? Real{0} : static_cast<Real>(power_of_two(floor)),
      .power = static_cast<Real>(power_of_two(-half)),
      .factor = static_cast<Real>(kShareTotal / significand(mass) * power_of_two(half - exponent))};
}

// Truncating this gives a weight's share. `Value` is Real or a vector of it.
template <class Value, class Real>
TORCH_PADDLE_INLINE Value untruncated_share(Value weight, const ShareScale<Real>& scale) {
  const Value floor = Value{} + scale.floor;
  return ((weight > floor ? weight : floor) * scale.power * scale.factor) + Real{0.5};
}

// 32 random bits select the first category of a block whose running share exceeds this.
TORCH_PADDLE_INLINE int32_t share_target(uint32_t bits, int32_t total) {
  return static_cast<int32_t>(multiply_high(bits, static_cast<uint32_t>(total)));
}

}  // namespace torch_paddle::kernels
