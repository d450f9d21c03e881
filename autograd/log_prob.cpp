#include "ops/sampling/log_prob.h"

#include <ATen/ExpandUtils.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/full.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/saved_variable.h>
#include <torch/library.h>

#include <array>
#include <limits>
#include <string>

#include "autograd/node.h"
#include "ops/core/checks.h"
#include "ops/sampling/token_values.h"

namespace torch_paddle::autograd {
namespace {

using detail::ScoredTokens;

// A row's distribution, and the derivatives of its two results. They are in ATen calls, which can
// be differentiated again, but take several times the logits' memory. Whatever is infinite is
// replaced before any arithmetic, because it would put NaN into the gradient of that arithmetic.
class Derivatives {
 public:
  // For the log-probabilities, and for the entropy.
  using Pair = std::array<at::Tensor, 2>;

  Derivatives(const ScoredTokens& scored, const at::Tensor& normalizers)
      : has_several_(scored.tokens.dim() == scored.logits.dim()) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    // Further below the top, even a float64 probability is zero.
    constexpr double kLeastLogit = -750;
    const at::Tensor& logits = scored.logits;
    const auto wide = logits.options().dtype(detail::wide_type(logits));
    largest_ = wide.dtype() == at::kDouble ? std::numeric_limits<double>::max()
                                           : std::numeric_limits<float>::max();
    const at::Tensor* temperatures = detail::given(scored.temperatures);
    const at::Tensor temperature = temperatures != nullptr
                                       ? *temperatures
                                       : at::full({}, scored.temperature, wide.dtype(at::kDouble));
    const at::Tensor tokens = with_columns(scored.tokens.to(logits.device(), at::kLong));
    tokens_ = tokens.clamp(0, at::Scalar(logits.sym_size(-1) - 1));
    is_given_ = tokens.ge(0);
    // A row without any token still has an entropy.
    const at::Tensor is_padding =
        is_given_.any(-1, /*keepdim=*/true)
            .logical_not()
            .logical_and(is_given_.logical_not().any(-1, /*keepdim=*/true));
    const at::Tensor is_bad = normalizers.narrow(-1, detail::kWeightColumn, 1).isnan();
    divisor_ = temperature.to(wide).unsqueeze(-1);
    is_live_ = is_padding.logical_not().logical_and(divisor_.gt(0)).logical_or(is_bad);
    divisor_ = at::where(is_live_, divisor_, 1)
                   .clamp_min(4 / largest_)
                   .masked_fill(is_bad, std::numeric_limits<double>::quiet_NaN());

    at::Tensor x = logits.to(wide);
    is_allowed_ = is_given_;
    if (const at::Tensor* mask = detail::given(scored.mask)) {
      const at::Tensor allowed = detail::unpack_mask(*mask, logits);
      x = at::where(allowed, x, -kInfinity);
      is_allowed_ = is_given_.logical_and(allowed.expand_as(x).gather(-1, tokens_));
    }
    x = at::where(is_live_, x, 0);
    gaps_ = x - x.detach().amax(-1, /*keepdim=*/true);
    is_possible_ = (gaps_.detach() / divisor_.detach()).gt(kLeastLogit);
    const at::Tensor scaled = at::where(is_possible_, gaps_, 0) / divisor_;
    p_ = at::where(is_possible_, scaled, -kInfinity).softmax(-1);
    mean_ = (p_ * scaled).sum(-1, /*keepdim=*/true);
    deviations_ = scaled - mean_;
  }

  // A gradient that is undefined is zero.
  [[nodiscard]] at::Tensor logits_gradient(const Pair& grads) const {
    at::Tensor sum = p_.new_zeros({});
    if (grads[0].defined()) {
      const at::Tensor of_tokens = at::where(is_given_, with_columns(grads[0]), 0);
      sum = at::zeros_like(p_).scatter_add(-1, tokens_, at::where(is_allowed_, of_tokens, 0)) -
            (p_ * of_tokens.sum(-1, /*keepdim=*/true));
    }
    if (grads[1].defined()) {
      sum = sum - (p_ * deviations_ * grads[1].unsqueeze(-1));
    }
    return of_live_rows(sum / divisor_);
  }

  // It has an element for each row.
  [[nodiscard]] at::Tensor temperature_gradient(const Pair& grads) const {
    const auto [of_tokens, of_entropy] = by_temperature();
    at::Tensor sum = p_.new_zeros({});
    if (grads[0].defined()) {
      sum = (of_tokens * at::where(is_given_, with_columns(grads[0]), 0)).sum(-1, /*keepdim=*/true);
    }
    if (grads[1].defined()) {
      sum = sum + (of_entropy * grads[1].unsqueeze(-1));
    }
    return of_live_rows(sum).squeeze(-1);
  }

  [[nodiscard]] Pair tangents_from_logits(const at::Tensor& tangent) const {
    const at::Tensor possible = at::where(is_possible_, tangent, 0);
    const auto mean = [&](const at::Tensor& weights) {
      return (weights * possible).sum(-1, /*keepdim=*/true);
    };
    const at::Tensor own = at::where(is_allowed_, tangent.gather(-1, tokens_), 0);
    return as_results({(own - mean(p_)) / divisor_, -mean(p_ * deviations_) / divisor_});
  }

  [[nodiscard]] Pair tangents_from_temperature(const at::Tensor& tangent) const {
    const auto [of_tokens, of_entropy] = by_temperature();
    const at::Tensor column = of_live_rows(tangent.to(p_.options()).unsqueeze(-1));
    return as_results({of_tokens * column, of_entropy * column});
  }

 private:
  // Gives a row's only token a dimension.
  [[nodiscard]] at::Tensor with_columns(const at::Tensor& per_token) const {
    return has_several_ ? per_token : per_token.unsqueeze(-1);
  }

  [[nodiscard]] Pair as_results(const Pair& columns) const {
    const at::Tensor per_token = at::where(is_given_.logical_and(is_live_), columns[0], 0);
    return {has_several_ ? per_token : per_token.squeeze(-1), of_live_rows(columns[1]).squeeze(-1)};
  }

  // A log-probability of minus infinity does not depend on the temperature.
  [[nodiscard]] Pair by_temperature() const {
    const at::Tensor gap = gaps_.gather(-1, tokens_);
    const at::Tensor is_finite =
        (gap.detach() / divisor_.detach()).isfinite().logical_and(is_given_);
    const at::Tensor surprise = mean_ - (at::where(is_finite, gap, 0) / divisor_);
    return {(surprise * is_finite / divisor_).clamp_max(largest_),
            (p_ * deviations_.square()).sum(-1, /*keepdim=*/true) / divisor_};
  }

  // Zeroes the rows that are padding or greedy.
  [[nodiscard]] at::Tensor of_live_rows(const at::Tensor& values) const {
    return at::where(is_live_, values, 0);
  }

  bool has_several_;
  double largest_;
  // These have one column, a column for each token, and the logits' shape.
  at::Tensor is_live_, divisor_, mean_;
  at::Tensor tokens_, is_given_, is_allowed_;
  at::Tensor is_possible_, gaps_, p_, deviations_;
};

// The tensors that the node keeps, in this order. An absent one is undefined.
enum Kept : uint8_t { kLogits, kTokens, kTemperatures, kMask, kNormalizers, kKeptCount };

// Those of the logits and of the temperatures, each if it is wanted.
variable_list log_prob_gradients(const variable_list& grads, at::TensorList kept,
                                 double temperature, bool wants_logits, bool wants_temperatures) {
  const ScoredTokens scored{kept[kLogits], kept[kTokens], temperature,
                            detail::if_defined(kept[kTemperatures]),
                            detail::if_defined(kept[kMask])};
  const at::Tensor entropy_grad = grads.size() > 1 ? grads[1] : at::Tensor();
  const bool suits_kernel =
      !at::GradMode::is_enabled() &&
      !has_tangent({scored.logits, kept[kTemperatures], grads[0], entropy_grad});
  variable_list results(2);
  if (wants_temperatures || !suits_kernel) {
    const Derivatives derivatives(scored, kept[kNormalizers]);
    if (wants_temperatures) {
      const at::Tensor& temperatures = kept[kTemperatures];
      results[1] = at::sum_to(derivatives.temperature_gradient({grads[0], entropy_grad}),
                              temperatures.sym_sizes())
                       .to(temperatures.options());
    }
    if (wants_logits && !suits_kernel) {
      results[0] = derivatives.logits_gradient({grads[0], entropy_grad})
                       .expand_as(scored.logits)
                       .to(scored.logits.scalar_type());
    }
  }
  if (wants_logits && suits_kernel) {
    results[0] = detail::log_prob_backward(scored, kept[kNormalizers], grads[0], entropy_grad);
  }
  return results;
}

class LogProbBackward : public torch::autograd::Node {
 public:
  LogProbBackward(const ScoredTokens& scored, const at::Tensor& normalizers)
      : temperature_(scored.temperature) {
    for (const at::Tensor& tensor :
         {scored.logits, scored.tokens, scored.temperatures.value_or(at::Tensor()),
          scored.mask.value_or(at::Tensor()), normalizers}) {
      // A rollout's tokens and masks often come from inference mode, and could not be saved.
      const bool is_inference = tensor.defined() && tensor.is_inference();
      kept_.emplace_back(is_inference ? tensor.clone() : tensor, /*is_output=*/false);
    }
  }

  [[nodiscard]] std::string name() const override { return "LogProbBackward"; }

  void release_variables() override {
    for (auto& each : kept_) {
      each.reset_data();
    }
  }

  void compiled_args(CompiledNodeArgs& args) const override {
    args.collect(kept_, /*is_output=*/false);
    args.collect(temperature_);
  }

  variable_list apply_with_saved(const variable_list& grads, SwapSavedVariables& saved) override {
    const auto formula = [](const variable_list& grads, const ivalue_list& arguments) {
      variable_list kept;
      for (int i = 0; i < kKeptCount; ++i) {
        kept.push_back(arguments[i].isNone() ? at::Tensor() : arguments[i].toTensor());
      }
      return log_prob_gradients(grads, kept, arguments[kKeptCount].toDouble(),
                                arguments[kKeptCount + 1].toBool(),
                                arguments[kKeptCount + 2].toBool());
    };
    saved.before(kept_);
    ivalue_list arguments;
    for (const at::Tensor& tensor : unpack()) {
      arguments.emplace_back(detail::if_defined(tensor));
    }
    arguments.insert(arguments.end(),
                     {temperature_, task_should_compute_output(0), task_should_compute_output(1)});
    variable_list results = add_to_graph(*this, saved, formula, grads, arguments);
    saved.after(kept_);
    return results;
  }

 protected:
  variable_list apply(variable_list&& grads) override {
    return log_prob_gradients(grads, unpack(), temperature_, task_should_compute_output(0),
                              task_should_compute_output(1));
  }

 private:
  [[nodiscard]] variable_list unpack() const {
    return c10::fmap(kept_, [](const auto& each) { return each.unpack(); });
  }

  std::vector<torch::autograd::SavedVariable> kept_;
  double temperature_;
};

void set_tangents(const variable_list& scores, ScoredTokens scored, const at::Tensor& normalizers) {
  const auto take_tangent = [](at::Tensor& dual) {
    at::Tensor tangent = dual._fw_grad(/*level=*/0);
    dual = tangent.defined() ? dual._fw_primal(/*level=*/0) : dual;
    return tangent;
  };
  const at::Tensor of_logits = take_tangent(scored.logits);
  const at::Tensor of_temperatures = scored.temperatures && scored.temperatures->defined()
                                         ? take_tangent(*scored.temperatures)
                                         : at::Tensor();
  const Derivatives derivatives(scored, normalizers);
  variable_list tangents(scores.size());
  const auto add = [&](const Derivatives::Pair& terms) {
    for (size_t i = 0; i < scores.size(); ++i) {
      tangents[i] = tangents[i].defined() ? tangents[i] + terms[i] : terms[i];
    }
  };
  if (of_logits.defined()) {
    add(derivatives.tangents_from_logits(of_logits));
  }
  if (of_temperatures.defined()) {
    add(derivatives.tangents_from_temperature(of_temperatures));
  }
  for (size_t i = 0; i < scores.size(); ++i) {
    scores[i]._set_fw_grad(tangents[i], /*level=*/0, /*is_inplace_op=*/false);
  }
}

template <bool checked>
std::vector<at::Tensor> log_prob_autograd(const at::Tensor& logits, const at::Tensor& tokens,
                                          double temperature,
                                          const std::optional<at::Tensor>& temperatures,
                                          const std::optional<at::Tensor>& mask, bool entropy) {
  ScoredTokens scored{logits, tokens, temperature, temperatures, mask};
  std::vector<at::Tensor> results = [&] {
    const at::AutoDispatchBelowADInplaceOrView guard;
    return detail::score_tokens(scored, entropy, checked);
  }();
  const variable_list scores(results.begin() + 1, results.end());
  const std::array inputs{logits, temperatures.value_or(at::Tensor())};
  if (torch::autograd::compute_requires_grad(at::TensorList(inputs))) {
    torch::autograd::set_history(scores, make_node<LogProbBackward>(inputs, scored, results[0]));
  }
  if (has_tangent(inputs)) {
    set_tangents(scores, std::move(scored), results[0]);
  }
  return results;
}

}  // namespace

TORCH_LIBRARY_IMPL(torch_paddle, Autograd, m) {
  m.impl("_log_prob", TORCH_FN(log_prob_autograd<true>));
  m.impl("_log_prob_unchecked", TORCH_FN(log_prob_autograd<false>));
}

}  // namespace torch_paddle::autograd
