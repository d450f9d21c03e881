#include "kernels/cuda/sampling/multinomial/multinomial.h"

#include <ATen/cuda/EmptyTensor.h>
#include <torch/library.h>

#include <limits>

#include "ops/cuda/call.h"
#include "ops/cuda/random.h"
#include "ops/sampling/multinomial.h"

namespace torch_paddle {
namespace {

template <bool checked>
at::Tensor multinomial_cuda(const at::Tensor& x, int64_t num_samples, bool replacement,
                            const std::optional<at::Tensor>& key,
                            std::optional<at::Generator> generator) {
  const auto shape = detail::check_multinomial(x, num_samples, replacement, key, generator);
  // ATen's sort has this limit, but would report it only after 16 GiB of work.
  TORCH_CHECK_VALUE(
      x.size(-1) <= std::numeric_limits<int32_t>::max() ||
          kernels::choose_method(x.size(-1), num_samples, replacement) != kernels::Method::kRace,
      "multinomial: on CUDA, at most 1/128 of 2^31 or more categories can be drawn without "
      "replacement, but ",
      num_samples, " of ", x.size(-1), " were asked for");
  detail::CudaCall call("multinomial", x.device(), checked);
  at::Tensor out = at::detail::empty_cuda(c10::asIntArrayRefUnchecked(shape), at::kLong, x.device(),
                                          std::nullopt);
  if (out.numel() == 0) {
    return out;
  }
  const at::Tensor weights = detail::with_contiguous_rows(x);
  const auto keys = detail::cuda_keys("multinomial", call, key, generator);
  kernels::cuda::multinomial(detail::multinomial_args(weights, replacement, keys, out),
                             call.context());
  if (call.found_fault()) {
    detail::throw_bad_row(x, out);
  }
  return out;
}

}  // namespace

TORCH_LIBRARY_IMPL(torch_paddle, CUDA, m) {
  m.impl("multinomial", TORCH_FN(multinomial_cuda<true>));
  m.impl("multinomial_unchecked", TORCH_FN(multinomial_cuda<false>));
}

}  // namespace torch_paddle
