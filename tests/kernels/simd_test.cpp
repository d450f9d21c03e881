// The baseline's intrinsics, which are SSE2's or NEON's, against plain arithmetic.
#include "kernels/cpu/runtime/simd.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>

namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA {
namespace {

template <class T>
void expect_every_value_to_widen() {
  for (int first = 0; first < 1 << 16; first += kLanes<float>) {
    T values[kLanes<float>];
    for (int lane = 0; lane < kLanes<float>; ++lane) {
      values[lane] = static_cast<T>(first + lane);
    }
    const Vector<float> wide = load_wide(values);
    for (int lane = 0; lane < kLanes<float>; ++lane) {
      const float actual = wide[lane];
      const float expected = widen(values[lane]);
      ASSERT_TRUE(std::isnan(expected) ? std::isnan(actual)
                                       : bit_cast<uint32_t>(actual) == bit_cast<uint32_t>(expected))
          << first + lane;
    }
  }
}

TEST(Simd, LoadsEveryHalfPrecisionValue) {
  expect_every_value_to_widen<Half>();
  expect_every_value_to_widen<BFloat16>();
}

// In float64 each sum rounds to halfway between two floats, and would then round the wrong way.
TEST(Simd, RoundsAMultiplyAddOnce) {
  constexpr float kCases[][4] = {
      {0x1.000002p0F, 0x1.fffffcp-25F, 0x1.000002p0F, 0x1.000002p0F},
      {0x1.000002p-75F, 0x1.fffffcp-76F, 0x1.000004p-127F, 0x1.000004p-127F}};
  for (const auto& [a, b, c, expected] : kCases) {
    ASSERT_NE(static_cast<float>((double{a} * b) + c), expected);
    for (int lane = 0; lane < kLanes<float>; ++lane) {
      const auto alone = [&](float x) {
        return generate<Vector<float>>([&](int i) { return i == lane ? x : 1; });
      };
      EXPECT_EQ(fused_multiply_add(alone(a), alone(b), alone(c))[lane], expected);
    }
  }
}

TEST(Simd, MultipliesOnlyTheLowWords) {
  const Vector<uint64_t> product =
      multiply_low_words(Vector<uint64_t>{0x12345678ffffffffU, 0xffffffff00000003U}, 0xfffffffeU);
  EXPECT_EQ(product[0], 0xfffffffd00000002U);
  EXPECT_EQ(product[1], 0x2fffffffaU);
}

template <class T>
void expect_every_set_of_true_lanes() {
  for (unsigned bits = 0; bits < 1U << kLanes<T>; ++bits) {
    const auto values = generate<Vector<T>>([&](int lane) { return (bits >> lane) & 1; });
    EXPECT_EQ(true_lanes(values > 0), bits);
  }
}

TEST(Simd, FindsTheTrueLanes) {
  expect_every_set_of_true_lanes<float>();
  expect_every_set_of_true_lanes<double>();
}

}  // namespace
}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
