#include "ops/tensor/deduplicate.h"

#include <limits>

#include "kernels/cpu/tensor/unique/unique.h"
#include "ops/core/cpu.h"

namespace torch_paddle::detail {
namespace {

template <class T>
T* allocate_if(bool wanted, at::Tensor& tensor, int64_t size) {
  if (!wanted) {
    return nullptr;
  }
  tensor = cpu_result({size}, c10::CppTypeToScalarType<T>::value);
  return tensor.mutable_data_ptr<T>();
}

template <class T>
Deduplicated deduplicate_by_kernel(const at::Tensor& rows, Wanted wanted) {
  Deduplicated distinct;
  const auto allocate = [&](int64_t count) {
    return kernels::cpu::DistinctRows<T>{
        allocate_if<T>(wanted.values, distinct.values, count),
        allocate_if<int64_t>(wanted.first, distinct.first, count),
        allocate_if<int64_t>(wanted.counts, distinct.counts, count)};
  };
  kernels::cpu::unique<T>(
      {.data = rows.const_data_ptr<T>(),
       .rows = rows.size(0),
       .width = rows.size(1),
       .inverse = allocate_if<int64_t>(wanted.inverse, distinct.inverse, rows.size(0)),
       .allocate = allocate},
      cpu_threads());
  return distinct;
}

// Integers that order as `values` do, with one code for both zeros and the highest for every NaN.
// Sorts differ between devices in where they put -0 and a NaN whose sign bit is set.
at::Tensor to_codes(const at::Tensor& values) {
  if (!values.is_floating_point()) {
    return values;
  }
  const bool wide = values.element_size() == 8;
  const int64_t highest =
      wide ? std::numeric_limits<int64_t>::max() : std::numeric_limits<int32_t>::max();
  const at::Tensor bits = values.view(wide ? at::kLong : at::kInt);
  const at::Tensor sizes = bits.bitwise_and(highest);
  return sizes.where(bits.ge(0), sizes.neg()).masked_fill_(values.isnan(), highest);
}

// The rank of each element among the distinct ones.
at::Tensor dense_ranks(const at::Tensor& codes) {
  const auto [sorted, order] = codes.flatten().sort();
  const at::Tensor ranks = sorted.diff(1, 0, sorted.slice(0, 0, 1)).ne(0).cumsum(0);
  return ranks.new_empty(ranks.sizes()).scatter_(0, order, ranks).view(codes.sizes());
}

// One code for each row. Each round merges neighbouring columns, so wide rows take few sorts.
at::Tensor merge_columns(at::Tensor codes) {
  TORCH_CHECK_VALUE(codes.size(1) == 1 || codes.numel() <= std::numeric_limits<int32_t>::max(),
                    "unique: with an axis, x may have at most 2^31 - 1 elements on this device");
  while (codes.size(1) > 1) {
    codes = dense_ranks(codes.contiguous());
    const at::Tensor right = codes.slice(1, 1, std::nullopt, 2);
    codes = codes.slice(1, 0, std::nullopt, 2).mul(codes.numel());
    codes.slice(1, 0, right.size(1)).add_(right);
  }
  return codes.squeeze(1);
}

}  // namespace

Deduplicated deduplicate_on_cpu(const at::Tensor& rows, Wanted wanted) {
  switch (rows.scalar_type()) {
    case at::kFloat:
      return deduplicate_by_kernel<float>(rows.contiguous(), wanted);
    case at::kDouble:
      return deduplicate_by_kernel<double>(rows.contiguous(), wanted);
    case at::kByte:
      return deduplicate_by_kernel<uint8_t>(rows.contiguous(), wanted);
    case at::kInt:
      return deduplicate_by_kernel<int32_t>(rows.contiguous(), wanted);
    default:
      return deduplicate_by_kernel<int64_t>(rows.contiguous(), wanted);
  }
}

Deduplicated deduplicate_by_aten(const at::Tensor& rows, Wanted wanted) {
  const auto [sorted, order] =
      merge_columns(to_codes(rows)).sort(/*stable=*/true, /*dim=*/0, /*descending=*/false);
  const at::Tensor starts = sorted.ne(sorted.roll(1));
  starts.slice(0, 0, 1).fill_(true);
  if (rows.is_floating_point()) {
    starts.logical_or_(rows.isnan().any(1).index_select(0, order));
  }
  const at::Tensor positions = starts.nonzero().squeeze(1);
  Deduplicated distinct{.first = order.index_select(0, positions)};
  if (wanted.values) {
    distinct.values = rows.squeeze(1).index_select(0, distinct.first);
  }
  if (wanted.inverse) {
    distinct.inverse = order.new_empty(order.sizes()).scatter_(0, order, starts.cumsum(0).sub_(1));
  }
  if (wanted.counts) {
    distinct.counts = positions.diff(1, 0, std::nullopt, positions.new_full({1}, rows.size(0)));
  }
  return distinct;
}

}  // namespace torch_paddle::detail
