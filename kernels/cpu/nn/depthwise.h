// A convolution of each channel on its own, with its bias and activation, on channels-last images.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/cpu/runtime/isa.h"
#include "kernels/cpu/runtime/threads.h"

namespace torch_paddle::kernels::cpu {

enum class Activation : uint8_t { kNone, kRelu, kRelu6, kHardswish };

// A window is 3, 5 or 7 pixels wide, and moves across by 1 or 2.
constexpr int kMaxDepthwiseWindow = 7;
// One vector of the widest instruction set.
constexpr int kMinDepthwiseChannels = 16;

// The arrays hold a height and a width.
struct DepthwiseArgs {
  const float* x;     // [batch, height, width, channels]
  const float* taps;  // [window's height, window's width, channels]
  const float* bias;  // [channels]
  const float* fill;  // [channels]: what the padding holds
  float* out;
  int64_t batch;
  int64_t channels;
  std::array<int64_t, 2> size;
  std::array<int64_t, 2> out_size;
  std::array<int64_t, 2> window;
  std::array<int64_t, 2> stride;
  std::array<int64_t, 2> padding;
  Activation activation;
};

template <Isa isa>
void depthwise_conv2d(const DepthwiseArgs& args, const Threads& threads);

}  // namespace torch_paddle::kernels::cpu
