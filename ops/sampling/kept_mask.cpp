#include "torch_paddle/kept_mask.h"

#include <torch/library.h>

#include "kernels/common/sampling/logits/gumbel_max.h"
#include "ops/sampling/token_forms.h"

namespace torch_paddle {
namespace detail {
namespace {

at::Tensor kept_mask_kernel(TokenKernel kernel, const TokenCall& call) {
  check_token_call(call);
  const c10::SymInt words =
      (call.x.sym_size(-1) + (kernels::kGroupTokens - 1)) / kernels::kGroupTokens;
  return kernel.run(
      call, RowResult{at::kInt, words}, [&](TokenDevice& device, KernelInputs& inputs) {
        const kernels::KeptMaskArgs args{inputs.rows(), inputs.filters(), inputs.out<uint32_t>(0)};
        if (!device.run(args) && kernel.checked) {
          throw_bad_logits(call, inputs.result(0).eq(0).all(-1));
        }
      })[0];
}

}  // namespace

void implement_kept_mask(torch::Library& library, WithTokenDevice with_device) {
  implement_forms(
      library, "kept_mask", with_device, []<class Real, class Integer>(TokenKernel kernel) {
        return [kernel](const at::Tensor& logits, Real temperature, Integer top_k, Real top_p,
                        Real min_p, const std::optional<at::Tensor>& mask) {
          const auto settings = filter_settings(temperature, top_k, top_p, min_p);
          return kept_mask_kernel(kernel, {"kept_mask", "logits", logits, settings, given(mask)});
        };
      });
}

}  // namespace detail

at::Tensor kept_mask(const at::Tensor& logits, const KeptMaskOptions& options) {
  const auto call = [&]<class Real, class Integer>(const auto&... settings) {
    static const detail::CheckedOperator<Real, at::Tensor(const at::Tensor&, Real, Integer, Real,
                                                          Real, const std::optional<at::Tensor>&)>
        op("torch_paddle::kept_mask");
    return op[options.check].call(logits, settings..., options.mask);
  };
  return detail::call_with_settings(call, options.temperature, options.top_k, options.top_p,
                                    options.min_p);
}

TORCH_LIBRARY_FRAGMENT(torch_paddle, m) {
  for (const auto& [overload, filters] : detail::kFilterSchemas) {
    detail::define_checked(m, "kept_mask",
                           c10::str("(Tensor logits, ", filters, ", Tensor? mask=None) -> Tensor"),
                           overload);
  }
}

TORCH_LIBRARY_IMPL(torch_paddle, CPU, m) {
  detail::implement_kept_mask(m, detail::with_cpu_device);
}

TORCH_LIBRARY_IMPL(torch_paddle, Meta, m) {
  detail::implement_kept_mask(m, nullptr);
}

}  // namespace torch_paddle
