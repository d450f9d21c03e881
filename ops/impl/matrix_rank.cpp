#include "ops/impl/matrix_rank.h"

#include <ATen/ExpandUtils.h>
#include <ATen/OpMathType.h>
#include <ATen/ops/real.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/detail/checks.h"

namespace torch_paddle::detail {
namespace {

// Past this many tolerances for each matrix, solving each once beats reducing it for each.
constexpr int64_t kMaxTolerancesPerMatrix = 16;

at::ScalarType real_type(const at::Tensor& x) {
  return c10::toRealValueType(at::toOpMathType(x.scalar_type()));
}

c10::SymDimVector check_matrices(const at::Tensor& x, bool hermitian, bool has_tol,
                                 bool has_atol_or_rtol) {
  TORCH_CHECK_VALUE(!has_tol || !has_atol_or_rtol,
                    "matrix_rank: pass either tol, or atol and rtol, not both");
  check_float_or_complex("matrix_rank", x);
  TORCH_CHECK_VALUE(x.dim() >= 2,
                    "matrix_rank: x must have at least 2 dimensions, but it has shape ",
                    x.sym_sizes());
  TORCH_CHECK_VALUE(
      !hermitian || holds(x.sym_size(-2).sym_eq(x.sym_size(-1)) | x.sym_numel().sym_eq(0)),
      "matrix_rank: hermitian=True needs square matrices, but x has shape ", x.sym_sizes());
  return c10::SymDimVector(x.sym_sizes().slice(0, x.dim() - 2));
}

// Paddle takes a number `tol` as a float32 whatever x is. That is followed only where a float32
// can hold it, because 0 or infinity in its place would give a plainly wrong rank.
double round_tol(double tol) {
  if (!(tol > 0)) {
    return 0;
  }
  const bool fits =
      tol >= std::numeric_limits<float>::min() && tol <= std::numeric_limits<float>::max();
  return fits ? static_cast<float>(tol) : tol;
}

double round_like(const at::Tensor& x, double number) {
  return real_type(x) == at::kFloat ? static_cast<float>(number) : number;
}

RankTolerance resolve(const RankCall& call, const RankTolerance& tolerance) {
  if (!tolerance.tensor.defined()) {
    return tolerance;
  }
  return {.tensor = at::real(tolerance.tensor.detach())
                        .to(real_type(call.x))
                        .to(call.x.device(), at::kDouble)
                        .expand_symint(call.shape)
                        .contiguous()};
}

kernels::Tolerance for_kernel(const RankTolerance& tolerance) {
  return {
      .values = tolerance.tensor.defined() ? tolerance.tensor.const_data_ptr<double>() : nullptr,
      .constant = tolerance.number};
}

// Of `x` broadcast to `shape`, with neighbouring dimensions merged where their strides allow.
std::optional<kernels::BatchLayout> batch_layout(const at::Tensor& x, at::IntArrayRef shape) {
  kernels::BatchLayout layout{.dims = 1, .sizes = {1}, .strides = {0}};
  int64_t dim = x.dim() - 3;
  for (auto size = shape.rbegin(); size != shape.rend(); ++size, --dim) {
    const int64_t stride = dim >= 0 && x.size(dim) != 1 ? x.stride(dim) : 0;
    int last = layout.dims - 1;
    if (*size == 1 || stride == layout.sizes[last] * layout.strides[last]) {
      layout.sizes[last] *= *size;
      continue;
    }
    last += layout.sizes[last] == 1 ? 0 : 1;
    if (last == kernels::BatchLayout::kMaxDims) {
      return std::nullopt;
    }
    layout.dims = last + 1;
    layout.sizes[last] = *size;
    layout.strides[last] = stride;
  }
  return layout;
}

}  // namespace

RankCall check_matrix_rank(const at::Tensor& x, std::optional<double> tol, bool hermitian,
                           std::optional<double> atol, std::optional<double> rtol) {
  RankCall call{.x = x,
                .hermitian = hermitian,
                .shape = check_matrices(x, hermitian, tol.has_value(), atol || rtol)};
  call.absolute.number = tol ? round_tol(*tol) : round_like(x, atol.value_or(0));
  if (tol || rtol) {
    call.relative = RankTolerance{.number = round_like(x, rtol.value_or(0))};
  }
  return call;
}

RankCall check_matrix_rank(const at::Tensor& x, const std::optional<at::Tensor>& tol,
                           bool hermitian, const std::optional<at::Tensor>& atol,
                           const std::optional<at::Tensor>& rtol) {
  RankCall call{.x = x,
                .hermitian = hermitian,
                .shape = check_matrices(x, hermitian, given(tol) != nullptr,
                                        given(atol) != nullptr || given(rtol) != nullptr)};
  const auto take = [&](const char* name, const at::Tensor& tensor) {
    check_on_cpu_or_with_x("matrix_rank", name, tensor, x);
    check_broadcast("matrix_rank", "the batch", call.shape, name, tensor.sym_sizes());
    call.shape = at::infer_size_symdimvector(call.shape, tensor.sym_sizes());
    return RankTolerance{.tensor = tensor};
  };
  if (const at::Tensor* tensor = given(tol)) {
    call.absolute = take("tol", *tensor);
    call.relative.emplace();
  }
  if (const at::Tensor* tensor = given(atol)) {
    call.absolute = take("atol", *tensor);
  }
  if (const at::Tensor* tensor = given(rtol)) {
    call.relative = take("rtol", *tensor);
  }
  return call;
}

RankTolerances resolve_tolerances(const RankCall& call) {
  const RankTolerance absolute = resolve(call, call.absolute);
  if (call.relative) {
    return {.absolute = absolute, .relative = resolve(call, *call.relative)};
  }
  const double epsilon = real_type(call.x) == at::kFloat ? std::numeric_limits<float>::epsilon()
                                                         : std::numeric_limits<double>::epsilon();
  const double standard = epsilon * static_cast<double>(std::max(call.x.size(-2), call.x.size(-1)));
  if (absolute.tensor.defined()) {
    return {.absolute = absolute,
            .relative = {.tensor = absolute.tensor.eq(0).to(at::kDouble).mul_(standard)}};
  }
  return {.absolute = absolute, .relative = {.number = absolute.number == 0 ? standard : 0}};
}

std::optional<kernels::MatrixRankArgs> rank_kernel_args(const RankCall& call,
                                                        const RankTolerances& tolerances,
                                                        const at::Tensor& out) {
  const at::Tensor& x = call.x;
  const int64_t matrices = x.numel() / (x.size(-2) * x.size(-1));
  const auto layout = batch_layout(x, out.sizes());
  if (x.is_complex() || !layout || out.numel() / matrices > kMaxTolerancesPerMatrix) {
    return std::nullopt;
  }
  // A wide matrix has the rank of its transpose.
  const int64_t row_dim = x.size(-2) >= x.size(-1) ? -2 : -1;
  const int64_t column_dim = -3 - row_dim;
  return kernels::MatrixRankArgs{.type = float_type("matrix_rank", x),
                                 .matrices = x.const_data_ptr(),
                                 .count = out.numel(),
                                 .batch = *layout,
                                 .rows = static_cast<int>(x.size(row_dim)),
                                 .columns = static_cast<int>(x.size(column_dim)),
                                 .row_stride = x.stride(row_dim),
                                 .column_stride = x.stride(column_dim),
                                 .hermitian = call.hermitian,
                                 .absolute = for_kernel(tolerances.absolute),
                                 .relative = for_kernel(tolerances.relative),
                                 .out = out.mutable_data_ptr<int64_t>()};
}

void throw_not_finite(const at::Tensor& x) {
  const int64_t index = first_true(x.isfinite().logical_not_());
  C10_THROW_ERROR(ValueError, c10::str("matrix_rank: the matrix ",
                                       element_name("x", x.sizes().slice(0, x.dim() - 2),
                                                    index / (x.size(-2) * x.size(-1))),
                                       " must be finite, but ", describe_element("x", x, index)));
}

}  // namespace torch_paddle::detail
