#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/kernels/backends.h"
#include "tests/kernels/inputs.h"

namespace torch_paddle::kernels::testing {
namespace {

constexpr KeySource kKeys{.base = {.seed = 11, .step = 5}};

// The definition, in 128-bit integers: is the 80-bit uniform below p * 2^80, rounded down?
bool is_hit(double p, Stream stream, int64_t index) {
  const __uint128_t uniform = (static_cast<__uint128_t>(unit_at<uint16_t>(stream, index)) << 64) |
                              unit_at<uint64_t>(second_stream(stream), index);
  return uniform < static_cast<__uint128_t>(std::ldexp(p, 80));
}

template <class T>
void expect_definition(BernoulliArgs args) {
  const auto* given = static_cast<const T*>(args.probabilities);
  std::vector<uint64_t> expected;
  bool all_good = true;
  for (int64_t row = 0; row < args.rows; ++row) {
    const Stream stream = row_stream(args.keys, Domain::kBernoulli, row);
    for (int64_t i = 0; i < args.row_length; ++i) {
      const double p = given == nullptr ? args.constant : widen(given[expected.size()]);
      const bool good = p >= 0 && p <= 1;
      const T result = good && is_hit(p, stream, i) ? one<T>() : T{};
      expected.push_back(to_bits(good ? result : quiet_nan<T>()));
      all_good = all_good && good;
    }
  }
  args.type = Format<T>::kType;
  for (const auto& backends : {cpu_backends(), cuda_backends()}) {
    for (const Backend& backend : backends) {
      std::vector<T> out(expected.size(), from_bits<T>(1));
      args.out = out.data();
      EXPECT_EQ(backend.bernoulli(args), all_good) << backend.name;
      ASSERT_TRUE(std::ranges::equal(out, expected, {}, to_bits<T>)) << backend.name;
    }
  }
}

BernoulliArgs one_row(const void* probabilities, int64_t length, double constant = 0) {
  return {.type = {},
          .probabilities = probabilities,
          .constant = constant,
          .rows = 1,
          .row_length = length,
          .keys = kKeys,
          .out = nullptr};
}

template <class T>
class Bernoulli : public ::testing::Test {};
TYPED_TEST_SUITE(Bernoulli, FloatTypes);

TYPED_TEST(Bernoulli, MatchesItsDefinitionAtRaggedSizesAndAlignments) {
  for (const Spread spread : kSpreads) {
    for (const int64_t length : {1, 7, 8, 9, 511, 513, 2049, 40001}) {
      SCOPED_TRACE(length);
      const int64_t offset = length % 3;
      const auto p = random_values<TypeParam>(spread, offset + length, length);
      expect_definition<TypeParam>(one_row(p.data() + offset, length));
    }
  }
}

TYPED_TEST(Bernoulli, TakesAKeyForEachRow) {
  for (const int64_t length : {1, 5, 8, 16, 1030}) {
    constexpr int64_t kRows = 150;
    std::vector<int64_t> keys(2 * kRows);
    std::iota(keys.begin(), keys.end(), -7);
    const auto p = random_values<TypeParam>(Spread::kFlat, kRows * length, 1);
    BernoulliArgs args = one_row(p.data(), length);
    args.rows = kRows;
    args.keys = {.seed = keys.data(), .step = keys.data() + 1, .row_stride = 2, .per_row = true};
    expect_definition<TypeParam>(args);
  }
}

TYPED_TEST(Bernoulli, GivesNanForEachBadValueAndIsExactAtTheEnds) {
  using T = TypeParam;
  auto values = bad_values<T>();
  values.insert(values.end(), {from_bits<T>(to_bits(one<T>()) + 1), one<T>(), T{}, negated(T{})});
  for (const T value : values) {
    const std::vector<T> p(1003, value);
    expect_definition<T>(one_row(p.data(), 1003));
  }
}

TYPED_TEST(Bernoulli, UsesAConstantWithoutRoundingIt) {
  const Stream stream = row_stream(kKeys, Domain::kBernoulli, 0);
  // Just either side of the third trial's uniform number, closer than a float could tell.
  const double uniform = std::ldexp(
      unit_at<uint16_t>(stream, 2) + std::ldexp(unit_at<uint64_t>(second_stream(stream), 2), -64),
      -16);
  const double above = std::nextafter(uniform, 1.0);
  const double below = std::nextafter(uniform, 0.0);
  ASSERT_TRUE(is_hit(above, stream, 2) && !is_hit(below, stream, 2));
  for (const double p : {above, below, 0.0, 1.0, 0.25, 1e-300, 1 - 1e-16, 1.5, -1e-320}) {
    SCOPED_TRACE(p);
    expect_definition<TypeParam>(one_row(nullptr, 1003, p));
  }
}

template <class T>
void expect_ties_follow_the_definition() {
  const Stream stream = row_stream(kKeys, Domain::kBernoulli, 0);
  std::vector<T> p = random_values<T>(Spread::kFlat, 3001, 2);
  for (int64_t i = 0; i < std::ssize(p); ++i) {
    const T fraction = i % 5 == 0 ? static_cast<T>(i % 2) : p[i];
    p[i] = std::ldexp(unit_at<uint16_t>(stream, i) + fraction, -16);
  }
  expect_definition<T>(one_row(p.data(), std::ssize(p)));
}

TEST(BernoulliTies, AreSettledBySixtyFourMoreBits) {
  expect_ties_follow_the_definition<float>();
  expect_ties_follow_the_definition<double>();
}

}  // namespace
}  // namespace torch_paddle::kernels::testing
