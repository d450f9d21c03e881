// How kernels reach the caller's thread pool without including torch.
#pragma once

#include <cstdint>
#include <functional>

#include "kernels/common/portable.h"
#include "kernels/cpu/runtime/float_mode.h"

namespace torch_paddle::kernels::cpu {

using RangeTask = std::function<void(int64_t begin, int64_t end)>;

// The default is the calling thread alone.
struct Threads {
  int count = 1;
  // Runs `task` over disjoint ranges that cover [0, size), at most ceil(size / grain) of them.
  void (*run)(int64_t size, int64_t grain, const RangeTask& task) = nullptr;
};

// `grain` is the largest size that is not worth dividing.
template <class Task>
void parallel_for(const Threads& threads, int64_t size, int64_t grain, const Task& task) {
  if (threads.count == 1 || size <= grain) {
    task(0, size);
    return;
  }
  threads.run(size, greater<int64_t>(grain, 1), [&task](int64_t begin, int64_t end) {
    const IeeeMode mode;
    task(begin, end);
  });
}

}  // namespace torch_paddle::kernels::cpu
