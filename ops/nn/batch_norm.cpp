#include "torch_paddle/batch_norm.h"

#include <ATen/Context.h>
#include <ATen/OpMathType.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/_batch_norm_impl_index.h>
#include <ATen/ops/batch_norm.h>
#include <torch/library.h>

#include <algorithm>
#include <array>
#include <utility>

#include "ops/core/checks.h"
#include "ops/core/python_state.h"
#include "ops/core/registration.h"

namespace torch_paddle {
namespace {

using OptionalTensor = std::optional<at::Tensor>;

// Returns whether the channels come last.
bool check_batch_norm(const at::Tensor& x, const at::Tensor& mean, const at::Tensor& variance,
                      const OptionalTensor& weight, const OptionalTensor& bias,
                      std::string_view data_format) {
  detail::check_readable("batch_norm", "x", x);
  constexpr std::array kFormats{"NC", "NCL", "NCHW", "NCDHW", "NLC", "NHWC", "NDHWC"};
  TORCH_CHECK_VALUE(std::ranges::find(kFormats, data_format) != kFormats.end(),
                    "batch_norm: data_format must be NC, NCL, NCHW, NCDHW, NLC, NHWC or NDHWC, but "
                    "it is '",
                    data_format, "'");
  TORCH_CHECK_VALUE(x.dim() >= 2 && x.dim() <= 5,
                    "batch_norm: x must have 2 to 5 dimensions, but it has shape ", x.sym_sizes());
  detail::check_floating("batch_norm", x);
  const bool channels_last = data_format[1] != 'C';
  const c10::SymInt channels = x.sym_size(channels_last ? -1 : 1);
  const bool is_mixed = x.element_size() == 2 && mean.scalar_type() == at::kFloat;
  const at::ScalarType type = is_mixed ? at::kFloat : x.scalar_type();
  for (const auto& [name, tensor] :
       {std::pair{"running_mean", &mean}, std::pair{"running_var", &variance},
        std::pair{"weight", detail::given(weight)}, std::pair{"bias", detail::given(bias)}}) {
    if (tensor != nullptr) {
      detail::check_readable("batch_norm", name, *tensor);
      TORCH_CHECK_VALUE(
          tensor->dim() == 1 && detail::expect_true(tensor->sym_size(0).sym_eq(channels)),
          "batch_norm: ", name, " must have shape [", channels, "] for ", data_format,
          " x of shape ", x.sym_sizes(), ", but it has shape ", tensor->sym_sizes());
      TORCH_CHECK_VALUE(tensor->scalar_type() == type, "batch_norm: ", name, " must be ",
                        detail::dtype_name(type), " for ", detail::dtype_name(x.scalar_type()),
                        " x, but it is ", detail::dtype_name(tensor->scalar_type()));
    }
  }
  return channels_last;
}

at::Tensor batch_norm_composite(const at::Tensor& x, const at::Tensor& running_mean,
                                const at::Tensor& running_var, const OptionalTensor& weight,
                                const OptionalTensor& bias, bool training, double momentum,
                                double epsilon, std::string_view data_format,
                                std::optional<bool> use_global_stats) {
  const bool channels_last =
      check_batch_norm(x, running_mean, running_var, weight, bias, data_format);
  const bool from_batch = !use_global_stats.value_or(!training);
  const auto untracked = [](const at::Tensor& t) { return t.requires_grad() ? t.detach() : t; };
  const at::Tensor input = channels_last ? x.flatten(0, -2) : x;
  const auto shaped = [&](const at::Tensor& y) {
    return channels_last ? y.view_symint(x.sym_sizes()) : y;
  };
  const bool cudnn = at::globalContext().userEnabledCuDNN();
  // ATen's gradient is wrong on the CPU if a parameter or a statistic is strided.
  const auto dense = [](const OptionalTensor& t, at::ScalarType type) {
    return detail::given(t) != nullptr ? OptionalTensor(t->to(type).contiguous()) : std::nullopt;
  };
  if (!from_batch) {
    detail::check_no_gradient("batch_norm", "running_mean", running_mean);
    detail::check_no_gradient("batch_norm", "running_var", running_var);
    // Backward needs its own copy of the statistics, because a training call may update them first.
    const auto kept = [&](const at::Tensor& t) {
      return at::GradMode::is_enabled() ? t.clone(at::MemoryFormat::Contiguous) : t;
    };
    const at::ScalarType type = running_mean.scalar_type();
    return shaped(at::batch_norm(input, dense(weight, type), dense(bias, type), kept(running_mean),
                                 kept(running_var),
                                 /*training=*/false, /*momentum=*/0, epsilon, cudnn));
  }
  TORCH_CHECK_NOT_IMPLEMENTED(!detail::is_exporting_to_onnx(),
                              "batch_norm: an ONNX graph cannot update the running statistics; "
                              "export in evaluation mode, and without use_global_stats=False");
  c10::SymInt count = x.sym_size(0);
  for (int64_t dim = 2; dim < x.dim(); ++dim) {
    count *= x.sym_size(channels_last ? dim - 1 : dim);
  }
  // Paddle passes a single value through, and learns nothing from it.
  if (count <= 1) {
    return x.clone();
  }
  // A weight in float32 makes ATen give float32 statistics, where half precision would overflow.
  const at::ScalarType type = at::toOpMathType(x.scalar_type());
  const OptionalTensor scale = detail::given(weight) == nullptr && type != x.scalar_type()
                                   ? x.new_ones_symint(running_mean.sym_sizes(), type)
                                   : dense(weight, type);
  // at::batch_norm is this without the batch's statistics. Given running ones, it would update them
  // with the unbiased variance, and the ONNX exporter would silently normalise with them.
  const auto [y, mean, inverse_deviation, reserve, backend] = at::_batch_norm_impl_index(
      input, scale, dense(bias, type), {}, {}, /*training=*/true, /*momentum=*/0, epsilon, cudnn);
  const auto update = [&](const at::Tensor& running, const at::Tensor& batch) {
    const at::Tensor kept = untracked(running);
    // vmap has no rule for lerp_.
    if (kept.scalar_type() != type || at::isTensorSubclassLike(kept)) {
      kept.copy_(kept.to(type).lerp(batch.to(type), 1 - momentum));
    } else {
      kept.lerp_(batch, 1 - momentum);
    }
  };
  update(running_mean, untracked(mean));
  // The deviation spares a pass over x, unless it may be infinite.
  update(running_var, epsilon > 0 ? untracked(inverse_deviation).pow(-2).sub_(epsilon).relu_()
                                  : untracked(input).to(type).transpose(0, 1).flatten(1).var(
                                        1, /*unbiased=*/false));
  return shaped(y);
}

}  // namespace

at::Tensor batch_norm(const at::Tensor& x, const at::Tensor& running_mean,
                      const at::Tensor& running_var, const OptionalTensor& weight,
                      const OptionalTensor& bias, bool training, double momentum, double epsilon,
                      std::string_view data_format, std::optional<bool> use_global_stats) {
  static const auto op =
      detail::find_operator<decltype(batch_norm_composite)>("torch_paddle::batch_norm");
  return op.call(x, running_mean, running_var, weight, bias, training, momentum, epsilon,
                 data_format, use_global_stats);
}

TORCH_LIBRARY_FRAGMENT(torch_paddle, m) {
  detail::define_composite(
      m, "batch_norm",
      "(Tensor x, Tensor(a!) running_mean, Tensor(b!) running_var, Tensor? weight=None, "
      "Tensor? bias=None, bool training=False, float momentum=0.9, float epsilon=1e-05, "
      "str data_format='NCHW', bool? use_global_stats=None) -> Tensor",
      batch_norm_composite);
  detail::receive_lazy_views(m, "batch_norm");
}

}  // namespace torch_paddle
