#include "torch_paddle/log_prob.h"

#include <torch/library.h>

#include <cstddef>
#include <string>

#include "ops/sampling/log_prob.h"
#include "ops/sampling/token_forms.h"

namespace torch_paddle {
namespace detail {
namespace {

constexpr int64_t kNormalizerWidth = sizeof(kernels::Normalizer) / sizeof(double);
static_assert(offsetof(kernels::Normalizer, weight) == kWeightColumn * sizeof(double));

// Tokens do not broadcast, because a batch that was off by a dimension would then pass. Returns how
// many each row has, if they have a dimension of their own.
std::optional<c10::SymInt> check_scored_call(const TokenCall& call, const at::Tensor& tokens) {
  check_readable("log_prob", "logits", call.x);
  check_integers("log_prob", "tokens", tokens);
  std::optional<c10::SymInt> count;
  if (const c10::SymIntArrayRef sizes = call.x.sym_sizes(); !sizes.empty()) {
    const c10::SymIntArrayRef rows = sizes.slice(0, sizes.size() - 1);
    c10::SymDimVector shape(rows);
    if (tokens.dim() == call.x.dim()) {
      shape.push_back(count.emplace(tokens.sym_size(-1)));
    }
    TORCH_CHECK_VALUE(has_shape(tokens, shape), "log_prob: for logits of shape ", sizes,
                      ", tokens must have shape ", rows,
                      ", or that and one more dimension, but it has shape ", tokens.sym_sizes());
  }
  TORCH_CHECK_VALUE(!count || count->maybe_as_int().value_or(0) <= kernels::kMaxTokens,
                    "log_prob: a row may have at most 2^26 tokens, but tokens has shape ",
                    tokens.sym_sizes());
  check_token_call(call);
  return count;
}

RowSetting tokens_setting(const at::Tensor& tokens) {
  return {"tokens", &tokens, 0, /*integers=*/true, /*per_token=*/&tokens};
}

// The tokens are the second setting.
kernels::GivenTokens given_tokens(KernelInputs& inputs, const std::optional<c10::SymInt>& count) {
  return {inputs.setting(1), count ? static_cast<int>(count->expect_int()) : 1};
}

std::vector<at::Tensor> log_prob_kernel(TokenKernel kernel, const at::Tensor& logits,
                                        const at::Tensor& tokens, RowSetting temperature,
                                        const at::Tensor* mask, bool entropy) {
  const RowSetting settings[] = {temperature, tokens_setting(tokens)};
  const TokenCall call{"log_prob", "logits", logits, settings, mask};
  const auto per_row = check_scored_call(call, tokens);
  const RowResult results[] = {
      {at::kDouble, kNormalizerWidth}, {wide_type(logits), per_row}, {wide_type(logits)}};
  const size_t count = entropy ? 3 : 2;
  return kernel.run(call, {results, count}, [&](TokenDevice& device, KernelInputs& inputs) {
    const kernels::LogProbArgs args{
        inputs.rows(), inputs.setting(0), given_tokens(inputs, per_row),
        inputs.out(1), inputs.out(2),     inputs.out<kernels::Normalizer>(0)};
    if (!device.run(args) && kernel.checked) {
      check_tokens_in_range("log_prob", "tokens", tokens, logits.size(-1));
      throw_bad_logits(call, inputs.result(0).select(-1, kWeightColumn).isnan());
    }
  });
}

at::Tensor log_prob_backward_kernel(TokenKernel kernel, const TokenCall& call,
                                    const at::Tensor& tokens, const at::Tensor& normalizers) {
  const auto per_row = check_scored_call(call, tokens);
  c10::SymDimVector shape(call.x.sym_sizes());
  shape.back() = kNormalizerWidth;
  check_on_cpu_or_with_x("log_prob", "normalizers", normalizers, call.x);
  TORCH_CHECK_VALUE(normalizers.scalar_type() == at::kDouble && has_shape(normalizers, shape),
                    "log_prob: the normalizers must be those that _log_prob gave");
  const auto fill = [&](TokenDevice& device, KernelInputs& inputs) {
    const at::Tensor local = device.local("normalizers", normalizers).contiguous();
    device.run(kernels::LogProbBackwardArgs{
        inputs.rows(), inputs.setting(0), given_tokens(inputs, per_row), inputs.setting(2),
        inputs.setting(3), static_cast<const kernels::Normalizer*>(local.const_data_ptr()),
        inputs.out(0)});
  };
  return kernel.run(call, RowResult{call.x.scalar_type(), call.x.sym_size(-1)}, fill)[0];
}

template <bool checked, class Real>
std::vector<at::Tensor> log_prob_composite(const at::Tensor& logits, const at::Tensor& tokens,
                                           Real temperature, const std::optional<at::Tensor>& mask,
                                           bool entropy) {
  const auto [name, tensor, number, integers, per_token] =
      row_setting("temperature", temperature, 1);
  std::optional<at::Tensor> temperatures;
  if (tensor != nullptr) {
    // The inner operator has another name for it.
    check_readable("log_prob", name, *tensor);
    temperatures = *tensor;
  }
  auto results = score_tokens({logits, tokens, number, temperatures, mask}, entropy, checked);
  results.erase(results.begin());
  return results;
}

template <class Real>
void define_log_prob(torch::Library& library, const std::string& overload,
                     const char* temperature) {
  const std::string signature = c10::str("(Tensor logits, Tensor tokens, ", temperature,
                                         ", Tensor? mask=None, bool entropy=False) -> Tensor[]");
  define_composite(library, "log_prob" + overload, signature, log_prob_composite<true, Real>,
                   {at::Tag::cudagraph_unsafe});
  define_composite(library, "log_prob_unchecked" + overload, signature,
                   log_prob_composite<false, Real>);
}

std::vector<at::Tensor> call_log_prob(const at::Tensor& logits, const at::Tensor& tokens,
                                      const LogProbOptions& options, bool entropy) {
  const auto call = [&]<class Real, class>(const auto& temperature) {
    static const CheckedOperator<Real, decltype(log_prob_composite<true, Real>)> op(
        "torch_paddle::log_prob");
    return op[options.check].call(logits, tokens, temperature, options.mask, entropy);
  };
  return call_with_settings(call, options.temperature);
}

}  // namespace

std::vector<at::Tensor> score_tokens(const ScoredTokens& scored, bool entropy, bool checked) {
  static const CheckedOperator<double,
                               std::vector<at::Tensor>(const at::Tensor&, const at::Tensor&, double,
                                                       TensorSetting, TensorSetting, bool)>
      op("torch_paddle::_log_prob");
  const auto& [logits, tokens, temperature, temperatures, mask] = scored;
  return op[checked].call(logits, tokens, temperature, temperatures, mask, entropy);
}

at::Tensor log_prob_backward(const ScoredTokens& scored, const at::Tensor& normalizers,
                             const at::Tensor& logprob_grad, const at::Tensor& entropy_grad) {
  static const auto op =
      find_operator<at::Tensor(const at::Tensor&, const at::Tensor&, double, TensorSetting,
                               TensorSetting, const at::Tensor&, TensorSetting, TensorSetting)>(
          "torch_paddle::_log_prob_backward");
  const auto& [logits, tokens, temperature, temperatures, mask] = scored;
  return op.call(logits, tokens, temperature, temperatures, mask, normalizers,
                 if_defined(logprob_grad), if_defined(entropy_grad));
}

void implement_log_prob(torch::Library& library, WithTokenDevice with_device) {
  for (const bool checked : {true, false}) {
    library.impl(checked ? "_log_prob" : "_log_prob_unchecked",
                 [=](const at::Tensor& logits, const at::Tensor& tokens, double temperature,
                     TensorSetting temperatures, TensorSetting mask, bool entropy) {
                   return log_prob_kernel({with_device, checked}, logits, tokens,
                                          row_setting("temperature", temperatures, temperature),
                                          given(mask), entropy);
                 });
  }
  library.impl("_log_prob_backward", [=](const at::Tensor& logits, const at::Tensor& tokens,
                                         double temperature, TensorSetting temperatures,
                                         TensorSetting mask, const at::Tensor& normalizers,
                                         TensorSetting logprob_grad, TensorSetting entropy_grad) {
    const RowSetting settings[] = {
        row_setting("temperature", temperatures, temperature),
        tokens_setting(tokens),
        {"logprob_grad", given(logprob_grad), 0, /*integers=*/false, /*per_token=*/&tokens},
        row_setting("entropy_grad", entropy_grad, 0)};
    return log_prob_backward_kernel({with_device, /*checked=*/false},
                                    {"log_prob", "logits", logits, settings, given(mask)}, tokens,
                                    normalizers);
  });
}

}  // namespace detail

at::Tensor log_prob(const at::Tensor& logits, const at::Tensor& tokens,
                    const LogProbOptions& options) {
  return detail::call_log_prob(logits, tokens, options, /*entropy=*/false)[0];
}

std::tuple<at::Tensor, at::Tensor> log_prob_with_entropy(const at::Tensor& logits,
                                                         const at::Tensor& tokens,
                                                         const LogProbOptions& options) {
  const auto results = detail::call_log_prob(logits, tokens, options, /*entropy=*/true);
  return {results[0], results[1]};
}

TORCH_LIBRARY_FRAGMENT(torch_paddle, m) {
  const std::string scored =
      "(Tensor logits, Tensor tokens, float temperature, Tensor? temperatures, Tensor? mask, ";
  detail::define_checked(m, "_log_prob", scored + "bool entropy) -> Tensor[]", "",
                         /*is_differentiable=*/true);
  m.def(("_log_prob_backward" + scored +
         "Tensor normalizers, Tensor? logprob_grad, Tensor? entropy_grad) -> Tensor")
            .c_str(),
        {at::Tag::pt2_compliant_tag});
  detail::serve_other_devices(m, "_log_prob_backward");
  detail::define_log_prob<detail::TensorSetting>(m, ".Tensor", "Tensor? temperature=None");
  detail::define_log_prob<double>(m, "", "float temperature=1.");
}

TORCH_LIBRARY_IMPL(torch_paddle, CPU, m) {
  detail::implement_log_prob(m, detail::with_cpu_device);
}

TORCH_LIBRARY_IMPL(torch_paddle, Meta, m) {
  detail::implement_log_prob(m, nullptr);
}

}  // namespace torch_paddle
