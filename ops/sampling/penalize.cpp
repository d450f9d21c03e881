// torch.compile takes no operator that returns an argument, so penalize_ is made of one that
// returns nothing.
#include "torch_paddle/penalize.h"

#include <ATen/TensorSubclassLikeUtils.h>
#include <c10/util/accumulate.h>
#include <torch/library.h>

#include <algorithm>
#include <array>
#include <string>

#include "ops/core/batch.h"
#include "ops/core/other_devices.h"
#include "ops/sampling/token_forms.h"

namespace torch_paddle {
namespace detail {
namespace {

void check_token_lists(const char* name, const at::Tensor& lists, const at::Tensor& logits,
                       c10::SymIntArrayRef rows) {
  check_integers("penalize_", name, lists);
  check_on_cpu_or_with_x("penalize_", name, lists, logits);
  TORCH_CHECK_VALUE(lists.dim() > 0, "penalize_: for logits of shape ", logits.sym_sizes(), ", ",
                    name, " must have shape [..., length], but it has shape ", lists.sym_sizes());
  check_one_for_each_row("penalize_", name, lists, lists.sym_sizes().slice(0, lists.dim() - 1),
                         rows);
}

// Numbers are checked on every device, because that takes no read-back.
void check_penalties(const TokenCall& call, bool tensors_too) {
  for (const auto& [name, tensor, number, integers, per_token] : call.settings) {
    const bool is_repetition = std::string_view(name) == "repetition";
    const auto is_good = [&](double value) {
      const double rounded = wide_type(call.x) == at::kDouble ? value : static_cast<float>(value);
      return std::isfinite(rounded) && (!is_repetition || rounded > 0);
    };
    const char* rule = is_repetition ? "; it must be finite and positive" : "; it must be finite";
    TORCH_CHECK_VALUE(is_good(number), "penalize_: ", name, " is ", format_number(number), rule);
    if (tensor != nullptr && (tensors_too || (tensor->is_cpu() && tensor->numel() == 1))) {
      const at::Tensor wide = tensor->detach().to(at::kDouble).resolve_neg().contiguous();
      const std::span values(wide.const_data_ptr<double>(), wide.numel());
      const auto bad = std::ranges::find_if_not(values, is_good);
      TORCH_CHECK_VALUE(bad == values.end(),
                        "penalize_: ", describe_element(name, *tensor, bad - values.begin()), rule);
    }
  }
}

// ATen's own test sees only an expanded tensor.
bool may_overlap(const at::Tensor& tensor) {
  c10::SmallVector<std::pair<int64_t, int64_t>> dims;
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
    dims.emplace_back(tensor.stride(dim), tensor.size(dim));
  }
  std::ranges::sort(dims);
  int64_t extent = 1;
  for (const auto& [stride, size] : dims) {
    if (size > 1 && stride < extent) {
      return true;
    }
    extent += stride * (size - 1);
  }
  return false;
}

void penalize_rows(TokenDevice& device, const TokenCall& call, const at::Tensor& tokens,
                   const at::Tensor* prompt) {
  const at::IntArrayRef shape = call.x.sizes().slice(0, call.x.dim() - 1);
  const at::Tensor logits = batch_layout(call.x, 1, shape) && !call.x.is_neg()
                                ? call.x
                                : call.x.detach().clone(at::MemoryFormat::Contiguous);
  KernelInputs inputs(call, device, {});
  const auto lists = [&](const char* name, const at::Tensor* tensor) {
    if (tensor == nullptr || tensor->numel() == 0) {
      return kernels::TokenLists{};
    }
    const auto [local, layout] = inputs.by_row(name, tensor->to(at::kLong));
    return kernels::TokenLists{local.const_data_ptr<int64_t>(), layout, local.size(-1)};
  };
  const kernels::PenalizeArgs args{
      .type = kernel_type(logits),
      .logits = logits.mutable_data_ptr(),
      .count = c10::multiply_integers(shape),
      .batch = batch_layout(logits, 1, shape).value_or(kernels::BatchLayout{}),
      .categories = static_cast<int>(logits.size(-1)),
      .stride = logits.stride(-1),
      .output = lists("tokens", &tokens),
      .prompt = lists("prompt", prompt),
      .repetition = inputs.setting(0),
      .presence = inputs.setting(1),
      .frequency = inputs.setting(2)};
  if (args.output.length + args.prompt.length > 0 && !device.run(args)) {
    check_penalties(call, /*tensors_too=*/true);
    check_tokens_in_range("penalize_", "tokens", tokens, args.categories);
    check_tokens_in_range("penalize_", "prompt", prompt != nullptr ? *prompt : tokens,
                          args.categories);
  }
  if (!logits.is_same(call.x)) {
    call.x.detach().copy_(logits);
  }
}

void penalize_kernel(WithTokenDevice with_device, const TokenCall& call, const at::Tensor& tokens,
                     const at::Tensor* prompt) {
  const at::Tensor& logits = call.x;
  const c10::SymIntArrayRef rows = check_token_call(call);
  check_token_lists("tokens", tokens, logits, rows);
  if (prompt != nullptr) {
    check_token_lists("prompt", *prompt, logits, rows);
  }
  if (with_device == nullptr || logits.numel() == 0) {
    return;
  }
  TORCH_CHECK(
      !may_overlap(logits),
      "penalize_: logits is expanded or unfolded, so its elements share memory; clone it first");
  TORCH_CHECK_VALUE(tokens.numel() <= 1 || tokens.sym_sizes() != rows,
                    "penalize_: tokens of shape ", tokens.sizes(),
                    " could be one for each row, or one list for all; give it as many "
                    "dimensions as logits");
  check_penalties(call, /*tensors_too=*/false);
  logits.unsafeGetTensorImpl()->bump_version();
  with_device(call, /*checked=*/false,
              [&](TokenDevice& device) { penalize_rows(device, call, tokens, prompt); });
}

template <class Real>
std::array<RowSetting, 3> penalty_settings(const Real& repetition, const Real& presence,
                                           const Real& frequency) {
  return {row_setting("repetition", repetition, 1), row_setting("presence", presence, 0),
          row_setting("frequency", frequency, 0)};
}

template <class Real>
at::Tensor& penalize_composite(at::Tensor& logits, const at::Tensor& tokens, Real repetition,
                               Real presence, Real frequency,
                               const std::optional<at::Tensor>& prompt) {
  check_readable("penalize_", "logits", logits);
  TORCH_CHECK(!needs_gradient(logits),
              "penalize_: it has no gradient, but logits needs one; call it under torch.no_grad(), "
              "or on logits.detach().clone()");
  for (const RowSetting& setting : penalty_settings(repetition, presence, frequency)) {
    if (setting.tensor != nullptr) {
      check_no_gradient("penalize_", setting.name, *setting.tensor);
    }
  }
  static const auto op =
      find_operator<void(const at::Tensor&, const at::Tensor&, Real, Real, Real, TensorSetting)>(
          "torch_paddle::_penalize", std::is_same_v<Real, double> ? "" : "Tensor");
  if (logits.is_cpu() || logits.is_cuda() || logits.is_meta()) {
    // Inductor loses a view's symbolic offset where a custom operator changes it, but not in copy_.
    const bool is_traced_view = at::isTensorSubclassLike(logits) && logits.is_view();
    const at::Tensor target = is_traced_view ? logits.clone() : logits;
    op.call(target, tokens, repetition, presence, frequency, prompt);
    return is_traced_view ? logits.copy_(target) : logits;
  }
  // Lazy devices take no operator that works in place, so the round trip is made here.
  const auto on_cpu = []<class T>(const T& value) {
    if constexpr (std::is_same_v<T, double>) {
      return value;
    } else {
      return given(value) != nullptr ? std::optional(given(value)->cpu()) : std::nullopt;
    }
  };
  const at::Tensor copy = to_cpu("penalize_", logits);
  op.call(copy, tokens.cpu(), on_cpu(repetition), on_cpu(presence), on_cpu(frequency),
          on_cpu(prompt));
  return logits.copy_(copy);
}

template <class Real>
void define_penalize(torch::Library& library, const std::string& overload, const char* settings) {
  const std::string arguments =
      c10::str("(Tensor(a!) logits, Tensor tokens, ", settings, ", Tensor? prompt=None) -> ");
  const std::string inner = "_penalize" + overload;
  library.def((inner + arguments + "()").c_str(), {at::Tag::pt2_compliant_tag});
  refuse_nested(library, inner.c_str());
  // No kernel serves every other backend, so none would name a sparse or quantized argument.
  using enum c10::DispatchKey;
  refuse_unreadable(
      library, inner.c_str(),
      {SparseCPU, SparseCUDA, SparseCsrCPU, SparseCsrCUDA, QuantizedCPU, QuantizedCUDA});
  fall_through(library, inner.c_str(), {Autograd});
  receive_lazy_views(library, inner.c_str());
  define_composite(library, "penalize_" + overload, arguments + "Tensor(a!)",
                   penalize_composite<Real>);
  receive_lazy_views(library, ("penalize_" + overload).c_str());
}

}  // namespace

void implement_penalize(torch::Library& library, WithTokenDevice with_device) {
  const auto make = [=]<class Real> {
    return [=](const at::Tensor& logits, const at::Tensor& tokens, Real repetition, Real presence,
               Real frequency, const std::optional<at::Tensor>& prompt) {
      const auto settings = penalty_settings(repetition, presence, frequency);
      penalize_kernel(with_device, {"penalize_", "logits", logits, settings}, tokens,
                      given(prompt));
    };
  };
  library.impl("_penalize", make.operator()<double>());
  library.impl("_penalize.Tensor", make.operator()<TensorSetting>());
}

}  // namespace detail

at::Tensor& penalize_(at::Tensor& logits, const at::Tensor& tokens, const PenaltyOptions& options) {
  const auto call = [&]<class Real, class>(const auto&... settings) {
    static const auto op = detail::find_operator<decltype(detail::penalize_composite<Real>)>(
        "torch_paddle::penalize_", std::is_same_v<Real, double> ? "" : "Tensor");
    op.call(logits, tokens, settings..., options.prompt);
  };
  detail::call_with_settings(call, options.repetition, options.presence, options.frequency);
  return logits;
}

TORCH_LIBRARY_FRAGMENT(torch_paddle, m) {
  detail::define_penalize<detail::TensorSetting>(
      m, ".Tensor", "Tensor? repetition=None, Tensor? presence=None, Tensor? frequency=None");
  detail::define_penalize<double>(m, "",
                                  "float repetition=1., float presence=0., float frequency=0.");
}

TORCH_LIBRARY_IMPL(torch_paddle, CPU, m) {
  detail::implement_penalize(m, detail::with_cpu_device);
}

TORCH_LIBRARY_IMPL(torch_paddle, Meta, m) {
  detail::implement_penalize(m, nullptr);
}

}  // namespace torch_paddle
