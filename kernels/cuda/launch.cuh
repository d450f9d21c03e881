// Launching a kernel, and finding a thread's work within the launch.
//
// A CUDA thread block is called a CTA throughout, because a block is a run of weights.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/common/portable.h"
#include "kernels/cuda/context.h"

namespace torch_paddle::kernels::cuda {

constexpr int kWarpSize = 32;
// For kernels whose threads do not synchronise. Small, so that short jobs still span the GPU.
constexpr int kGridThreads = 128;

template <class... Parameters>
void launch_ctas(const Context& context, int64_t ctas, int threads, void (*kernel)(Parameters...),
                 std::type_identity_t<Parameters>... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(lesser(ctas, context.max_grid)));
  config.blockDim = dim3(threads);
  config.stream = context.stream;
  context.check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

// For a kernel that loops from grid_thread() in steps of grid_threads().
template <class... Parameters>
void launch(const Context& context, int64_t threads, void (*kernel)(Parameters...),
            std::type_identity_t<Parameters>... arguments) {
  launch_ctas(context, ceil_div(threads, kGridThreads), kGridThreads, kernel, arguments...);
}

__device__ __forceinline__ int64_t grid_thread() {
  return (int64_t{blockIdx.x} * blockDim.x) + threadIdx.x;
}

__device__ __forceinline__ int64_t grid_threads() {
  return int64_t{gridDim.x} * blockDim.x;
}

struct Position {
  int64_t row;
  int64_t column;
};

// A 64-bit division takes about a hundred instructions, so the first row goes without.
__device__ __forceinline__ Position position_of(int64_t index, int64_t columns) {
  if (index < columns) {
    return {.row = 0, .column = index};
  }
  const int64_t row = index / columns;
  return {.row = row, .column = index - (row * columns)};
}

// Threads may race to store the same value.
__device__ __forceinline__ void report_fault(int* fault) {
  if (fault != nullptr) {
    *fault = 1;
  }
}

}  // namespace torch_paddle::kernels::cuda
