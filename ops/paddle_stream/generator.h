// How kernels that are registered for CustomRNGKeyId reach Paddle's stream.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <mutex>
#include <optional>

#include "kernels/cpu/runtime/float_mode.h"
#include "kernels/cpu/sampling/random/paddle_stream.h"

namespace torch_paddle::detail {

// The stream of a paddle_generator, for this thread alone while it lives.
class LockedStream {
 public:
  // Refuses another kind of generator, and a `target` device that is capturing a CUDA graph.
  LockedStream(const char* op, const std::optional<at::Generator>& generator, at::Device target);

  kernels::cpu::PaddleStream* operator->() const { return stream_; }

 private:
  kernels::cpu::PaddleStream* stream_;
  std::unique_lock<std::mutex> lock_;
  kernels::cpu::IeeeMode mode_;
};

// Paddle draws for float16 and bfloat16 in float32.
inline at::ScalarType drawn_type(const at::Tensor& tensor) {
  return c10::toRealValueType(tensor.scalar_type()) == at::kDouble ? at::kDouble : at::kFloat;
}

}  // namespace torch_paddle::detail
