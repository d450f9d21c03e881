#include "torch_paddle/bernoulli.h"

#include <torch/library.h>

#include <string>
#include <utility>

#include "kernels/cpu/sampling/bernoulli/bernoulli.h"
#include "ops/core/checks.h"
#include "ops/core/cpu.h"
#include "ops/core/random.h"
#include "ops/core/registration.h"
#include "ops/sampling/bernoulli.h"

namespace torch_paddle {
namespace detail {

constexpr const char* kProbabilityRule = "; probabilities must be between 0 and 1";

void check_bernoulli(const at::Tensor& x, std::optional<double> p,
                     const std::optional<at::Tensor>& key,
                     const std::optional<at::Generator>& generator, bool checked) {
  check_readable("bernoulli", "x", x);
  check_floating("bernoulli", x);
  // Paddle looks at p only when there is something to draw.
  TORCH_CHECK_INDEX(
      !checked || !p || kernels::is_probability(*p) || expect_true(x.sym_numel().sym_eq(0)),
      "bernoulli: p is ", format_number(p.value_or(0)), kProbabilityRule);
  check_randomness("bernoulli", x, x.dim() > 0 ? std::optional(x.sym_size(0)) : std::nullopt, key,
                   generator);
}

kernels::BernoulliArgs bernoulli_args(const at::Tensor& probabilities, std::optional<double> p,
                                      const kernels::KeySource& keys, const at::Tensor& out) {
  const int64_t rows = keys.per_row ? out.size(0) : 1;
  return {.type = kernel_type(out),
          .probabilities = p ? nullptr : probabilities.const_data_ptr(),
          .constant = p.value_or(0),
          .rows = rows,
          .row_length = out.numel() / rows,
          .keys = keys,
          .out = out.mutable_data_ptr()};
}

void throw_bad_probability(const at::Tensor& x, const at::Tensor& out) {
  C10_THROW_ERROR(
      IndexError,
      c10::str("bernoulli: ", describe_element("x", x, first_true(out.isnan())), kProbabilityRule));
}

}  // namespace detail

namespace {

using BernoulliSignature = at::Tensor(const at::Tensor&, std::optional<double>,
                                      const std::optional<at::Tensor>&,
                                      std::optional<at::Generator>);

template <bool checked>
at::Tensor bernoulli_cpu(const at::Tensor& x, std::optional<double> p,
                         const std::optional<at::Tensor>& key,
                         std::optional<at::Generator> generator) {
  detail::check_bernoulli(x, p, key, generator, checked);
  at::Tensor out = detail::cpu_result(x.sizes(), x.scalar_type());
  if (out.numel() == 0) {
    return out;
  }
  const at::Tensor probabilities = p ? x : x.contiguous();
  const auto args =
      detail::bernoulli_args(probabilities, p, detail::cpu_keys("bernoulli", key, generator), out);
  const bool all_good = kernels::cpu::visit_isa(detail::cpu_isa(), [&]<kernels::cpu::Isa isa> {
    return kernels::cpu::bernoulli<isa>(args, detail::cpu_threads());
  });
  if (checked && !all_good) {
    detail::throw_bad_probability(x, out);
  }
  return out;
}

template <bool checked>
at::Tensor bernoulli_meta(const at::Tensor& x, std::optional<double> p,
                          const std::optional<at::Tensor>& key,
                          std::optional<at::Generator> generator) {
  detail::check_bernoulli(x, p, key, generator, checked);
  return x.new_empty_symint(x.sym_sizes());
}

// A graph that holds `p` in a tensor serves all its values. A trial's outcome does not depend on
// the dtype, and float64 holds every `p`. It is optional because torch.ops would match None to a
// plain Tensor too.
template <bool checked>
at::Tensor bernoulli_by_tensor(const at::Tensor& x, const std::optional<at::Tensor>& maybe_p,
                               const std::optional<at::Tensor>& key,
                               std::optional<at::Generator> generator) {
  const auto draw = checked ? torch_paddle::bernoulli : bernoulli_unchecked;
  const at::Tensor p = maybe_p.value_or(at::Tensor());
  if (!p.defined()) {
    return draw(x, std::nullopt, key, std::move(generator));
  }
  detail::check_bernoulli(x, std::nullopt, key, generator, checked);
  detail::check_one_number("bernoulli", "p", p, x);
  if (detail::is_plain_cpu(p)) {
    return draw(x, p.item<double>(), key, std::move(generator));
  }
  const at::Tensor probabilities = x.new_ones({}, at::kDouble).mul(p.detach().reshape({}));
  return draw(probabilities.expand_symint(x.sym_sizes()), std::nullopt, key, std::move(generator))
      .to(x.scalar_type());
}

}  // namespace

at::Tensor bernoulli(const at::Tensor& x, std::optional<double> p,
                     const std::optional<at::Tensor>& key, std::optional<at::Generator> generator) {
  static const auto op = detail::find_operator<BernoulliSignature>("torch_paddle::bernoulli");
  return op.call(x, p, key, std::move(generator));
}

at::Tensor bernoulli_unchecked(const at::Tensor& x, std::optional<double> p,
                               const std::optional<at::Tensor>& key,
                               std::optional<at::Generator> generator) {
  static const auto op =
      detail::find_operator<BernoulliSignature>("torch_paddle::bernoulli_unchecked");
  return op.call(x, p, key, std::move(generator));
}

TORCH_LIBRARY_FRAGMENT(torch_paddle, m) {
  const std::string rest = "Tensor? key=None, *, Generator? generator=None) -> Tensor";
  detail::define_random_schema(m, "bernoulli.Tensor(Tensor x, Tensor? p, " + rest,
                               {at::Tag::cudagraph_unsafe});
  detail::implement_composite(m, "bernoulli.Tensor", bernoulli_by_tensor<true>);
  detail::define_random_schema(m, "bernoulli_unchecked.Tensor(Tensor x, Tensor? p, " + rest);
  detail::implement_composite(m, "bernoulli_unchecked.Tensor", bernoulli_by_tensor<false>);
  detail::define_sampler(m, "bernoulli", "(Tensor x, float? p=None, " + rest);
}

TORCH_LIBRARY_IMPL(torch_paddle, CPU, m) {
  m.impl("bernoulli", TORCH_FN(bernoulli_cpu<true>));
  m.impl("bernoulli_unchecked", TORCH_FN(bernoulli_cpu<false>));
}

TORCH_LIBRARY_IMPL(torch_paddle, Meta, m) {
  m.impl("bernoulli", TORCH_FN(bernoulli_meta<true>));
  m.impl("bernoulli_unchecked", TORCH_FN(bernoulli_meta<false>));
}

}  // namespace torch_paddle
