// Plain loops, which the compiler vectorises for each instruction set.
#include "kernels/cpu/compare.h"

#include <cmath>
#include <type_traits>

namespace torch_paddle::kernels::cpu {
namespace TORCH_PADDLE_ISA {
namespace {

template <Relation relation, class T>
bool relate(T a, T b) {
  if constexpr (relation == Relation::kLess) {
    return a < b;
  } else if constexpr (relation == Relation::kLessEqual) {
    return a <= b;
  } else if constexpr (relation == Relation::kNotEqual) {
    return !relate<Relation::kEqual>(a, b);
  } else if constexpr (std::is_floating_point_v<T>) {
    // As a float the tolerance rounds up, so no difference falls between it and the exact one.
    return static_cast<bool>(int{a == b} | int{std::abs(a - b) < T{kEqualityTolerance}});
  } else {
    return a == b;
  }
}

template <Relation relation, class T>
void relate_all(Operand<T> x, Operand<T> y, int64_t count, bool* __restrict out) {
  const auto with_steps = [&](auto x_step, auto y_step) {
    for (int64_t i = 0; i < count; ++i) {
      out[i] = relate<relation>(x.data[i * x_step], y.data[i * y_step]);
    }
  };
  constexpr std::integral_constant<int64_t, 0> kZero;
  constexpr std::integral_constant<int64_t, 1> kOne;
  if (x.step == 1 && y.step == 1) {
    with_steps(kOne, kOne);
  } else if (x.step == 1 && y.step == 0) {
    with_steps(kOne, kZero);
  } else if (x.step == 0 && y.step == 1) {
    with_steps(kZero, kOne);
  } else {
    with_steps(x.step, y.step);
  }
}

}  // namespace
}  // namespace TORCH_PADDLE_ISA

template <Isa isa, class T>
void compare(Relation relation, Operand<T> x, Operand<T> y, int64_t count, bool* out) {
  using TORCH_PADDLE_ISA::relate_all;
  switch (relation) {
    case Relation::kLess:
      relate_all<Relation::kLess>(x, y, count, out);
      break;
    case Relation::kLessEqual:
      relate_all<Relation::kLessEqual>(x, y, count, out);
      break;
    case Relation::kEqual:
      relate_all<Relation::kEqual>(x, y, count, out);
      break;
    case Relation::kNotEqual:
      relate_all<Relation::kNotEqual>(x, y, count, out);
      break;
  }
}

constexpr Isa kIsa = Isa::TORCH_PADDLE_ISA;
template void compare<kIsa>(Relation, Operand<float>, Operand<float>, int64_t, bool*);
template void compare<kIsa>(Relation, Operand<double>, Operand<double>, int64_t, bool*);
template void compare<kIsa>(Relation, Operand<int32_t>, Operand<int32_t>, int64_t, bool*);
template void compare<kIsa>(Relation, Operand<int64_t>, Operand<int64_t>, int64_t, bool*);

}  // namespace torch_paddle::kernels::cpu
