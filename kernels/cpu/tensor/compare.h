#pragma once

#include <cstdint>

#include "kernels/cpu/runtime/isa.h"

namespace torch_paddle::kernels::cpu {

// The other two orderings are these with the operands swapped.
enum class Relation : uint8_t { kLess, kLessEqual, kEqual, kNotEqual };

// `step` is in elements.
template <class T>
struct Operand {
  const T* data;
  int64_t step;
};

// T is float, double, BFloat16, uint8_t, int32_t or int64_t, or std::complex if nothing is ordered.
template <Isa isa, class T>
void compare(Relation relation, Operand<T> x, Operand<T> y, int64_t count, bool* out,
             int64_t out_step);

}  // namespace torch_paddle::kernels::cpu
