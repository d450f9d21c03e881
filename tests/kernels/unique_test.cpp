#include "kernels/cpu/tensor/unique/unique.h"

#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <random>
#include <vector>

#include "kernels/cpu/tensor/unique/key_tally.h"
#include "tests/kernels/backends.h"

namespace torch_paddle::kernels::cpu {
namespace {

template <class T>
void expect_distinct(const std::vector<T>& data, int64_t width, const Threads& threads) {
  const int64_t rows = std::ssize(data) / width;
  std::map<std::vector<T>, std::vector<int64_t>> members;
  for (int64_t row = 0; row < rows; ++row) {
    members[{data.begin() + (row * width), data.begin() + ((row + 1) * width)}].push_back(row);
  }
  std::vector<T> values;
  std::vector<int64_t> first;
  std::vector<int64_t> counts;
  std::vector<int64_t> inverse(rows);
  const auto allocate = [&](int64_t count) {
    values.resize(count);
    first.resize(count);
    counts.resize(count);
    return DistinctRows<T>{width == 1 ? values.data() : nullptr, first.data(), counts.data()};
  };
  unique<T>({data.data(), rows, width, inverse.data(), allocate}, threads);
  ASSERT_EQ(first.size(), members.size());
  for (int64_t id = 0; const auto& [value, indices] : members) {
    ASSERT_TRUE(width > 1 || values[id] == value[0]);
    ASSERT_EQ(first[id], indices.front());
    ASSERT_EQ(counts[id], std::ssize(indices));
    ASSERT_TRUE(std::ranges::all_of(indices, [&](int64_t row) { return inverse[row] == id; }));
    ++id;
  }
}

template <class T>
class Unique : public ::testing::Test {};
using UniqueTypes = ::testing::Types<double, int32_t, int64_t>;
TYPED_TEST_SUITE(Unique, UniqueTypes);

TYPED_TEST(Unique, MatchesAnOrderedMap) {
  std::mt19937_64 engine(1);
  for (const int64_t rows : {1, 17, 300, 25001}) {
    for (const int64_t width : {1, 3}) {
      // From a constant, through keys that fit a tally, to keys of every magnitude.
      for (const int bits : {0, 3, 9, 16, 64}) {
        std::vector<TypeParam> data(rows * width);
        for (TypeParam& value : data) {
          const auto shift = static_cast<int>(bits == 64 ? engine() % 64 : 63 - bits);
          value = static_cast<TypeParam>(bits == 0 ? 7 : static_cast<int64_t>(engine()) >> shift);
        }
        expect_distinct(data, width, rows % 2 == 0 ? Threads{} : testing::several_threads());
      }
    }
  }
}

TEST(KeyTally, TakesAsManyKeysAsItsSlotsCanNumber) {
  constexpr int64_t kRows = 300000;
  for (const int64_t distinct : {65535, 65536}) {
    std::vector<int64_t> data(kRows);
    for (int64_t i = 0; i < kRows; ++i) {
      data[i] = i / 2 % distinct;
    }
    std::vector<uint16_t> numbers(kRows);
    const bool complete =
        KeyTally().run(TypedRowKeys(data.data(), kRows, 1), 0, kRows, numbers.data());
    EXPECT_EQ(complete, distinct == 65535);
    EXPECT_EQ(std::ranges::equal(numbers, data), complete);
  }
}

TEST(KeyTally, KeepsEachNanApartAsItsTableGrows) {
  constexpr int64_t kRows = 20000;
  std::vector<double> data(kRows);
  for (int64_t i = 0; i < kRows; ++i) {
    data[i] = i % 100 == 0 ? std::nan("") : static_cast<double>(i % 1000);
  }
  std::vector<uint16_t> numbers(kRows);
  KeyTally tally;
  ASSERT_TRUE(tally.run(TypedRowKeys(data.data(), kRows, 1), 0, kRows, numbers.data()));
  EXPECT_EQ(tally.entries().size(), 990 + (kRows / 100));
}

TEST(KeyTally, GivesUpOnKeysThatShareASlot) {
  constexpr uint64_t kInverse = 0xF1DE83E19937733DU;
  static_assert(kInverse * kGoldenRatio == 1);
  const auto tallies = [](uint64_t step) {
    std::vector<int64_t> data(20000);
    for (uint64_t i = 0; i < data.size(); ++i) {
      data[i] = static_cast<int64_t>((i % 1000 * step) ^ (uint64_t{1} << 63));
    }
    std::vector<uint16_t> numbers(data.size());
    return KeyTally().run(TypedRowKeys(data.data(), 20000, 1), 0, 20000, numbers.data());
  };
  EXPECT_TRUE(tallies(1));
  EXPECT_FALSE(tallies(kInverse));
}

}  // namespace
}  // namespace torch_paddle::kernels::cpu
