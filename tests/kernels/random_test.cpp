#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "kernels/cpu/sampling/random/paddle_stream.h"
#include "kernels/cpu/sampling/random/philox.h"
#include "tests/kernels/inputs.h"

namespace torch_paddle::kernels::testing {
namespace {

void expect_philox(uint64_t key, Bits128 counter, Bits128 expected) {
  const Bits128 actual = philox(key, counter);
  EXPECT_EQ(actual.low, expected.low);
  EXPECT_EQ(actual.high, expected.high);
}

// The three vectors that Philox's authors publish with Random123.
TEST(Philox, GivesTheKnownAnswers) {
  expect_philox(0, {0, 0},
                {join_words(0x6627e8d5, 0xe169c58d), join_words(0xbc57ac4c, 0x9b00dbd8)});
  expect_philox(UINT64_MAX, {UINT64_MAX, UINT64_MAX},
                {join_words(0x408f276d, 0x41c83b0e), join_words(0xa20bc7c6, 0x6d5451fd)});
  expect_philox(join_words(0xa4093822, 0x299f31d0),
                {join_words(0x243f6a88, 0x85a308d3), join_words(0x13198a2e, 0x03707344)},
                {join_words(0xd16cfe09, 0x94fdcceb), join_words(0x5001e420, 0x24126ea1)});
}

TEST(Philox, VectorsMatchScalarsWhereTheCounterPassesThirtyTwoBits) {
  const Stream stream{.key = 0xfedcba9876543210, .prefix = UINT64_MAX};
  const int64_t first = (int64_t{4} << 32) - 20;
  cpu::TORCH_PADDLE_ISA::RandomUnits<uint32_t, 128> units;
  units.fill(stream, first, 101);
  for (int i = 0; i < 101; ++i) {
    ASSERT_EQ(units[i], unit_at<uint32_t>(stream, first + i)) << i;
  }
}

TEST(Half, WidensEveryValueExactly) {
  for (uint32_t bits = 0; bits <= 0xffff; ++bits) {
    const int exponent = static_cast<int>(bits >> 10) & 31;
    const int mantissa = static_cast<int>(bits & 1023);
    const float actual = widen(from_bits<Half>(bits));
    ASSERT_EQ(std::signbit(actual), bits >= 0x8000) << bits;
    if (exponent == 31) {
      ASSERT_TRUE(mantissa == 0 ? std::isinf(actual) : std::isnan(actual)) << bits;
    } else {
      ASSERT_EQ(std::abs(actual), exponent == 0 ? std::ldexp(mantissa, -24)
                                                : std::ldexp(1024 + mantissa, exponent - 25))
          << bits;
    }
  }
}

// The standard fixes this engine and its seeding, so any library is a reference for them.
TEST(PaddleStream, IsTheStandardsMersenneTwister) {
  std::seed_seq seed{100};
  std::mt19937_64 engine(seed);
  cpu::PaddleStream stream(100);
  for (int i = 0; i < 2000; ++i) {
    int64_t top_half = 0;
    stream.integers(&top_half, 1, 0, uint64_t{1} << 32);
    ASSERT_EQ(top_half, engine() >> 32);
    const uint64_t bits = engine();
    float unit = 0;
    stream.uniform(&unit, 1, 0.0F, 1.0F);
    ASSERT_EQ(unit, static_cast<float>(bits) * 0x1p-64F);
  }
}

}  // namespace
}  // namespace torch_paddle::kernels::testing
