#include "ops/tensor/relate.h"

#include <ATen/TensorIterator.h>
#include <ATen/ops/imag.h>
#include <ATen/ops/real.h>

#include <complex>
#include <limits>

#include "kernels/common/floats.h"
#include "kernels/cpu/runtime/scratch.h"
#include "ops/core/cpu.h"

namespace torch_paddle::detail {
namespace {

using kernels::cpu::Relation;

at::Tensor relate_by_aten(Relation relation, const at::Tensor& x, const at::Tensor& y) {
  if (relation == Relation::kEqual || relation == Relation::kNotEqual) {
    return relation == Relation::kEqual ? x.eq(y) : x.ne(y);
  }
  const auto ordered = [&](const at::Tensor& a, const at::Tensor& b) {
    return relation == Relation::kLess ? a.lt(b) : a.le(b);
  };
  if (!x.is_complex()) {
    return ordered(x, y);
  }
  // A NaN in either part makes a number unequal to itself, and unordered.
  return ordered(at::imag(x), at::imag(y))
      .where(at::real(x).eq(at::real(y)), at::real(x).lt(at::real(y)))
      .logical_and_(x.eq(x))
      .logical_and_(y.eq(y));
}

// ATen's own loops that give bool are not vectorised.
template <class T>
at::Tensor relate_by_kernel(Relation relation, const at::Tensor& x, const at::Tensor& y) {
  const auto kernel = kernels::cpu::visit_isa(
      cpu_isa(), []<kernels::cpu::Isa isa> { return &kernels::cpu::compare<isa, T>; });
  at::Tensor undefined;
  auto iterator = at::TensorIterator::comparison_op(undefined, x, y);
  kernels::cpu::prefer_huge_pages(iterator.data_ptr(0), iterator.numel());
  // The strides are those of the three tensors within a run, and then between runs.
  iterator.for_each([&](char** data, const int64_t* strides, int64_t length, int64_t runs) {
    // Short runs would cost more to start than to do, so the kernel goes across them.
    const bool across = length < 8 && runs > length;
    const int64_t* inner = across ? strides + 3 : strides;
    const int64_t* outer = across ? strides : strides + 3;
    for (int64_t line = 0; line < (across ? length : runs); ++line) {
      const auto start = [&](int i) { return data[i] + (line * outer[i]); };
      const auto operand = [&](int i) {
        return kernels::cpu::Operand<T>{reinterpret_cast<const T*>(start(i)),
                                        inner[i] / static_cast<int64_t>(sizeof(T))};
      };
      kernel(relation, operand(1), operand(2), across ? runs : length,
             reinterpret_cast<bool*>(start(0)), inner[0]);
    }
  });
  return iterator.output();
}

}  // namespace

at::Tensor relate(Relation relation, const at::Tensor& x, const at::Tensor& y) {
  // ATen orders none of the wider unsigned types. With the top bit flipped, int64 orders alike.
  if (at::isBarebonesUnsignedType(x.scalar_type())) {
    const auto flip = [](const at::Tensor& t) {
      return t.to(at::kLong).bitwise_xor(std::numeric_limits<int64_t>::min());
    };
    return relate_by_aten(relation, flip(x), flip(y));
  }
  const bool is_ordering = relation == Relation::kLess || relation == Relation::kLessEqual;
  const bool suits_kernel = is_plain_cpu(x) && is_plain_cpu(y) && !(is_ordering && x.is_complex());
  switch (suits_kernel ? x.scalar_type() : at::ScalarType::Undefined) {
    case at::kFloat:
      return relate_by_kernel<float>(relation, x, y);
    case at::kDouble:
      return relate_by_kernel<double>(relation, x, y);
    case at::kBFloat16:
      return relate_by_kernel<kernels::BFloat16>(relation, x, y);
    case at::kComplexFloat:
      return relate_by_kernel<std::complex<float>>(relation, x, y);
    case at::kComplexDouble:
      return relate_by_kernel<std::complex<double>>(relation, x, y);
    case at::kBool:
    case at::kByte:
      return relate_by_kernel<uint8_t>(relation, x, y);
    case at::kInt:
      return relate_by_kernel<int32_t>(relation, x, y);
    case at::kLong:
      return relate_by_kernel<int64_t>(relation, x, y);
    default:
      return relate_by_aten(relation, x, y);
  }
}

}  // namespace torch_paddle::detail
