// Plain loops, which the compiler vectorises for each instruction set.
#include "kernels/cpu/tensor/compare.h"

#include <complex>
#include <concepts>
#include <type_traits>

#include "kernels/common/floats.h"

namespace torch_paddle::kernels::cpu {
namespace TORCH_PADDLE_ISA {
namespace {

template <class T>
bool is_equal(T a, T b) {
  return a == b;
}

// Flags are integers and are combined without branches, so that the loops vectorise.
template <class Real>
bool is_equal(std::complex<Real> a, std::complex<Real> b) {
  return (int{a.real() == b.real()} & int{a.imag() == b.imag()}) != 0;
}

template <Relation relation, class T>
bool relate(T a, T b) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    return relate<relation>(widen(a), widen(b));
  } else if constexpr (relation == Relation::kEqual || relation == Relation::kNotEqual) {
    return is_equal(a, b) == (relation == Relation::kEqual);
  } else {
    return relation == Relation::kLess ? a < b : a <= b;
  }
}

template <Relation relation, class T>
void relate_all(Operand<T> x, Operand<T> y, int64_t count, bool* __restrict out, int64_t out_step) {
  const auto with_steps = [=](auto x_step, auto y_step, auto step) {
    for (int64_t i = 0; i < count; ++i) {
      out[i * step] = relate<relation>(x.data[i * x_step], y.data[i * y_step]);
    }
  };
  constexpr std::integral_constant<int64_t, 0> kZero;
  constexpr std::integral_constant<int64_t, 1> kOne;
  if (out_step == 1 && x.step == 1 && y.step == 1) {
    with_steps(kOne, kOne, kOne);
  } else if (out_step == 1 && x.step == 1 && y.step == 0) {
    with_steps(kOne, kZero, kOne);
  } else if (out_step == 1 && x.step == 0 && y.step == 1) {
    with_steps(kZero, kOne, kOne);
  } else {
    with_steps(x.step, y.step, out_step);
  }
}

}  // namespace
}  // namespace TORCH_PADDLE_ISA

template <Isa isa, class T>
void compare(Relation relation, Operand<T> x, Operand<T> y, int64_t count, bool* out,
             int64_t out_step) {
  using TORCH_PADDLE_ISA::relate_all;
  auto* loop = relation == Relation::kEqual ? relate_all<Relation::kEqual, T>
                                            : relate_all<Relation::kNotEqual, T>;
  if constexpr (std::totally_ordered<T>) {
    loop = relation == Relation::kLess ? relate_all<Relation::kLess, T> : loop;
    loop = relation == Relation::kLessEqual ? relate_all<Relation::kLessEqual, T> : loop;
  }
  loop(x, y, count, out, out_step);
}

constexpr Isa kIsa = Isa::TORCH_PADDLE_ISA;
using Complex64 = std::complex<float>;
using Complex128 = std::complex<double>;
template void compare<kIsa>(Relation, Operand<float>, Operand<float>, int64_t, bool*, int64_t);
template void compare<kIsa>(Relation, Operand<double>, Operand<double>, int64_t, bool*, int64_t);
template void compare<kIsa>(Relation, Operand<BFloat16>, Operand<BFloat16>, int64_t, bool*,
                            int64_t);
template void compare<kIsa>(Relation, Operand<uint8_t>, Operand<uint8_t>, int64_t, bool*, int64_t);
template void compare<kIsa>(Relation, Operand<int32_t>, Operand<int32_t>, int64_t, bool*, int64_t);
template void compare<kIsa>(Relation, Operand<int64_t>, Operand<int64_t>, int64_t, bool*, int64_t);
template void compare<kIsa>(Relation, Operand<Complex64>, Operand<Complex64>, int64_t, bool*,
                            int64_t);
template void compare<kIsa>(Relation, Operand<Complex128>, Operand<Complex128>, int64_t, bool*,
                            int64_t);

}  // namespace torch_paddle::kernels::cpu
