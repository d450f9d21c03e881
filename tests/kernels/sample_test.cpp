// Every backend gives the results of a row that takes no short cut.
#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <numeric>

#include "tests/kernels/sample_problem.h"

namespace torch_paddle::kernels::testing {
namespace {

constexpr double kEndless = kInfinity<double>;

struct Size {
  int rows;
  int categories;
};

// On both sides of a group, a span, the short rows' limit, a search's buffer and a CTA's own
// maxima.
constexpr Size kSizes[] = {{9, 1},    {35, 18},  {17, 32},  {17, 33},  {16, 128}, {16, 129},
                           {7, 1024}, {7, 1025}, {5, 4673}, {3, 8192}, {3, 8193}};

std::vector<Backend> backends(bool with_cuda) {
  std::vector<Backend> all = cpu_backends();
  if (with_cuda) {
    std::ranges::copy(cuda_backends(), std::back_inserter(all));
  }
  return all;
}

template <class T, class Args>
void expect_agreement(const SampleProblem<T>& problem, const Args& args, bool with_cuda = true) {
  SCOPED_TRACE(::testing::Message() << "job " << RowJob(args).index());
  const Results expected = problem.expected(args);
  for (const Backend& backend : backends(with_cuda)) {
    const Results results = problem.run(args, backend.run_row_job);
    ASSERT_EQ(results.tokens, expected.tokens) << backend.name;
    ASSERT_EQ(results.bytes, expected.bytes) << backend.name;
    ASSERT_EQ(results.all_good, expected.all_good) << backend.name;
  }
}

// The gradient, one token at a time.
template <class T, class Real = Wide<T>>
std::vector<Real> plain_gradient(const SampleProblem<T>& problem, const LogProbBackwardArgs& args) {
  std::vector<Real> all;
  for (int index = 0; index < args.rows.count; ++index) {
    const int categories = args.rows.categories;
    std::vector<double> lanes(kGradientLanes);
    std::map<int, double> given;
    for (int place = 0; place < args.tokens.count; ++place) {
      if (const int token = args.tokens.at(index, place, categories); token >= 0) {
        const double own = setting_at(args.logprob_grads, (index * args.tokens.count) + place);
        lanes[place % kGradientLanes] += own;
        given[token] += own;
      }
    }
    const GradientInputs inputs{args.normalizers[index], setting_at(args.temperature, index),
                                add_by_halves(lanes), setting_at(args.entropy_grads, index)};
    const bool is_live = inputs.is_live(args.tokens.largest(index, categories), categories);
    const auto gradient = inputs.coefficients<Real>();
    const std::vector<Real> logits = problem.wide_row(index);
    for (int token = 0; token < categories; ++token) {
      const bool is_given = given.contains(token) && row_mask(args.rows, index).allows(token);
      const Real if_live = is_given ? inputs.of_given(gradient.scale, logits[token], given[token])
                                    : gradient(logits[token]);
      all.push_back(is_live ? if_live : idle_gradient<Real>(inputs.normalizer.weight));
    }
  }
  return all;
}

template <class T>
void expect_equal_gradients(SampleProblem<T>& problem, const LogProbArgs& forward, bool with_cuda) {
  const Results scored = problem.expected(forward);
  LogProbBackwardArgs args{problem.rows(),
                           forward.temperature,
                           forward.tokens,
                           problem.choose({1, -0.3, 0, -0.0, 500}, forward.tokens.count),
                           problem.choose({0, 1, -2}),
                           reinterpret_cast<const Normalizer*>(scored.tokens.data())};
  const auto expected = plain_gradient(problem, args);
  for (const Backend& backend : backends(with_cuda)) {
    std::vector<T> gradient(expected.size(), one<T>());
    args.gradient = gradient.data();
    backend.log_prob_backward(args);
    const auto is_same = [](T actual, Wide<T> wanted) {
      return std::isnan(wanted) ? std::isnan(widen(actual))
                                : to_bits(actual) == to_bits(narrow<T>(wanted));
    };
    ASSERT_TRUE(std::ranges::equal(gradient, expected, is_same)) << backend.name;
  }
}

// The shim is slow, so the seed chooses which jobs it runs.
template <class T>
void expect_agreement_in_all_modes(SampleProblem<T>& problem, int seed, bool with_cuda = true) {
  expect_agreement(problem,
                   TopPArgs{.ps = problem.choose({0, 1e-40, 0.3, 1, 20, 1e30, kEndless}),
                            .threshold = problem.choose({0, 0, 0.01, 0.5, -1}),
                            .truncated = seed % 2 == 0},
                   with_cuda);
  problem.vary_signs();
  if (seed % 5 < 2) {
    problem.add_mask(seed % 5 == 0 ? MaskKind::kBits : MaskKind::kBytes, seed % 7 < 2 ? 200 : 2);
  }
  const Setting temperature =
      problem.choose({0, 5e-324, 1e-41, 0.02, 0.1, 0.7, 1, 3, 1e37, 1e307, kEndless});
  SampleArgs args{.filters = {.temperature = temperature},
                  .logprobs = static_cast<Logprobs>(seed % 3)};
  expect_agreement(problem, args, with_cuda && seed % 4 == 0);
  args.filters.top_k = problem.choose({0, 0, 0, -1, 1, 2, 9, 50, 600, 3000});
  args.filters.top_p = problem.choose({1, 0, 0.05, 0.5, 0.9, 0.999999});
  args.filters.min_p = problem.choose({0, 0, 0, 1e-6, 0.05, 1});
  expect_agreement(problem, args, with_cuda);
  expect_agreement(problem, KeptMaskArgs{.filters = args.filters}, with_cuda && seed % 3 == 0);
  expect_agreement(problem, TopLogprobsArgs{.temperature = temperature, .n = 1 + (seed * 7 % 45)},
                   with_cuda && seed % 3 == 1);
  const double last = problem.rows().categories - 1;
  const int count = std::array{1, 2, 1, 70, 1, 0, 5}[seed % 7];
  // One token past the end makes a row bad, so many tokens would leave no good row.
  const double past = count > 2 ? -1 : last + 1;
  const LogProbArgs scoring{
      .temperature = temperature,
      .tokens = {problem.choose({0, 0, last, last, std::floor(last / 2), -100, past}, count),
                 count},
      .entropies = seed % 4 < 3 ? &problem : nullptr};
  expect_agreement(problem, scoring, with_cuda && seed % 3 == 2);
  expect_equal_gradients(problem, scoring, with_cuda);
}

template <class T>
class SampleTest : public ::testing::Test {};
TYPED_TEST_SUITE(SampleTest, FloatTypes);

TYPED_TEST(SampleTest, BackendsAgree) {
  int seed = sizeof(TypeParam);
  for (const auto [rows, categories] : kSizes) {
    ++seed;
    for (const Spread spread : kSpreads) {
      SCOPED_TRACE(::testing::Message() << categories << " categories, seed " << ++seed);
      SampleProblem<TypeParam> problem(rows, categories, spread, seed);
      expect_agreement_in_all_modes(problem, seed, /*with_cuda=*/seed % 2 == categories % 2);
    }
  }
}

TYPED_TEST(SampleTest, BackendsAgreeOnLongRowsThatAreSortedOrConstant) {
  for (int seed = 0; seed < 6; ++seed) {
    SampleProblem<TypeParam> problem(1, 70001, Spread::kFlat, seed);
    const auto row = problem.row(0);
    if (seed % 3 == 0) {
      std::ranges::fill(row, one<TypeParam>());
    } else if (seed % 3 == 1) {
      std::ranges::sort(row, {}, to_bits<TypeParam>);
    }
    expect_agreement_in_all_modes(problem, seed + 2, /*with_cuda=*/seed == sizeof(TypeParam) % 6);
  }
}

TYPED_TEST(SampleTest, ABadValueAnywhereMarksItsRowAlone) {
  for (const int categories : {20, 290, 8300}) {
    const int rows = categories == 20 ? 20 : 8;
    SampleProblem<TypeParam> problem(rows, categories, Spread::kFlat, 0);
    const auto infinity = from_bits<TypeParam>(Format<TypeParam>::kInfinity);
    const TypeParam bad[] = {infinity, quiet_nan<TypeParam>(), negated(quiet_nan<TypeParam>())};
    for (int row = 0; row < 6; ++row) {
      problem.row(row)[row * (categories - 1) / 5] = bad[row % 3];
    }
    std::ranges::fill(problem.row(6), negated(infinity));
    const SampleArgs args{};
    const Results expected = problem.expected(args);
    EXPECT_EQ(std::ranges::count(expected.tokens, categories), 7);
    expect_agreement(problem, args);
  }
}

// The pass that sums a span may be the only one that sees its NaN.
TYPED_TEST(SampleTest, NanIsFoundInEverySpanOfALogsumexp) {
  constexpr int kSpans = 6;
  const auto blocked = negated(from_bits<TypeParam>(Format<TypeParam>::kInfinity));
  SampleProblem<TypeParam> problem(4 * kSpans, kSpans * kSpanTokens, Spread::kFlat, 0);
  for (int row = 0; row < 4 * kSpans; ++row) {
    const auto span = problem.row(row).subspan(row / 4 * kSpanTokens, kSpanTokens);
    if (row % 2 == 0) {
      std::ranges::fill(span, blocked);
    }
    span[row % 4 < 2 ? 0 : kSpanTokens - 1] = quiet_nan<TypeParam>();
  }
  const SampleArgs args{.logprobs = Logprobs::kRaw};
  EXPECT_EQ(std::ranges::count(problem.expected(args).tokens, kSpans * kSpanTokens), 4 * kSpans);
  expect_agreement(problem, args, /*with_cuda=*/false);
}

TYPED_TEST(SampleTest, BackendsAgreeOnShortRowsThatAreAllGreedy) {
  for (int seed = 0; seed < 6; ++seed) {
    SampleProblem<TypeParam> problem(40, 1 + (seed * 25), Spread::kFlat, seed);
    problem.vary_signs();
    SampleArgs args{.filters = {.temperature = {.constant = 0}},
                    .logprobs = static_cast<Logprobs>(seed % 3)};
    args.filters.top_p = seed < 3 ? args.filters.top_p : problem.choose({1, 0.5, 2});
    expect_agreement(problem, args, /*with_cuda=*/false);
  }
}

TYPED_TEST(SampleTest, ANegativeProbabilityAnywhereMarksItsRowAlone) {
  for (const int categories : {20, 290, 8300}) {
    SampleProblem<TypeParam> problem(8, categories, Spread::kFlat, 0);
    for (int row = 0; row < 6; ++row) {
      problem.row(row)[row * (categories - 1) / 5] = negated(from_bits<TypeParam>(1));
    }
    problem.row(6)[1] = negated(TypeParam{});
    const TopPArgs args{.ps = {.constant = 1}};
    EXPECT_EQ(std::ranges::count(problem.expected(args).tokens, categories), 6);
    expect_agreement(problem, args);
  }
}

// Float arithmetic alone would pick the other token in half of these rows.
TEST(SampleTest, BackendsAgreeOnNearTiesInShortRows) {
  constexpr int kRows = 500;
  SampleProblem<double> problem(kRows, 2, Spread::kFlat, 0);
  const SampleArgs args{};
  // Each row's first logit is moved to where its winner changes.
  for (int row = 0; row < kRows; ++row) {
    problem.row(row)[0] = 0;
  }
  for (int step = 0; step < 36; ++step) {
    const Results picks = problem.expected(args);
    for (int row = 0; row < kRows; ++row) {
      problem.row(row)[0] += std::ldexp(picks.tokens[row] == 0 ? -8 : 8, -step);
    }
  }
  expect_agreement(problem, args, /*with_cuda=*/false);
}

// The guess from a sample of the row is too high where the sampled tokens are the heavy ones.
TEST(SampleTest, BackendsAgreeWhereASampleMisleads) {
  constexpr int kCategories = 40000;
  for (const double top_p : {0.3, 0.9}) {
    for (const float bonus : {-3.0F, 3.0F}) {
      SampleProblem<float> problem(1, kCategories, Spread::kFlat, 0);
      for (int token = 0; token < kCategories; token += 21) {
        problem.row(0)[token] += bonus;
      }
      expect_agreement(problem, KeptMaskArgs{.filters = {.top_p = {.constant = top_p}}}, bonus > 0);
    }
  }
}

TEST(SampleTest, BackendsAgreeOnMoreTopTokensThanACtaHasThreads) {
  const SampleProblem<BFloat16> problem(2, 700, Spread::kFlat, 0);
  for (const int n : {600, 701}) {
    expect_agreement(problem, TopLogprobsArgs{.temperature = {.constant = 1}, .n = n});
  }
}

TEST(SampleTest, BackendsAgreeWhereSharesAreRescaled) {
  const SampleProblem<float> problem(1, kShareTokens + 1, Spread::kPeaked, 0);
  const SampleArgs args{.filters = {.temperature = {.constant = 0.05}, .top_p = {.constant = 0.4}},
                        .logprobs = Logprobs::kRaw};
  expect_agreement(problem, args, /*with_cuda=*/false);
}

// The backends are compared with a row that is compiled for the same processor. This ties the
// processors together. A better method may change these bits, unlike those of a sample.
TEST(SampleTest, LogProbabilitiesHaveTheSameBitsOnEveryProcessor) {
  const auto digest = []<class T>(T) {
    SampleProblem<T> problem(3, 40001, Spread::kFlat, 0);
    uint32_t state = 1;
    for (int row = 0; row < 3; ++row) {
      std::ranges::generate(problem.row(row),
                            [&] { return static_cast<T>((state *= 747796405U) >> 8) / (1 << 19); });
    }
    const LogProbArgs args{.temperature = {.constant = 0.7}, .entropies = &problem};
    expect_agreement(problem, args);
    // These words are the normalizers, which have more digits than the results.
    const auto words = problem.expected(args).tokens;
    return std::accumulate(words.begin(), words.end(), uint64_t{0},
                           [](uint64_t sum, uint64_t word) { return (sum * 31) + word; });
  };
  EXPECT_EQ(digest(float{}), 14251076919550224415U);
  EXPECT_EQ(digest(double{}), 2840196889513016922U);
}

TEST(SampleAccuracyTest, WeightsAreWithinTheirStatedError) {
  double worst = 0;
  for (int step = 0; step <= 64 << 14; ++step) {
    const float z = static_cast<float>(-step) / (1 << 14);
    worst = greater(worst, std::abs((two_to_the(z) / std::exp2(double{z})) - 1));
  }
  EXPECT_LT(worst, 2e-7);
  for (int step = 0; step <= 64 << 10; ++step) {
    const double z = -step / 1024.01;
    ASSERT_NEAR(two_to_the(z) / std::exp2(z), 1, 2e-14);
  }
}

TEST(SampleAccuracyTest, TheLogsumexpsWeightsAreWithinTheirStatedError) {
  constexpr auto kRate = static_cast<float>(kLog2E);
  const auto weight = [&](float gap) { return weight_of<float>(gap, kRate); };
  double worst = 0;
  for (int step = 0; step <= 87 << 13; ++step) {
    const float gap = static_cast<float>(-step) / (1 << 13);
    worst = greater(worst,
                    std::abs((weight(gap) / std::exp2(double{gap} * kRate) / kTopWeight<float>)-1));
  }
  EXPECT_LT(worst, 2e-7);
  EXPECT_EQ(weight(0), kTopWeight<float>);
  EXPECT_EQ(weight(span_scale(logit_scale(1.0F, 1)).least), 0);
}

TEST(SampleAccuracyTest, TheLogarithmIsAccurateAtEveryScale) {
  for (const double x : random_values<double>(Spread::kAnything, 100000, 0)) {
    if (x >= kSmallestNormal<double>) {
      ASSERT_NEAR(natural_log(x), std::log(x), 1e-13 * greater(std::abs(std::log(x)), 1.0));
    }
  }
  EXPECT_EQ(natural_log(1), 0);
}

// Rounding the noise moves a draw only where two tokens come closer than the rounding. A token of
// probability q wins with a noise of about q, so that happens with a chance of at most the number
// of tokens times the leaders' step, plus a few times the followers' step.
TEST(SampleAccuracyTest, TheNoiseIsFineEnoughForTheLongestRow) {
  const auto exponential = [](uint64_t bits) { return standard_exponential(reduce_uniform(bits)); };
  const double leader_step = token_noise(exponential(leader_bits(~0U, ~1U)), 0, true) -
                             token_noise(exponential(leader_bits(~0U, ~0U)), 0, true);
  const double follower_step = exponential(follower_bits(~1U)) - exponential(follower_bits(~0U));
  EXPECT_GT(leader_step, 0);
  EXPECT_GT(follower_step, 0);
  EXPECT_LT((kMaxTokens * leader_step) + (kGroupTokens * follower_step), 1e-8);
}

}  // namespace
}  // namespace torch_paddle::kernels::testing
