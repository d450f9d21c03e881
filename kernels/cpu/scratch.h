#pragma once

#include <cstdint>
#include <memory>

namespace torch_paddle::kernels::cpu {

// Uninitialised memory. Pages that a kernel does not touch cost nothing.
template <class T>
using Scratch = std::unique_ptr<T[]>;

template <class T>
Scratch<T> make_scratch(int64_t size) {
  return size == 0 ? nullptr : std::make_unique_for_overwrite<T[]>(size);
}

}  // namespace torch_paddle::kernels::cpu
