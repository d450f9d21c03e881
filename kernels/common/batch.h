#pragma once

#include <cstdint>

#include "kernels/common/portable.h"

namespace torch_paddle::kernels {

// Where the rows or matrices of a batch start. The first dimension varies fastest.
struct BatchLayout {
  static constexpr int kMaxDims = 6;
  int dims;  // at least one
  int64_t sizes[kMaxDims];
  int64_t strides[kMaxDims];
};

TORCH_PADDLE_INLINE int64_t batch_offset(const BatchLayout& layout, int64_t index) {
  int64_t offset = 0;
  for (int dim = 0; dim < BatchLayout::kMaxDims; ++dim) {
    if (dim == layout.dims - 1) {
      return offset + (index * layout.strides[dim]);
    }
    offset += index % layout.sizes[dim] * layout.strides[dim];
    index /= layout.sizes[dim];
  }
  return offset;
}

}  // namespace torch_paddle::kernels
