#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "tests/kernels/backends.h"
#include "tests/kernels/inputs.h"

namespace torch_paddle::kernels::testing {
namespace {

struct Extents {
  int64_t count;
  int rows;
  int columns;
};

// Ragged against every vector width, on both sides of each change of precision or of CTA size.
constexpr Extents kExtents[] = {{1, 1, 1},   {133, 2, 2},  {300, 3, 3}, {131, 4, 4}, {17, 9, 1},
                                {70, 11, 6}, {40, 17, 16}, {9, 32, 32}, {5, 256, 4}, {5, 257, 3}};

enum class Layout : uint8_t { kRowMajor, kColumnMajor, kPaddedRows, kScattered };

// Matrices that end exactly where their allocation does, so that an overrun is caught.
template <class T>
struct Batch {
  Batch(Extents extents, Layout layout) {
    const auto [count, rows, columns] = extents;
    const int64_t strides[][2] = {
        {columns, 1}, {1, rows}, {columns + 3, 1}, {2, int64_t{2} * rows}};
    const auto [row_stride, column_stride] = strides[static_cast<int>(layout)];
    const int64_t span = ((rows - 1) * row_stride) + ((columns - 1) * column_stride) + 1;
    values.resize(count * span);
    args = {.type = Format<T>::kType,
            .count = count,
            .batch = {.dims = 1, .sizes = {count}, .strides = {span}},
            .rows = rows,
            .columns = columns,
            .row_stride = row_stride,
            .column_stride = column_stride,
            .relative = {.constant = 1e-4}};
  }

  T& at(int64_t matrix, int row, int column) {
    return values[batch_offset(args.batch, matrix) + (row * args.row_stride) +
                  (column * args.column_stride)];
  }

  std::vector<int64_t> ranks(const Backend& backend) {
    std::vector<int64_t> out(args.count, -5);
    args.matrices = values.data();
    args.out = out.data();
    const bool all_finite = backend.matrix_rank(args);
    EXPECT_EQ(all_finite, std::ranges::count(out, kNoRank) == 0) << backend.name;
    return out;
  }

  void expect_ranks(const std::vector<int64_t>& expected) {
    for (const auto& backends : {cpu_backends(), cuda_backends()}) {
      for (const Backend& backend : backends) {
        ASSERT_EQ(ranks(backend), expected)
            << backend.name << ", " << args.rows << " x " << args.columns;
      }
    }
  }

  std::vector<T> values;
  MatrixRankArgs args{};
};

template <class T>
class MatrixRank : public ::testing::Test {};
TYPED_TEST_SUITE(MatrixRank, FloatTypes);

// The first `rank` columns are ones on and below the diagonal. The others repeat them, negated.
TYPED_TEST(MatrixRank, CountsIndependentColumnsInEveryLayout) {
  using T = TypeParam;
  for (const Extents extents : kExtents) {
    for (const Layout layout :
         {Layout::kRowMajor, Layout::kColumnMajor, Layout::kPaddedRows, Layout::kScattered}) {
      Batch<T> batch(extents, layout);
      std::vector<int64_t> expected;
      for (int64_t matrix = 0; matrix < extents.count; ++matrix) {
        const auto rank = static_cast<int>(((matrix * 7) + 1) % (extents.columns + 1));
        expected.push_back(rank);
        for (int column = 0; rank > 0 && column < extents.columns; ++column) {
          for (int row = column % rank; row < extents.rows; ++row) {
            batch.at(matrix, row, column) = column < rank ? one<T>() : negated(one<T>());
          }
        }
      }
      batch.expect_ranks(expected);
    }
  }
}

// Thresholds go down to the size of the rounding errors, where only equal arithmetic agrees.
TYPED_TEST(MatrixRank, EveryBackendGivesTheSameRanks) {
  std::mt19937_64 engine(1);
  for (const Extents extents : kExtents) {
    for (const Spread spread : kSpreads) {
      Batch<TypeParam> batch(extents, Layout::kRowMajor);
      batch.values = random_values<TypeParam>(spread, std::ssize(batch.values), 3);
      std::vector<double> relative(extents.count);
      for (int64_t matrix = 0; matrix < extents.count; ++matrix) {
        relative[matrix] = std::ldexp(0.9, -static_cast<int>(engine() % 60));
        for (int row = 0; row < extents.rows; ++row) {
          batch.at(matrix, row, extents.columns - 1) = batch.at(matrix, row, 0);
        }
      }
      batch.args.relative.values = relative.data();
      batch.args.hermitian = extents.rows == extents.columns && spread == Spread::kPeaked;
      batch.expect_ranks(batch.ranks(reference_backend()));
    }
  }
}

TYPED_TEST(MatrixRank, MarksOnlyTheMatricesThatAreNotFinite) {
  using T = TypeParam;
  for (const T bad : {quiet_nan<T>(), negated(from_bits<T>(Format<T>::kInfinity))}) {
    Batch<T> batch({50, 5, 5}, Layout::kRowMajor);
    std::vector<int64_t> expected;
    for (int matrix = 0; matrix < 50; ++matrix) {
      batch.at(matrix, matrix / 2 % 5, matrix / 10) = matrix % 2 == 0 ? bad : one<T>();
      expected.push_back(matrix % 2 == 0 ? kNoRank : 1);
    }
    batch.expect_ranks(expected);
  }
}

TEST(MatrixRankBatch, FollowsSeveralDimensionsAndAToleranceForEachMatrix) {
  Batch<float> batch({6, 1, 1}, Layout::kRowMajor);
  batch.values = {1, 2, 3, 4, 5, 6};
  batch.args.count = 12;
  batch.args.batch = {.dims = 3, .sizes = {2, 2, 3}, .strides = {0, 3, 1}};
  // Just under, and equal to, each value in the order visited.
  const double absolute[] = {0.9, 1, 3.9, 4, 1.9, 2, 4.9, 5, 2.9, 3, 5.9, 6};
  batch.args.absolute.values = absolute;
  batch.expect_ranks({1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0});
}

}  // namespace
}  // namespace torch_paddle::kernels::testing
