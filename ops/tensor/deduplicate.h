// Two ways to find the distinct rows of a float32, float64, int32 or int64 matrix.
#pragma once

#include <ATen/core/Tensor.h>

namespace torch_paddle::detail {

// What was not asked for may be undefined. Indices are int64.
struct Deduplicated {
  at::Tensor values;
  at::Tensor first;
  at::Tensor inverse;
  at::Tensor counts;
};

struct Wanted {
  bool values;  // only for rows of one element
  bool first;
  bool inverse;
  bool counts;
};

Deduplicated deduplicate_on_cpu(const at::Tensor& rows, Wanted wanted);

// Through ATen's sort, for any device.
Deduplicated deduplicate_by_aten(const at::Tensor& rows, Wanted wanted);

}  // namespace torch_paddle::detail
