#include "ops/sampling/token_values.h"

#include <ATen/ScalarOps.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>

#include <limits>
#include <string_view>

#include "kernels/common/sampling/logits/gumbel_max.h"
#include "ops/core/checks.h"

namespace torch_paddle::detail {

at::Tensor unpack_mask(const at::Tensor& mask, const at::Tensor& logits) {
  at::Tensor local = mask.to(logits.device());
  if (mask.scalar_type() == at::kBool) {
    return local;
  }
  const at::Tensor shifts = at::arange(kernels::kGroupTokens, local.options());
  const at::Tensor bits =
      local.unsqueeze(-1).bitwise_right_shift(shifts).bitwise_and(1).flatten(-2);
  // Negative padding drops the spare bits.
  return at::constant_pad_nd_symint(bits, {0, logits.sym_size(-1) - bits.sym_size(-1)}).ne(0);
}

void throw_bad_logits(const TokenCall& call, const at::Tensor& is_bad) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  for (const auto& [name, tensor, number, integers, per_token] : call.settings) {
    if (integers) {
      continue;
    }
    const bool is_temperature = std::string_view(name) == "temperature";
    const at::Tensor values = tensor != nullptr ? tensor->detach() : at::scalar_to_tensor(number);
    const at::Tensor wide = values.to(at::kCPU, at::kDouble);
    const at::Tensor bad =
        wide.ge(0).logical_and_(wide.le(is_temperature ? kInfinity : 1)).logical_not_();
    TORCH_CHECK_VALUE(!bad.any().item<bool>(), call.op, ": ",
                      describe_element(name, values, first_true(bad)), "; it must be ",
                      is_temperature ? "zero or more" : "between 0 and 1");
  }
  const int64_t categories = call.x.size(-1);
  const int64_t index = first_true(is_bad);
  const std::string row_name = element_name("logits", is_bad.sizes(), index);
  const at::Tensor row = element_at(call.x.detach(), is_bad.sizes(), index);
  const at::Tensor bad = row.lt(kInfinity).logical_not_();
  if (call.mask != nullptr) {
    at::DimVector sizes(is_bad.sizes());
    sizes.push_back(call.mask->size(-1));
    const at::Tensor allowed =
        unpack_mask(element_at(call.mask->expand(sizes), is_bad.sizes(), index), row);
    TORCH_CHECK_VALUE(allowed.any().item<bool>(), call.op, ": the mask blocks every token of ",
                      row_name, "; it must allow at least one");
    bad.logical_and_(allowed);
  }
  TORCH_CHECK_VALUE(!bad.any().item<bool>(), call.op, ": ",
                    describe_element("logits", call.x, (index * categories) + first_true(bad)),
                    "; a logit must be finite, or -inf to mask its token");
  C10_THROW_ERROR(ValueError, c10::str(call.op, ": ", row_name, " is all -inf",
                                       call.mask != nullptr ? " where the mask allows it" : "",
                                       "; at least one token must be left unmasked"));
}

void check_tokens_in_range(const char* op, const char* name, const at::Tensor& tokens,
                           int64_t categories) {
  const at::Tensor is_past = tokens.to(at::kDouble).ge(categories).contiguous();
  TORCH_CHECK_VALUE(!is_past.any().item<bool>(), op, ": ",
                    describe_element(name, tokens.to(at::kDouble), first_true(is_past)),
                    "; a token must be below the number of categories, ", categories,
                    ", or negative for padding");
}

}  // namespace torch_paddle::detail
