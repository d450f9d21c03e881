#pragma once

#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/util/SmallVector.h>

#include "kernels/cuda/context.h"

namespace torch_paddle::detail {

bool is_capturing();

// One operator call on a CUDA device: it makes the device current, and lends kernels the current
// stream and memory from torch's caching allocator.
class CudaCall {
 public:
  // A `checked` call can read back whether a value was bad, so it refuses CUDA graph capture.
  CudaCall(const char* op, at::Device device, bool checked);
  CudaCall(const CudaCall&) = delete;
  CudaCall& operator=(const CudaCall&) = delete;
  ~CudaCall() = default;

  [[nodiscard]] const kernels::cuda::Context& context() const { return context_; }
  [[nodiscard]] at::Device device() const { return device_; }

  // Keeps `tensor` until the call ends. The allocator then reuses it only behind the queued work.
  const at::Tensor& keep(at::Tensor tensor) { return tensors_.emplace_back(std::move(tensor)); }

  // `tensor` itself if it is on the device, or else a copy that is kept. It never synchronises.
  at::Tensor on_device(const char* name, const at::Tensor& tensor);

  // Waits for the stream, unless the call is unchecked.
  [[nodiscard]] bool found_fault() const { return fault_.defined() && fault_.item<int>() != 0; }

 private:
  kernels::cuda::SortedRows sort(int64_t* values, int64_t rows, int64_t columns);

  const char* op_;
  at::Device device_;
  c10::cuda::CUDAGuard guard_;
  at::Tensor fault_;
  c10::SmallVector<c10::DataPtr, 4> scratch_;
  c10::SmallVector<at::Tensor, 2> tensors_;
  kernels::cuda::Context context_{};
};

}  // namespace torch_paddle::detail
