// Every backend gives the same, valid samples.
#include <gtest/gtest.h>

#include <set>
#include <span>

#include "tests/kernels/multinomial_problem.h"

namespace torch_paddle::kernels::testing {
namespace {

// Ragged sizes on both sides of each place where a method, sampler or kernel changes.
constexpr Shape kShapes[] = {
    {1, 1, 1, false},      {19, 3, 1, false},     {35, 16, 4, true},     {17, 17, 5, true},
    {33, 32, 1, false},    {5, 33, 32, true},     {3, 4, 301, true},     {2, 49, 33, true},
    {18, 100, 2, true},    {3, 256, 3, true},     {2, 255, 130, true},   {5, 257, 1, false},
    {3, 512, 2, true},     {3, 1000, 64, true},   {2, 1001, 65, true},   {2, 5003, 70, true},
    {1, 5003, 700, true},  {1, 20001, 1, false},  {5, 8, 2, false},      {3, 64, 16, false},
    {3, 257, 7, false},    {2, 1000, 250, false}, {1, 9001, 100, false}, {3, 2, 2, false},
    {4, 7, 2, false},      {3, 32, 9, false},     {3, 33, 33, false},    {2, 1000, 251, false},
    {2, 1500, 1500, false}};

// Large enough for several threads in one row, and for a CTA to scan its blocks in several tiles.
constexpr Shape kLargeShapes[] = {{1, 530001, 3, true},   {1, 140000, 600, false},
                                  {1, 70001, 5000, true}, {1, 5, 20000, true},
                                  {2, 9000, 2900, false}, {700, 20, 1, false}};

template <class T>
void expect_valid(MultinomialProblem<T>& problem, Shape shape, const Samples& samples) {
  bool all_good = true;
  for (int64_t row = 0; row < shape.rows; ++row) {
    int64_t positive = 0;
    bool good = true;
    for (int64_t category = 0; category < shape.categories; ++category) {
      const double weight = widen(problem.weight(row, category));
      positive += weight > 0 ? 1 : 0;
      good = good && weight >= 0 && std::isfinite(weight);
    }
    good = good && positive >= (shape.replacement ? 1 : shape.samples);
    all_good = all_good && good;
    const auto drawn = std::span(samples.indices).subspan(row * shape.samples, shape.samples);
    const std::set<int64_t> distinct(drawn.begin(), drawn.end());
    if (!good) {
      ASSERT_EQ(distinct, std::set{shape.categories}) << "row " << row;
      continue;
    }
    ASSERT_TRUE(shape.replacement || distinct.size() == drawn.size()) << "row " << row;
    for (const int64_t category : distinct) {
      ASSERT_TRUE(category >= 0 && category < shape.categories) << category;
      ASSERT_GT(widen(problem.weight(row, category)), 0) << "row " << row;
    }
  }
  EXPECT_EQ(samples.all_good, all_good);
}

template <class T>
void expect_agreement(MultinomialProblem<T>& problem, Shape shape) {
  const Samples expected = problem.run(reference_backend());
  expect_valid(problem, shape, expected);
  for (const auto& backends : {cpu_backends(), cuda_backends()}) {
    for (const Backend& backend : backends) {
      ASSERT_TRUE(problem.run(backend) == expected) << backend.name;
    }
  }
}

template <class T>
class Multinomial : public ::testing::Test {};
TYPED_TEST_SUITE(Multinomial, FloatTypes);

TYPED_TEST(Multinomial, BackendsAgreeOnEveryShapeAndSpread) {
  int variant = 0;
  for (const Spread spread : kSpreads) {
    for (const Shape shape : kShapes) {
      SCOPED_TRACE(::testing::Message() << shape << ", variant " << ++variant);
      MultinomialProblem<TypeParam> problem(shape, spread, variant);
      expect_agreement(problem, shape);
    }
  }
}

TYPED_TEST(Multinomial, BackendsAgreeOnLargeInputs) {
  int variant = sizeof(TypeParam) / 2;
  for (const Shape shape : kLargeShapes) {
    SCOPED_TRACE(::testing::Message() << shape << ", variant " << ++variant);
    MultinomialProblem<TypeParam> problem(shape, variant % 3 == 0 ? Spread::kFlat : Spread::kPeaked,
                                          variant);
    expect_agreement(problem, shape);
  }
}

TYPED_TEST(Multinomial, ABadValueMarksItsRowAlone) {
  const auto values = bad_values<TypeParam>();
  int variant = 0;
  for (Shape shape : kShapes) {
    shape.rows = 3;
    for (const int64_t category : {int64_t{0}, shape.categories / 2, shape.categories - 1}) {
      SCOPED_TRACE(::testing::Message() << shape << ", variant " << ++variant);
      MultinomialProblem<TypeParam> problem(shape, Spread::kFlat, variant);
      Samples expected = problem.run(reference_backend());
      const int64_t row = variant / 3 % 3;
      problem.weight(row, category) = values[(variant + (variant / 6)) % values.size()];
      std::fill_n(expected.indices.begin() + (row * shape.samples), shape.samples,
                  shape.categories);
      expected.all_good = false;
      ASSERT_TRUE(problem.run(reference_backend()) == expected);
      expect_agreement(problem, shape);
    }
  }
}

TYPED_TEST(Multinomial, NeedsExactlyEnoughPositiveWeights) {
  for (Shape shape : kShapes) {
    SCOPED_TRACE(::testing::Message() << shape);
    shape.rows = 2;
    MultinomialProblem<TypeParam> problem(shape, Spread::kPeaked, 1);
    const int64_t enough = shape.replacement ? 1 : shape.samples;
    for (int64_t row = 0; row < 2; ++row) {
      for (int64_t category = 0; category < shape.categories - enough + row; ++category) {
        problem.weight(row, category) = TypeParam{};
      }
    }
    expect_agreement(problem, shape);
  }
}

}  // namespace
}  // namespace torch_paddle::kernels::testing
