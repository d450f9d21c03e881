#include "kernels/cuda/sampling/bernoulli/bernoulli.h"

#include <ATen/cuda/EmptyTensor.h>
#include <torch/library.h>

#include "ops/cuda/call.h"
#include "ops/cuda/random.h"
#include "ops/sampling/bernoulli.h"

namespace torch_paddle {
namespace {

template <bool checked>
at::Tensor bernoulli_cuda(const at::Tensor& x, std::optional<double> p,
                          const std::optional<at::Tensor>& key,
                          std::optional<at::Generator> generator) {
  detail::check_bernoulli(x, p, key, generator, checked);
  // A number `p` has been checked on the host, which leaves nothing to read back.
  detail::CudaCall call("bernoulli", x.device(), checked && !p);
  at::Tensor out = at::detail::empty_cuda(x.sizes(), x.scalar_type(), x.device(), std::nullopt);
  if (out.numel() == 0) {
    return out;
  }
  const at::Tensor probabilities = p ? x : x.contiguous();
  const auto keys = detail::cuda_keys("bernoulli", call, key, generator);
  kernels::cuda::bernoulli(detail::bernoulli_args(probabilities, p, keys, out), call.context());
  if (call.found_fault()) {
    detail::throw_bad_probability(x, out);
  }
  return out;
}

}  // namespace

TORCH_LIBRARY_IMPL(torch_paddle, CUDA, m) {
  m.impl("bernoulli", TORCH_FN(bernoulli_cuda<true>));
  m.impl("bernoulli_unchecked", TORCH_FN(bernoulli_cuda<false>));
}

}  // namespace torch_paddle
