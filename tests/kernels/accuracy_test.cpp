// No sampling test can see an error of 1e-6, so these measure the map from random bits to category.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "kernels/common/sampling/multinomial/multinomial.h"
#include "kernels/common/sampling/multinomial/race.h"
#include "kernels/cpu/sampling/multinomial/row_blocks.h"
#include "tests/kernels/inputs.h"

namespace torch_paddle::kernels::testing {
namespace {

using cpu::TORCH_PADDLE_ISA::RowBlocks;
using cpu::TORCH_PADDLE_ISA::ShareTable;
// Its range holds any sum of doubles.
using Exact = long double;
using Distribution = std::vector<Exact>;

constexpr Exact kPromisedDistance = 1e-6L;

// The probability of each result of `map`, which must not decrease, over uniform random `Bits`.
template <class Bits, class Map>
Distribution distribution_of(int64_t results, const Map& map) {
  constexpr int kWidth = std::numeric_limits<Bits>::digits;
  Distribution distribution;
  __uint128_t start = 0;
  for (int64_t result = 0; result < results; ++result) {
    __uint128_t low = start;
    __uint128_t high = __uint128_t{1} << kWidth;
    while (low < high) {
      const __uint128_t middle = (low + high) / 2;
      if (static_cast<int64_t>(map(static_cast<Bits>(middle))) <= result) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    distribution.push_back(std::ldexp(static_cast<Exact>(low - start), -kWidth));
    start = low;
  }
  EXPECT_TRUE(start == __uint128_t{1} << kWidth) << "some bits map past the last result";
  return distribution;
}

Distribution block_distribution(const RowBlocks& blocks) {
  return distribution_of<uint64_t>(blocks.count(),
                                   [&](uint64_t bits) { return blocks.find(bits); });
}

template <class T>
Distribution sampled_distribution(const std::vector<T>& weights) {
  const int64_t categories = std::ssize(weights);
  RowBlocks blocks(categories);
  EXPECT_TRUE(blocks.assign(weights.data(), {}));
  Distribution distribution;
  int64_t block = 0;
  for (const Exact of_block : block_distribution(blocks)) {
    Distribution within(block_length(categories, block));
    if (of_block > 0) {
      ShareTable table;
      table.assign(weights.data(), categories, block, blocks.mass(block));
      within = distribution_of<uint32_t>(std::ssize(within),
                                         [&](uint32_t bits) { return table.find(bits); });
    }
    for (const Exact probability : within) {
      distribution.push_back(of_block * probability);
    }
    ++block;
  }
  return distribution;
}

Distribution normalised(Distribution weights) {
  const Exact total = std::accumulate(weights.begin(), weights.end(), Exact{0});
  for (Exact& weight : weights) {
    weight /= total;
  }
  return weights;
}

template <class T>
Distribution exact_distribution(const std::vector<T>& weights) {
  Distribution exact(weights.size());
  std::ranges::transform(weights, exact.begin(), [](T weight) { return widen(weight); });
  return normalised(exact);
}

Exact total_variation(const Distribution& a, const Distribution& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), Exact{0}, std::plus<>(),
                            [](Exact x, Exact y) { return std::abs(x - y) / 2; });
}

template <class T>
void expect_accurate(const std::vector<T>& weights) {
  const Distribution exact = exact_distribution(weights);
  const Distribution sampled = sampled_distribution(weights);
  EXPECT_LT(total_variation(sampled, exact), kPromisedDistance);
  for (size_t i = 0; i < exact.size(); ++i) {
    ASSERT_TRUE(exact[i] > 0 || sampled[i] == 0) << "zero weight " << i << " can be drawn";
  }
}

template <class T>
class Accuracy : public ::testing::Test {};
TYPED_TEST_SUITE(Accuracy, FloatTypes);

TYPED_TEST(Accuracy, HoldsForEverySpread) {
  for (const Spread spread : kSpreads) {
    for (const int64_t categories : {9, 256, 20001}) {
      SCOPED_TRACE(::testing::Message() << static_cast<int>(spread) << ", " << categories);
      expect_accurate(random_values<TypeParam>(spread, categories, 3));
    }
  }
}

TEST(Accuracy, HoldsForALongTailBehindOneWeight) {
  // Around the weights that a float sum, and then a share, rounds away.
  for (const float tail : {5.9e-8F, 5e-8F, 7e-10F, 2.3e-10F, 2.4e-10F, 1e-13F}) {
    SCOPED_TRACE(tail);
    std::vector<float> weights(128256, tail);
    weights[0] = 1;
    expect_accurate(weights);
  }
}

TEST(Accuracy, TheMeasureSeesASamplerThatIsSlightlyOff) {
  std::vector<float> weights(1000, 1);
  const Distribution exact = exact_distribution(weights);
  weights[17] = 1.002F;
  EXPECT_GT(total_variation(sampled_distribution(weights), exact), kPromisedDistance);
}

// A draw is tried up to kMaxRepeats times, so the error of the shares can add up that often.
TEST(Accuracy, HoldsForTheDrawAfterADominantOne) {
  for (int step = 0; step < 148; ++step) {
    const Exact rest = 0.9L * std::pow(0.83L, step);
    std::vector<float> weights(kBlockSize);
    for (int i = 1; i < kBlockSize; ++i) {
      weights[i] = static_cast<float>(rest / kBlockSize * (i % 2 == 0 ? 0.7L : 1.3L));
    }
    const Distribution exact = exact_distribution(weights);
    const Distribution after_retiring = sampled_distribution(weights);
    weights[0] = static_cast<float>(1 - rest);
    const Distribution before = sampled_distribution(weights);
    const Exact all_repeat = std::pow(before[0], kMaxRepeats);
    Exact tries = 0;
    for (int repeats = 0; repeats < kMaxRepeats; ++repeats) {
      tries += std::pow(before[0], repeats);
    }
    Distribution second(kBlockSize);
    for (int i = 1; i < kBlockSize; ++i) {
      second[i] = (tries * before[i]) + (all_repeat * after_retiring[i]);
    }
    EXPECT_LT(total_variation(second, exact), kPromisedDistance) << static_cast<double>(rest);
  }
}

// The longest row is too long to build, but with equal small blocks its shares can be computed.
TEST(Accuracy, BlockSharesHoldAtTheLongestRow) {
  const int64_t blocks = count_blocks(kMaxCategories);
  for (int step = 0; step < 221; ++step) {
    const double small = std::pow(0.77, step);
    const auto total_at = [&](int top) {
      return (static_cast<__uint128_t>(block_share(to_mass(small), top)) * (blocks - 1)) +
             block_share(to_mass(1), top);
    };
    const int safe = safe_top(to_mass(1), blocks);
    const int top = tight_top(safe, static_cast<uint64_t>(total_at(safe)), blocks);
    ASSERT_TRUE(total_at(top) >> 63 == 0 && total_at(top) >> 61 != 0) << small;
    const Exact sampled = block_share(to_mass(1), top) / static_cast<Exact>(total_at(top));
    EXPECT_LT(std::abs(sampled - (1 / (1 + (Exact{small} * (blocks - 1))))), 1e-9L) << small;
  }
}

TEST(Accuracy, RaceNoiseKeepsItsPrecisionAtBothEnds) {
  std::mt19937_64 engine(5);  // NOLINT(bugprone-random-generator-seed)
  for (int trial = 0; trial < 200000; ++trial) {
    const uint64_t near_zero = trial < 2 ? 0 : engine() >> (trial / 2 % 64);
    const Exact distance = std::ldexp(near_zero + 0.5L, -64);
    const bool flip = trial % 2 == 1;
    const Exact exact = flip ? -std::log1p(-distance) : -std::log(distance);
    const double actual = standard_exponential(reduce_uniform(flip ? ~near_zero : near_zero));
    // Near one, `distance` has lost the digits that a logarithm needs; the flipped trials go there.
    if (distance < 0.75L) {
      ASSERT_LT(std::abs((actual / exact) - 1), 1e-13L) << near_zero;
    }
  }
}

TEST(Accuracy, ArrivalsOrderAsTheirQuotientsDo) {
  const auto weights = random_values<double>(Spread::kAnything, 2000, 7);
  auto more = random_values<double>(Spread::kSubnormal, 200, 8);
  more.insert(more.end(), weights.begin(), weights.end());
  more.insert(more.end(),
              {std::numeric_limits<double>::denorm_min(), std::numeric_limits<double>::max()});
  std::vector<std::pair<Exact, int64_t>> arrivals;
  for (const double weight : more) {
    for (const uint64_t bits : {uint64_t{0}, uint64_t{1} << 63, UINT64_MAX}) {
      const double noise = standard_exponential(reduce_uniform(bits));
      arrivals.emplace_back(Exact{noise} / weight, arrival(weight, noise));
    }
  }
  std::ranges::sort(arrivals);
  EXPECT_TRUE(std::ranges::is_sorted(arrivals, {}, [](const auto& pair) { return pair.second; }));
  EXPECT_GT(arrivals.front().second, kBadArrival);
  EXPECT_LT(arrivals.back().second, kNeverArrives);
}

}  // namespace
}  // namespace torch_paddle::kernels::testing
