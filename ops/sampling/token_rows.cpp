#include "ops/sampling/token_rows.h"

#include <c10/util/accumulate.h>

#include <algorithm>

#include "kernels/common/sampling/logits/gumbel_max.h"
#include "kernels/cpu/sampling/logits/launch.h"
#include "ops/core/batch.h"
#include "ops/core/checks.h"
#include "ops/core/cpu.h"
#include "ops/core/random.h"

namespace torch_paddle::detail {
namespace {

void check_mask(const TokenCall& call, const at::Tensor& mask, c10::SymIntArrayRef rows) {
  check_on_cpu_or_with_x(call.op, "mask", mask, call.x);
  const bool is_bool = mask.scalar_type() == at::kBool;
  TORCH_CHECK_TYPE(is_bool || mask.scalar_type() == at::kInt, call.op,
                   ": mask must be bool, or int32 with a bit for each token, but it is ",
                   dtype_name(mask.scalar_type()));
  TORCH_CHECK_VALUE(mask.dim() > 0, call.op, ": mask must have at least one dimension");
  const c10::SymInt width = mask.sym_size(-1);
  const c10::SymInt categories = call.x.sym_size(-1);
  TORCH_CHECK_VALUE(!is_bool || expect_true(width.sym_eq(categories)), call.op,
                    ": a bool mask must have an element for each of the ", categories,
                    " categories, but it has shape ", mask.sym_sizes());
  // A padded vocabulary widens a bitmask a little, and 0s and 1s would make it 32 times as wide.
  constexpr int64_t kLeastTokensPerWord = 8;
  TORCH_CHECK_VALUE(is_bool || expect_true(((width - 1) * kLeastTokensPerWord).sym_lt(categories) |
                                           width.sym_le(1)),
                    call.op, ": an int32 mask has a bit for each token, but one of shape ",
                    mask.sym_sizes(), " has far more words than ", categories,
                    " categories need; if it holds 0s and 1s, pass it as bool, with an element for "
                    "each category");
  check_one_for_each_row(call.op, "mask", mask, mask.sym_sizes().slice(0, mask.dim() - 1), rows);
}

std::optional<kernels::NumberType> number_type(at::ScalarType type) {
  switch (type) {
    case at::kHalf:
      return kernels::NumberType::kHalf;
    case at::kBFloat16:
      return kernels::NumberType::kBFloat16;
    case at::kFloat:
      return kernels::NumberType::kFloat;
    case at::kDouble:
      return kernels::NumberType::kDouble;
    case at::kInt:
      return kernels::NumberType::kInt;
    case at::kLong:
      return kernels::NumberType::kLong;
    default:
      return std::nullopt;
  }
}

// The test spares a call of the dispatcher.
at::Tensor resolved(const at::Tensor& tensor) {
  return tensor.is_neg() ? tensor.resolve_neg() : tensor;
}

using kernels::cpu::Isa;

class CpuDevice final : public TokenDevice {
 public:
  at::Tensor result(at::IntArrayRef sizes, at::ScalarType type) override {
    return cpu_result(sizes, type);
  }

  at::Tensor local(const char* /*name*/, const at::Tensor& tensor) override { return tensor; }

  kernels::KeySource keys(const TokenCall& call, const std::optional<at::Tensor>& key) override {
    return cpu_keys(call.op, key, call.generator);
  }

  bool run(const kernels::RowJob& job) override {
    return kernels::cpu::visit_isa(
        cpu_isa(), [&]<Isa isa> { return kernels::cpu::run_row_job<isa>(job, cpu_threads()); });
  }

  bool run(const kernels::PenalizeArgs& args) override {
    return kernels::cpu::penalize(args, cpu_threads());
  }

  void run(const kernels::LogProbBackwardArgs& args) override {
    kernels::cpu::visit_isa(
        cpu_isa(), [&]<Isa isa> { kernels::cpu::log_prob_backward<isa>(args, cpu_threads()); });
  }
};

}  // namespace

c10::SymIntArrayRef check_token_call(const TokenCall& call) {
  const auto& [op, name, x, settings, mask, optional_key, generator] = call;
  check_readable(op, name, x);
  check_floating(op, x, name);
  TORCH_CHECK_VALUE(x.dim() > 0, op, ": ", name, " must have at least one dimension");
  const c10::SymIntArrayRef rows = x.sym_sizes().slice(0, x.dim() - 1);
  c10::SymBool can_draw = x.sym_size(-1).sym_gt(0);
  for (const c10::SymInt& size : rows) {
    can_draw = can_draw | size.sym_eq(0);
  }
  TORCH_CHECK_VALUE(expect_true(can_draw), op, ": ", name,
                    " must have at least one category, but it has shape ", x.sym_sizes());
  // The limit is not worth a guard on a symbolic size: the call that runs checks it.
  TORCH_CHECK_VALUE(x.sym_size(-1).maybe_as_int().value_or(0) <= kernels::kMaxTokens, op, ": ",
                    name, " may have at most 2^26 categories, but it has ", x.sym_size(-1));
  for (const RowSetting& setting : settings) {
    if (const at::Tensor* tensor = setting.tensor) {
      if (setting.integers) {
        check_integers(op, setting.name, *tensor);
      }
      TORCH_CHECK_TYPE(!tensor->is_complex() && tensor->scalar_type() != at::kBool, op, ": ",
                       setting.name, " must hold real numbers, but it is ",
                       dtype_name(tensor->scalar_type()));
      check_on_cpu_or_with_x(op, setting.name, *tensor, x);
      check_one_for_each_row(op, setting.name, *tensor, tensor->sym_sizes(),
                             setting.per_token != nullptr ? setting.per_token->sym_sizes() : rows);
    }
  }
  if (mask != nullptr) {
    check_mask(call, *mask, rows);
  }
  check_source(op, x, optional_key, generator);
  if (const at::Tensor* key = given(optional_key)) {
    check_keys(op, *key);
    check_one_for_each_row(op, "key", *key, key->sym_sizes().slice(0, key->dim() - 1), rows);
  }
  return rows;
}

std::pair<at::Tensor, kernels::BatchLayout> KernelInputs::by_row(const char* name,
                                                                 const at::Tensor& tensor) {
  at::Tensor local = device_.local(name, resolved(tensor));
  if (local.stride(-1) != 1 && local.size(-1) != 1) {
    local = local.detach().contiguous();
  }
  auto layout = batch_layout(local, 1, shape_);
  if (!layout) {
    at::DimVector sizes(shape_);
    sizes.push_back(local.size(-1));
    local = local.detach().expand(sizes).contiguous();
    layout = batch_layout(local, 1, shape_);
  }
  return {keep(std::move(local)), layout.value_or(kernels::BatchLayout{})};
}

kernels::TokenRows KernelInputs::rows() {
  const auto [x, layout] = by_row(call_.name, call_.x);
  kernels::TokenRows rows{.type = kernel_type(x),
                          .values = x.const_data_ptr(),
                          .count = c10::multiply_integers(shape_),
                          .batch = layout,
                          .categories = static_cast<int>(x.size(-1))};
  if (call_.mask != nullptr) {
    auto [mask, batch] = by_row("mask", *call_.mask);
    const bool is_bool = mask.scalar_type() == at::kBool;
    for (int64_t& stride : batch.strides) {
      stride *= mask.element_size();
    }
    const int64_t tokens = mask.size(-1) * (is_bool ? 1 : kernels::kGroupTokens);
    rows.mask = {.kind = is_bool ? kernels::MaskKind::kBytes : kernels::MaskKind::kBits,
                 .bytes = static_cast<const uint8_t*>(mask.const_data_ptr()),
                 .batch = tokens > 0 ? batch : kernels::BatchLayout{.dims = 1},
                 .tokens = static_cast<int>(std::min(tokens, x.size(-1)))};
  }
  return rows;
}

kernels::Draws KernelInputs::draws() {
  std::optional<at::Tensor> key = call_.key;
  if (const at::Tensor* words = given(call_.key); words != nullptr && words->dim() > 1) {
    key = keep(one_key_for_each_row(*words, shape_));
  }
  return {.keys = device_.keys(call_, key), .tokens = out<int64_t>(0), .scores = out(1)};
}

kernels::Setting KernelInputs::setting(size_t position) {
  const auto& [name, tensor, number, integers, per_token] = call_.settings[position];
  if (tensor == nullptr) {
    return {.constant = number};
  }
  // As in torch, only a 0-D tensor counts as a number on another device, which a graph may freeze.
  if (tensor->is_cpu() && (call_.x.is_cpu() ? tensor->numel() == 1 : tensor->dim() == 0)) {
    return {.constant = tensor->item<double>()};
  }
  const auto type = number_type(tensor->scalar_type());
  const at::Tensor local = device_.local(name, resolved(type ? *tensor : tensor->to(at::kDouble)));
  const at::Tensor values =
      keep(one_for_each_row(local, per_token != nullptr ? per_token->sizes() : shape_));
  return {.values = values.const_data_ptr(),
          .type = type.value_or(kernels::NumberType::kDouble),
          .stride = values.stride(0)};
}

std::vector<at::Tensor> TokenKernel::run(
    const TokenCall& call, c10::ArrayRef<RowResult> results,
    c10::function_ref<void(TokenDevice&, KernelInputs&)> fill) const {
  std::vector<at::Tensor> tensors;
  const auto allocate = [&](const auto& empty) {
    for (const auto& [type, width] : results) {
      c10::SymDimVector shape(call.x.sym_sizes().slice(0, call.x.dim() - 1));
      if (width) {
        shape.push_back(*width);
      }
      tensors.push_back(empty(shape, type));
    }
  };
  if (with_device == nullptr) {
    allocate(
        [&](c10::SymIntArrayRef shape, auto type) { return call.x.new_empty_symint(shape, type); });
    return tensors;
  }
  with_device(call, checked, [&](TokenDevice& device) {
    allocate([&](c10::SymIntArrayRef shape, at::ScalarType type) {
      return device.result(c10::asIntArrayRefUnchecked(shape), type);
    });
    KernelInputs inputs(call, device, tensors);
    if (tensors[0].numel() > 0) {
      fill(device, inputs);
    }
  });
  return tensors;
}

void with_cpu_device(const TokenCall& /*call*/, bool /*checked*/,
                     c10::function_ref<void(TokenDevice&)> work) {
  CpuDevice device;
  work(device);
}

}  // namespace torch_paddle::detail
