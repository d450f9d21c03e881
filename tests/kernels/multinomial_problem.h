#pragma once

#include <cstdint>
#include <numeric>
#include <ostream>
#include <vector>

#include "tests/kernels/backends.h"
#include "tests/kernels/inputs.h"

namespace torch_paddle::kernels::testing {

struct Shape {
  int64_t rows;
  int64_t categories;
  int64_t samples;
  bool replacement;

  friend std::ostream& operator<<(std::ostream& out, const Shape& shape) {
    return out << shape.samples << " samples from " << shape.rows << " x " << shape.categories
               << (shape.replacement ? " with" : " without") << " replacement";
  }
};

struct Samples {
  std::vector<int64_t> indices;
  bool all_good;

  bool operator==(const Samples&) const = default;
};

// Weights that end exactly where their allocation does, so that an overrun is caught.
template <class T>
class MultinomialProblem {
 public:
  // An odd `variant` has misaligned, padded rows and a key for each row.
  MultinomialProblem(Shape shape, Spread spread, int variant)
      : shape_(shape),
        offset_(variant % 2),
        stride_(shape.categories + (3 * offset_)),
        weights_(random_values<T>(spread, offset_ + ((shape.rows - 1) * stride_) + shape.categories,
                                  variant)),
        keys_(2 * shape.rows) {
    std::iota(keys_.begin(), keys_.end(), variant);
  }

  T& weight(int64_t row, int64_t category) {
    return weights_[offset_ + (row * stride_) + category];
  }

  // NOLINTNEXTLINE(readability-non-const-parameter): kernels write through the result
  [[nodiscard]] MultinomialArgs args(int64_t* out) const {
    const bool per_row = offset_ != 0;
    return {.type = Format<T>::kType,
            .weights = weights_.data() + offset_,
            .rows = shape_.rows,
            .row_stride = stride_,
            .categories = shape_.categories,
            .samples = shape_.samples,
            .replacement = shape_.replacement,
            .keys = {.seed = keys_.data(),
                     .step = keys_.data() + 1,
                     .row_stride = per_row ? 2 : 0,
                     .per_row = per_row},
            .out = out};
  }

  [[nodiscard]] Samples run(const Backend& backend) const {
    std::vector<int64_t> indices(shape_.rows * shape_.samples, -1);
    const bool all_good = backend.multinomial(args(indices.data()));
    return {.indices = std::move(indices), .all_good = all_good};
  }

 private:
  Shape shape_;
  int64_t offset_;
  int64_t stride_;
  std::vector<T> weights_;
  std::vector<int64_t> keys_;
};

}  // namespace torch_paddle::kernels::testing
