// Finds the distinct rows of a matrix, in lexicographic order.
#pragma once

#include <cstdint>
#include <functional>

#include "kernels/cpu/runtime/threads.h"

namespace torch_paddle::kernels::cpu {

// One element for each distinct row. Any of these may be null.
template <class T>
struct DistinctRows {
  T* values;       // only for rows of one element
  int64_t* first;  // its first row
  int64_t* counts;
};

// No extent is zero. NaN sorts last and equals nothing; -0 equals 0.
template <class T>
struct UniqueArgs {
  const T* data;  // contiguous
  int64_t rows;
  int64_t width;
  int64_t* inverse;  // each row's id among the distinct ones, or null if that is not wanted
  // Called once, on the calling thread.
  std::function<DistinctRows<T>(int64_t count)> allocate;
};

// T is float, double, uint8_t, int32_t or int64_t.
template <class T>
void unique(const UniqueArgs<T>& args, const Threads& threads);

}  // namespace torch_paddle::kernels::cpu
