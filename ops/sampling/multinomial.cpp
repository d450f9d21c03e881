#include "torch_paddle/multinomial.h"

#include <c10/util/safe_numerics.h>
#include <torch/library.h>

#include <limits>
#include <utility>

#include "kernels/cpu/sampling/multinomial/multinomial.h"
#include "ops/core/checks.h"
#include "ops/core/cpu.h"
#include "ops/core/random.h"
#include "ops/core/registration.h"
#include "ops/sampling/multinomial.h"

namespace torch_paddle {
namespace detail {

c10::SymDimVector check_multinomial(const at::Tensor& x, const c10::SymInt& num_samples,
                                    bool replacement, const std::optional<at::Tensor>& key,
                                    const std::optional<at::Generator>& generator) {
  check_readable("multinomial", "x", x);
  check_floating("multinomial", x);
  TORCH_CHECK_VALUE(x.dim() == 1 || x.dim() == 2,
                    "multinomial: x must be 1-D or 2-D, but it has shape ", x.sym_sizes());
  TORCH_CHECK_VALUE(expect_true(num_samples.sym_gt(0)),
                    "multinomial: num_samples must be positive, but it is ", num_samples);
  const c10::SymInt rows = x.dim() == 2 ? x.sym_size(0) : 1;
  const c10::SymInt categories = x.sym_size(-1);
  const c10::SymBool no_rows = rows.sym_eq(0);
  TORCH_CHECK_VALUE(expect_true(no_rows | categories.sym_gt(0)),
                    "multinomial: x must have at least one category, but it has shape ",
                    x.sym_sizes());
  TORCH_CHECK_VALUE(replacement || expect_true(no_rows | num_samples.sym_le(categories)),
                    "multinomial: cannot draw ", num_samples, " samples without replacement from ",
                    categories, " categories");
  // The limits are not worth a guard on a symbolic size: the call that runs checks them.
  TORCH_CHECK_VALUE(categories.maybe_as_int().value_or(0) <= kernels::kMaxCategories,
                    "multinomial: x may have at most 2^38 categories, but it has ", categories);
  constexpr int64_t kMaxResults = std::numeric_limits<int64_t>::max() / sizeof(int64_t);
  int64_t results = 0;
  TORCH_CHECK_VALUE(!c10::mul_overflows(rows.maybe_as_int().value_or(1),
                                        num_samples.maybe_as_int().value_or(1), &results) &&
                        results <= kMaxResults,
                    "multinomial: a result of ", rows, " x ", num_samples,
                    " samples is too large to index");
  check_randomness("multinomial", x, rows, key, generator);
  return x.dim() == 2 ? c10::SymDimVector{rows, num_samples} : c10::SymDimVector{num_samples};
}

at::Tensor with_contiguous_rows(const at::Tensor& x) {
  if (x.stride(-1) == 1 || x.size(-1) == 1) {
    return x;
  }
  // One strided row that is expanded into a batch needs only one copy.
  return x.dim() == 2 && x.stride(0) == 0 ? x[0].contiguous().expand_as(x) : x.contiguous();
}

kernels::MultinomialArgs multinomial_args(const at::Tensor& weights, bool replacement,
                                          const kernels::KeySource& keys, const at::Tensor& out) {
  return {.type = kernel_type(weights),
          .weights = weights.const_data_ptr(),
          .rows = weights.dim() == 2 ? weights.size(0) : 1,
          .row_stride = weights.stride(0),
          .categories = weights.size(-1),
          .samples = out.size(-1),
          .replacement = replacement,
          .keys = keys,
          .out = out.mutable_data_ptr<int64_t>()};
}

void throw_bad_row(const at::Tensor& x, const at::Tensor& out) {
  const int64_t categories = x.size(-1);
  const int64_t index = first_true(out.select(-1, 0).eq(categories));
  const at::Tensor row = x.dim() == 2 ? x[index] : x;
  const at::Tensor invalid =
      row.ge(0).logical_and_(row.lt(std::numeric_limits<double>::infinity())).logical_not_();
  TORCH_CHECK_VALUE(!invalid.any().item<bool>(), "multinomial: ",
                    describe_element("x", x, (index * categories) + first_true(invalid)),
                    "; weights must be finite and non-negative");
  const std::string name = element_name("x", x.sizes().slice(0, x.dim() - 1), index);
  const auto positive = row.count_nonzero().item<int64_t>();
  TORCH_CHECK_VALUE(positive > 0, "multinomial: ", name,
                    " is all zeros; at least one weight must be positive");
  C10_THROW_ERROR(ValueError, c10::str("multinomial: ", name, " has ", positive, " non-zero weight",
                                       positive == 1 ? "" : "s", ", too few for ", out.size(-1),
                                       " samples without replacement"));
}

}  // namespace detail

namespace {

using MultinomialSignature = at::Tensor(const at::Tensor&, c10::SymInt, bool,
                                        const std::optional<at::Tensor>&,
                                        std::optional<at::Generator>);

template <bool checked>
at::Tensor multinomial_cpu(const at::Tensor& x, int64_t num_samples, bool replacement,
                           const std::optional<at::Tensor>& key,
                           std::optional<at::Generator> generator) {
  const auto shape = detail::check_multinomial(x, num_samples, replacement, key, generator);
  at::Tensor out = detail::cpu_result(c10::asIntArrayRefUnchecked(shape), at::kLong);
  if (out.numel() == 0) {
    return out;
  }
  const at::Tensor weights = detail::with_contiguous_rows(x);
  const auto args = detail::multinomial_args(weights, replacement,
                                             detail::cpu_keys("multinomial", key, generator), out);
  const bool all_good = kernels::cpu::visit_isa(detail::cpu_isa(), [&]<kernels::cpu::Isa isa> {
    return kernels::cpu::multinomial<isa>(args, detail::cpu_threads());
  });
  if (checked && !all_good) {
    detail::throw_bad_row(x, out);
  }
  return out;
}

at::Tensor multinomial_meta(const at::Tensor& x, c10::SymInt num_samples, bool replacement,
                            const std::optional<at::Tensor>& key,
                            std::optional<at::Generator> generator) {
  return x.new_empty_symint(detail::check_multinomial(x, num_samples, replacement, key, generator),
                            at::kLong);
}

}  // namespace

at::Tensor multinomial(const at::Tensor& x, c10::SymInt num_samples, bool replacement,
                       const std::optional<at::Tensor>& key,
                       std::optional<at::Generator> generator) {
  static const auto op = detail::find_operator<MultinomialSignature>("torch_paddle::multinomial");
  return op.call(x, std::move(num_samples), replacement, key, std::move(generator));
}

at::Tensor multinomial_unchecked(const at::Tensor& x, c10::SymInt num_samples, bool replacement,
                                 const std::optional<at::Tensor>& key,
                                 std::optional<at::Generator> generator) {
  static const auto op =
      detail::find_operator<MultinomialSignature>("torch_paddle::multinomial_unchecked");
  return op.call(x, std::move(num_samples), replacement, key, std::move(generator));
}

TORCH_LIBRARY_FRAGMENT(torch_paddle, m) {
  detail::define_sampler(m, "multinomial",
                         "(Tensor x, SymInt num_samples=1, bool replacement=False, "
                         "Tensor? key=None, *, Generator? generator=None) -> Tensor");
}

TORCH_LIBRARY_IMPL(torch_paddle, CPU, m) {
  m.impl("multinomial", TORCH_FN(multinomial_cpu<true>));
  m.impl("multinomial_unchecked", TORCH_FN(multinomial_cpu<false>));
}

TORCH_LIBRARY_IMPL(torch_paddle, Meta, m) {
  m.impl("multinomial", TORCH_FN(multinomial_meta));
  m.impl("multinomial_unchecked", TORCH_FN(multinomial_meta));
}

}  // namespace torch_paddle
