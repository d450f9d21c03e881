#include "kernels/cuda/sampling/random/fold_in.h"

#include <ATen/cuda/EmptyTensor.h>
#include <torch/library.h>

#include "ops/cuda/call.h"
#include "ops/sampling/fold_in.h"

namespace torch_paddle {
namespace {

at::Tensor fold_in_cuda(const at::Tensor& key, const at::Tensor& data) {
  const auto shape = detail::check_fold_in(key, data);
  detail::CudaCall call("fold_in", (key.is_cpu() ? data : key).device(), /*checked=*/false);
  at::Tensor out = at::detail::empty_cuda(c10::asIntArrayRefUnchecked(shape), at::kLong,
                                          call.device(), std::nullopt);
  if (out.numel() > 0) {
    const detail::FoldInRows rows(call.on_device("a key", key), call.on_device("data", data), out);
    kernels::cuda::fold_in(rows.args, call.context());
  }
  return out;
}

}  // namespace

TORCH_LIBRARY_IMPL(torch_paddle, CUDA, m) {
  m.impl("fold_in.Tensor", TORCH_FN(fold_in_cuda));
}

}  // namespace torch_paddle
