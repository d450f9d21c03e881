#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "kernels/common/portable.h"

namespace torch_paddle::kernels::cpu {

// A hint for memory that is about to be written for the first time. Faulting in a large array page
// by page takes several times as long as filling it.
void prefer_huge_pages(void* address, size_t bytes);

// Uninitialised memory.
template <class T>
using Scratch = std::unique_ptr<T[]>;

template <class T>
TORCH_PADDLE_INLINE Scratch<T> make_scratch(int64_t size) {
  if (size == 0) {
    return nullptr;
  }
  auto scratch = std::make_unique_for_overwrite<T[]>(size);
  prefer_huge_pages(scratch.get(), size * sizeof(T));
  return scratch;
}

}  // namespace torch_paddle::kernels::cpu
