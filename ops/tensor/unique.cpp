#include "torch_paddle/unique.h"

#include <ATen/ops/_unique2.h>
#include <ATen/ops/view_as_real.h>
#include <torch/library.h>

#include <array>
#include <bit>
#include <limits>
#include <string>

#include "ops/core/capture.h"
#include "ops/core/checks.h"
#include "ops/core/registration.h"
#include "ops/tensor/deduplicate.h"

namespace torch_paddle {
namespace {

using Results = std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor>;

// Returns the axis, counted from the front. Paddle does not look at that of an empty `x`.
std::optional<int64_t> check_unique(const at::Tensor& x, std::optional<int64_t> axis,
                                    at::ScalarType dtype) {
  detail::check_readable("unique", "x", x);
  TORCH_CHECK_NOT_IMPLEMENTED(dtype == at::kLong || dtype == at::kInt,
                              "unique: dtype must be int32 or int64, but it is ",
                              detail::dtype_name(dtype));
  if (TORCH_GUARD_OR_FALSE(x.sym_numel().sym_eq(0))) {
    return std::nullopt;
  }
  TORCH_CHECK_VALUE(!axis || x.dim() > 0, "unique: a 0-D x takes no axis, but axis is ",
                    axis.value_or(0));
  const auto dim =
      axis ? std::optional(detail::wrap_axis("unique", *axis, x.dim(), x)) : std::nullopt;
  const int64_t items = (dim ? x.sym_size(*dim) : x.sym_numel()).maybe_as_int().value_or(0);
  TORCH_CHECK_VALUE(dtype == at::kLong || items <= std::numeric_limits<int32_t>::max(),
                    "unique: dtype int32 cannot count ", items, " items; pass int64");
  return dim;
}

// A matrix of float32, float64, uint8, int32 or int64 whose rows order and equal as those of
// `slices` do.
at::Tensor comparable_rows(const at::Tensor& slices) {
  at::Tensor rows = slices.is_complex() ? at::view_as_real(slices) : slices;
  if (rows.scalar_type() == at::kUInt64) {
    rows = rows.view(at::kLong).bitwise_xor(std::numeric_limits<int64_t>::min());
  } else if (rows.scalar_type() == at::kUInt32) {
    rows = rows.to(at::kLong);
  } else if (rows.scalar_type() == at::kBool || rows.scalar_type() == at::kByte) {
    rows = rows.view(at::kByte);
  } else if (rows.element_size() < 4) {
    rows = rows.to(rows.is_floating_point() ? at::kFloat : at::kInt);
  }
  return rows.reshape({slices.size(0), -1});
}

at::Tensor select_slices(const at::Tensor& x, int64_t dim, const at::Tensor& index) {
  // As integers, because ATen cannot index every dtype.
  constexpr std::array kWords{at::kChar, at::kShort, at::kInt, at::kLong};
  const at::Tensor words = x.is_complex() ? x : x.view(kWords[std::countr_zero(x.itemsize())]);
  // index_select uses one thread for a 1-D tensor.
  const at::Tensor selected =
      x.dim() == 1 ? words.gather(0, index) : words.index_select(dim, index);
  return selected.view(x.scalar_type());
}

template <detail::Deduplicated (*deduplicate)(const at::Tensor& rows, detail::Wanted wanted)>
Results unique_by(const at::Tensor& x, bool return_index, bool return_inverse, bool return_counts,
                  std::optional<int64_t> axis, std::optional<at::ScalarType> index_type) {
  const at::ScalarType dtype = index_type.value_or(at::kLong);
  const std::optional<int64_t> dim = check_unique(x, axis, dtype);
  detail::refuse_capture("unique", "the number of values is read back to the host", x.device());
  const auto nothing = [&] { return x.new_empty({0}, dtype); };
  if (x.numel() == 0) {
    return {x.new_empty(x.sizes()), nothing(), nothing(), nothing()};
  }
  // ATen only counts these, which beats a search for them.
  if (x.scalar_type() == at::kBool && x.is_cpu() && !dim && !return_index) {
    const auto [values, inverse, counts] =
        at::_unique2(x, /*sorted=*/true, return_inverse, return_counts);
    return {values, nothing(), inverse.flatten().to(dtype), counts.to(dtype)};
  }
  const at::Tensor source = dim ? x.detach() : x.detach().reshape({-1});
  // Paddle swaps the axis to the front, which orders slices differently from moving it there.
  const at::Tensor rows = comparable_rows(source.transpose(0, dim.value_or(0)));
  const bool is_direct = source.dim() == 1 && rows.dtype() == x.dtype();
  const detail::Deduplicated distinct =
      deduplicate(rows, {is_direct, return_index || !is_direct, return_inverse, return_counts});
  return {is_direct ? distinct.values : select_slices(source, dim.value_or(0), distinct.first),
          return_index ? distinct.first.to(dtype) : nothing(),
          return_inverse ? distinct.inverse.to(dtype) : nothing(),
          return_counts ? distinct.counts.to(dtype) : nothing()};
}

// The shapes if every item were distinct. The fake kernel makes the unknown size symbolic.
Results unique_meta(const at::Tensor& x, bool return_index, bool return_inverse, bool return_counts,
                    std::optional<int64_t> axis, std::optional<at::ScalarType> index_type) {
  const at::ScalarType dtype = index_type.value_or(at::kLong);
  const std::optional<int64_t> dim = check_unique(x, axis, dtype);
  const c10::SymInt items = dim ? x.sym_size(*dim) : x.sym_numel();
  const auto indices = [&](bool wanted) { return x.new_empty_symint({wanted ? items : 0}, dtype); };
  const bool keeps_rank = dim || TORCH_GUARD_OR_FALSE(items.sym_eq(0));
  return {x.new_empty_symint(keeps_rank ? x.sym_sizes() : c10::SymIntArrayRef(items)),
          indices(return_index), indices(return_inverse), indices(return_counts)};
}

}  // namespace

Results unique(const at::Tensor& x, bool return_index, bool return_inverse, bool return_counts,
               std::optional<int64_t> axis, at::ScalarType dtype) {
  static const auto op = detail::find_operator<decltype(unique_meta)>("torch_paddle::unique");
  return op.call(x, return_index, return_inverse, return_counts, axis, dtype);
}

TORCH_LIBRARY_FRAGMENT(torch_paddle, m) {
  // No dtype means int64. AOTInductor cannot pass a dtype that equals a default.
  const std::string signature =
      "(Tensor x, bool return_index=False, bool return_inverse=False, bool return_counts=False, "
      "int? axis=None, ScalarType? dtype=None) -> (Tensor, Tensor, Tensor, Tensor)";
  m.def(("unique" + signature).c_str(),
        {at::Tag::pt2_compliant_tag, at::Tag::dynamic_output_shape, at::Tag::cudagraph_unsafe});
  m.impl("unique", c10::DispatchKey::CPU, TORCH_FN(unique_by<detail::deduplicate_on_cpu>));
  m.impl("unique", c10::DispatchKey::CUDA, TORCH_FN(unique_by<detail::deduplicate_by_aten>));
  m.impl("unique", c10::DispatchKey::CompositeExplicitAutograd,
         TORCH_FN(unique_by<detail::deduplicate_by_aten>));
  detail::refuse_nested(m, "unique");
  detail::fall_through(m, "unique", {c10::DispatchKey::Autograd});

  // C++ cannot make a size that depends on data, so unique's fake kernel is Python, and calls this.
  m.def(("_unique_shapes" + signature).c_str());
  detail::implement_composite(m, "_unique_shapes", unique_meta);
}

}  // namespace torch_paddle
