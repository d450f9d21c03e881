// The rules of fold_in that every backend follows.
#pragma once

#include <ATen/core/Tensor.h>

#include "kernels/common/sampling/random/fold_in.h"

namespace torch_paddle::detail {

// Returns the shape of the result.
c10::SymDimVector check_fold_in(const at::Tensor& key, const at::Tensor& data);

// `args` points into the tensors.
struct FoldInRows {
  FoldInRows(const at::Tensor& key, const at::Tensor& data, const at::Tensor& out);

  at::Tensor keys;
  at::Tensor words;
  kernels::FoldInArgs args;
};

}  // namespace torch_paddle::detail
