// The depthwise convolutions of an optimised model, with the shift before and the activation after.
#include "kernels/cpu/nn/depthwise.h"

#include <ATen/ops/conv2d.h>
#include <ATen/ops/hardswish.h>
#include <ATen/ops/relu6.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <torch/library.h>

#include <algorithm>
#include <array>
#include <functional>
#include <string_view>
#include <vector>

#include "ops/core/checks.h"
#include "ops/core/cpu.h"
#include "ops/core/registration.h"

namespace torch_paddle {
namespace {

using kernels::cpu::Activation;

constexpr const char* kDepthwise = "depthwise_conv2d";

Activation activation_named(std::string_view name) {
  // In the order of the enumeration.
  constexpr std::array<std::string_view, 4> kNames{"none", "relu", "relu6", "hardswish"};
  const auto* found = std::ranges::find(kNames, name);
  TORCH_CHECK_VALUE(found != kNames.end(), kDepthwise, ": activation is \"", name,
                    "\"; it must be none, relu, relu6 or hardswish");
  return static_cast<Activation>(found - kNames.begin());
}

bool suits_depthwise_kernel(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                            const at::Tensor& shift, at::IntArrayRef stride,
                            at::IntArrayRef padding) {
  const auto is_plain = [](const at::Tensor* tensor) {
    return detail::is_plain_cpu(*tensor) && tensor->scalar_type() == at::kFloat &&
           !detail::needs_gradient(*tensor) && !tensor->_fw_grad(0).defined();
  };
  if (!std::ranges::all_of(std::array{&x, &weight, &bias, &shift}, is_plain)) {
    return false;
  }
  const int64_t width = weight.size(3);
  // ATen reports a window that does not fit.
  return x.size(1) >= kernels::cpu::kMinDepthwiseChannels && x.numel() > 0 && weight.size(2) > 0 &&
         std::max(weight.size(2), width) <= kernels::cpu::kMaxDepthwiseWindow && width > 1 &&
         width % 2 == 1 && stride[1] <= 2 && x.size(2) + (2 * padding[0]) >= weight.size(2) &&
         x.size(3) + (2 * padding[1]) >= width;
}

at::Tensor depthwise_cpu(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                         const at::Tensor& shift, at::IntArrayRef stride, at::IntArrayRef padding,
                         Activation activation) {
  const int64_t channels = x.size(1);
  const at::Tensor pixels = x.contiguous(at::MemoryFormat::ChannelsLast);
  const at::Tensor taps = weight.permute({2, 3, 1, 0}).contiguous();
  // Shifting the image is the same as shifting the padding the other way, and the bias with it.
  std::vector<float> fill(channels);
  std::vector<float> total(channels);
  const auto* tap = taps.const_data_ptr<float>();
  for (const float* end = tap + taps.numel(); tap != end; tap += channels) {
    std::transform(tap, tap + channels, total.begin(), total.begin(), std::plus{});
  }
  const auto shifts = shift.accessor<float, 1>();
  const auto biases = bias.accessor<float, 1>();
  for (int64_t channel = 0; channel < channels; ++channel) {
    fill[channel] = -shifts[channel];
    total[channel] =
        biases[channel] + (shifts[channel] == 0 ? 0 : total[channel] * shifts[channel]);
  }
  const auto side = [&](int dim) {
    return ((x.size(2 + dim) + (2 * padding[dim]) - weight.size(2 + dim)) / stride[dim]) + 1;
  };
  const at::Tensor out = detail::cpu_result({x.size(0), side(0), side(1), channels}, at::kFloat);
  const kernels::cpu::DepthwiseArgs args{
      .x = pixels.const_data_ptr<float>(),
      .taps = taps.const_data_ptr<float>(),
      .bias = total.data(),
      .fill = fill.data(),
      .out = out.mutable_data_ptr<float>(),
      .batch = x.size(0),
      .channels = channels,
      .size = {x.size(2), x.size(3)},
      .out_size = {side(0), side(1)},
      .window = {weight.size(2), weight.size(3)},
      .stride = {stride[0], stride[1]},
      .padding = {padding[0], padding[1]},
      .activation = activation,
  };
  kernels::cpu::visit_isa(detail::cpu_isa(), [&]<kernels::cpu::Isa isa> {
    kernels::cpu::depthwise_conv2d<isa>(args, detail::cpu_threads());
  });
  return out.permute({0, 3, 1, 2});
}

at::Tensor depthwise_composite(const at::Tensor& x, const at::Tensor& weight,
                               const at::Tensor& bias, const at::Tensor& shift,
                               at::IntArrayRef stride, at::IntArrayRef padding,
                               std::string_view activation_name) {
  detail::check_readable(kDepthwise, "x", x);
  detail::check_readable(kDepthwise, "weight", weight);
  detail::check_readable(kDepthwise, "bias", bias);
  detail::check_readable(kDepthwise, "shift", shift);
  const Activation activation = activation_named(activation_name);
  TORCH_CHECK_VALUE(
      x.dim() == 4 && weight.dim() == 4 &&
          detail::has_shape(weight, {x.sym_size(1), 1, weight.sym_size(2), weight.sym_size(3)}) &&
          detail::has_shape(bias, {x.sym_size(1)}) && detail::has_shape(shift, {x.sym_size(1)}),
      kDepthwise, ": x has the shape ", x.sym_sizes(), "; it must be of images with a channel for ",
      "each window in the weight of shape ", weight.sym_sizes(), ", each bias and each shift");
  constexpr int64_t kLongest = 1 << 20;
  TORCH_CHECK_VALUE(stride.size() == 2 && padding.size() == 2 && std::ranges::min(stride) > 0 &&
                        std::ranges::min(padding) >= 0 && std::ranges::max(padding) < kLongest,
                    kDepthwise, ": stride is ", stride, " and padding ", padding,
                    "; they must be two positive numbers, and two from 0 to ", kLongest - 1);
  if (suits_depthwise_kernel(x, weight, bias, shift, stride, padding)) {
    return depthwise_cpu(x, weight, bias, shift, stride, padding, activation);
  }
  // The kernel knows nothing of autocast either.
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  at::Tensor y = at::conv2d(x.add(shift.reshape({-1, 1, 1})), weight, bias, stride, padding, {1, 1},
                            weight.sym_size(0).guard_int(__FILE__, __LINE__));
  switch (activation) {
    case Activation::kRelu:
      return y.relu();
    case Activation::kRelu6:
      return at::relu6(y);
    case Activation::kHardswish:
      return at::hardswish(y);
    default:
      return y;
  }
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_paddle, m) {
  detail::define_composite(m, "_depthwise_conv2d",
                           "(Tensor x, Tensor weight, Tensor bias, Tensor shift, int[2] stride, "
                           "int[2] padding, str activation) -> Tensor",
                           depthwise_composite);
}

}  // namespace torch_paddle
