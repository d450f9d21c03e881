// Devices for which an operator has neither a kernel nor a form in ATen calls go through the CPU.
#include <torch/library.h>

#include "ops/bernoulli.h"
#include "ops/detail/bernoulli.h"
#include "ops/detail/checks.h"
#include "ops/detail/multinomial.h"
#include "ops/impl/matrix_rank.h"
#include "ops/multinomial.h"

namespace torch_paddle {
namespace {

using Generator = std::optional<at::Generator>;
using OptionalTensor = std::optional<at::Tensor>;

at::Tensor to_cpu(const char* op, const at::Tensor& x) {
  TORCH_CHECK_NOT_IMPLEMENTED(!x.is_cpu() && x.layout() == at::kStrided, op,
                              ": x must be a dense tensor, but its layout is ", x.layout());
  TORCH_WARN_ONCE("torch_paddle has no kernel for ", op, " on ", x.device().type(),
                  ", so the data makes a round trip through the CPU");
  return x.detach().cpu();
}

// The CPU kernel cannot use the device's generator, but can use a key that is drawn from it.
at::Tensor cpu_key(const at::Tensor& x, const OptionalTensor& key, const Generator& generator) {
  const at::Tensor* words = detail::given(key);
  return words == nullptr ? x.new_empty({2}, at::kLong).random_(generator).cpu() : words->cpu();
}

template <auto* on_cpu>
at::Tensor multinomial_via_cpu(const at::Tensor& x, c10::SymInt num_samples, bool replacement,
                               const OptionalTensor& key, Generator generator) {
  detail::check_multinomial(x, num_samples, replacement, key, generator);
  return on_cpu(to_cpu("multinomial", x), num_samples, replacement, cpu_key(x, key, generator),
                std::nullopt)
      .to(x.device());
}

template <auto* on_cpu>
at::Tensor bernoulli_via_cpu(const at::Tensor& x, std::optional<double> p,
                             const OptionalTensor& key, Generator generator) {
  detail::check_bernoulli(x, p, key, generator, /*checked=*/false);
  return on_cpu(to_cpu("bernoulli", x), p, cpu_key(x, key, generator), std::nullopt).to(x.device());
}

// Some devices have no float64, which the solver's path needs.
at::Tensor matrix_rank_via_cpu(const detail::RankCall& call) {
  const at::Tensor x = to_cpu("matrix_rank", call.x);
  detail::RankCall moved{x, call.hermitian, call.shape, call.absolute, call.relative};
  for (auto* tolerance : {&moved.absolute, moved.relative ? &*moved.relative : nullptr}) {
    if (tolerance != nullptr && tolerance->tensor.defined()) {
      tolerance->tensor = tolerance->tensor.cpu();
    }
  }
  return detail::matrix_rank_cpu(moved).to(call.x.device());
}

}  // namespace

TORCH_LIBRARY_IMPL(torch_paddle, CompositeExplicitAutograd, m) {
  m.impl("multinomial", TORCH_FN(multinomial_via_cpu<multinomial>));
  m.impl("multinomial_unchecked", TORCH_FN(multinomial_via_cpu<multinomial_unchecked>));
  m.impl("bernoulli", TORCH_FN(bernoulli_via_cpu<bernoulli>));
  m.impl("bernoulli_unchecked", TORCH_FN(bernoulli_via_cpu<bernoulli_unchecked>));
  detail::implement_matrix_rank<matrix_rank_via_cpu>(m);
}

}  // namespace torch_paddle
