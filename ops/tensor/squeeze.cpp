#include "torch_paddle/squeeze.h"

#include <ATen/TensorSubclassLikeUtils.h>
#include <torch/headeronly/version.h>
#include <torch/library.h>

#include <algorithm>
#include <functional>

#include "ops/core/checks.h"
#include "ops/core/python_state.h"
#include "ops/core/registration.h"

namespace torch_paddle {
namespace {

at::Tensor insert_axes(const at::Tensor& x, at::IntArrayRef axis) {
  at::Tensor view = axis.empty() ? x.alias() : x;
  for (const int64_t position : axis) {
    view = view.unsqueeze(detail::wrap_axis("unsqueeze", position, view.dim() + 1, view));
  }
  return view;
}

void check_exportable(const at::Tensor& x, int64_t dim) {
  // Export takes every dynamic size to be at least 2, so only a higher bound is the user's.
  const bool is_settled = x.dim() == 0 || x.sym_size(dim).maybe_as_int() ||
                          TORCH_STATICALLY_KNOWN_TRUE(x.sym_size(dim).sym_gt(2));
  TORCH_CHECK_NOT_IMPLEMENTED(is_settled || !detail::is_exporting(), "squeeze: axis ", dim,
                              " has a dynamic size, and an exported graph cannot drop it only when "
                              "it is 1; pass only static axes, or give it a Dim with min=3");
}

at::Tensor drop_axes(const at::Tensor& x, at::OptionalIntArrayRef axis) {
  if (!axis || axis->empty()) {
    for (int64_t dim = 0; dim < x.dim(); ++dim) {
      check_exportable(x, dim);
    }
    return x.squeeze();
  }
  at::DimVector dims;
  for (const int64_t position : *axis) {
    const int64_t dim = detail::wrap_axis("squeeze", position, std::max<int64_t>(x.dim(), 1), x);
    if (std::ranges::find(dims, dim) == dims.end()) {
      check_exportable(x, dim);
      dims.push_back(dim);
    }
  }
#if TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 12
  // This torch's DTensor can drop only one dimension at a time.
  if (at::isTensorSubclassLike(x)) {
    std::ranges::sort(dims, std::greater{});
    at::Tensor view = x;
    for (const int64_t dim : dims) {
      view = view.squeeze(dim);
    }
    return view;
  }
#endif
  return x.squeeze(dims);
}

at::Tensor unsqueeze_composite(const at::Tensor& x, at::IntArrayRef axis) {
  return detail::with_argument_errors("unsqueeze", x, [&] { return insert_axes(x, axis); });
}

at::Tensor squeeze_composite(const at::Tensor& x, at::OptionalIntArrayRef axis) {
  return detail::with_argument_errors("squeeze", x, [&] { return drop_axes(x, axis); });
}

}  // namespace

at::Tensor unsqueeze(const at::Tensor& x, at::IntArrayRef axis) {
  static const auto op = detail::find_operator<decltype(unsqueeze)>("torch_paddle::unsqueeze");
  return op.call(x, axis);
}

at::Tensor squeeze(const at::Tensor& x, at::OptionalIntArrayRef axis) {
  static const auto op = detail::find_operator<decltype(squeeze)>("torch_paddle::squeeze");
  return op.call(x, axis);
}

// A view with kernels of its own could not be compiled.
TORCH_LIBRARY_FRAGMENT(torch_paddle, m) {
  detail::define_composite(m, "unsqueeze", "(Tensor(a) x, int[1] axis) -> Tensor(a)",
                           unsqueeze_composite);
  detail::define_composite(m, "squeeze", "(Tensor(a) x, int[1]? axis=None) -> Tensor(a)",
                           squeeze_composite);
}

}  // namespace torch_paddle
