#include "kernels/cpu/nn/depthwise.h"

#include "kernels/cpu/runtime/simd.h"

namespace torch_paddle::kernels::cpu {
namespace TORCH_PADDLE_ISA {
namespace {

using Floats = Vector<float>;

// Neighbouring results share most of their pixels. This many sums still leave registers for a row
// of taps.
constexpr int kTile = 8;

TORCH_PADDLE_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
#if defined(__x86_64__) && !defined(__AVX2__)
  return (a * b) + c;  // Rounding once would take several instructions.
#else
  return fused_multiply_add(a, b, c);
#endif
}

// NaN stays NaN.
template <Activation activation>
TORCH_PADDLE_INLINE Floats activate(Floats y) {
  constexpr Floats kZero{};
  if constexpr (activation == Activation::kRelu) {
    return larger_lanes(kZero, y);
  } else if constexpr (activation == Activation::kRelu6) {
    return smaller_lanes(kZero + 6, larger_lanes(kZero, y));
  } else if constexpr (activation == Activation::kHardswish) {
    const Floats gate = multiply_add(y, kZero + (1.0F / 6), kZero + 0.5F);
    return y * smaller_lanes(kZero + 1, larger_lanes(kZero, gate));
  } else {
    return y;
  }
}

template <Activation activation>
TORCH_PADDLE_INLINE void store_tile(const Floats (&sums)[kTile], int64_t count, float* out,
                                    int64_t step) {
#pragma GCC unroll 8
  for (int i = 0; i < kTile; ++i) {
    if (i < count) {
      store(out + (i * step), activate<activation>(sums[i]));
    }
  }
}

// The part of a tile's pixels that goes with one vector of channels. Any address may be prefetched.
template <int writes, int stride>
TORCH_PADDLE_INLINE void prefetch(const float* tile, int64_t channel) {
  const uintptr_t start = bit_cast<uintptr_t>(tile) + (channel * kTile * stride * sizeof(float));
  for (int byte = 0; byte < kTile * stride * kVectorBytes; byte += kCacheLine) {
    __builtin_prefetch(bit_cast<const void*>(start + byte), writes);
  }
}

// `row` counts the result's rows over the batch.
template <int window, int stride>
void convolve_row(const DepthwiseArgs& args, int64_t row) {
  constexpr int kSpan = ((kTile - 1) * stride) + window;
  const int64_t channels = args.channels;
  const int64_t rows = args.window[0];
  const auto [height, width] = args.size;
  const float* image = args.x + (row / args.out_size[0] * height * width * channels);
  const int64_t top = (row % args.out_size[0] * args.stride[0]) - args.padding[0];
  for (int64_t first = 0; first < args.out_size[1]; first += kTile) {
    // A pixel beyond the image is the padding's, so that no loop below has a case for edges.
    const float* pixels[kMaxDepthwiseWindow][kSpan];
    for (int64_t r = 0; r < rows; ++r) {
      const bool has_row = top + r >= 0 && top + r < height;
      for (int i = 0; i < kSpan; ++i) {
        const int64_t column = (first * stride) - args.padding[1] + i;
        pixels[r][i] = has_row && column >= 0 && column < width
                           ? image + ((((top + r) * width) + column) * channels)
                           : args.fill;
      }
    }
    const int64_t count = args.out_size[1] - first;
    float* out = args.out + (((row * args.out_size[1]) + first) * channels);
    for (int64_t next = 0; next < channels; next += kLanes<float>) {
      // The last vector overlaps the one before it.
      const auto channel = lesser<int64_t>(next, channels - kLanes<float>);
      // The processor cannot foresee steps of a whole pixel, so the next tile is fetched in order.
      prefetch<0, stride>(pixels[rows - 1][kSpan - 1], next);
      if (args.stride[0] > 1 && rows > 1) {
        prefetch<0, stride>(pixels[rows - 2][kSpan - 1], next);
      }
      prefetch<1, 1>(out + (lesser<int64_t>(count, kTile) * channels), next);
      Floats sums[kTile];
      for (Floats& sum : sums) {
        sum = load<Floats>(args.bias + channel);
      }
      const float* tap = args.taps + channel;
      for (int64_t r = 0; r < rows; ++r) {
        Floats taps[window];
#pragma GCC unroll 8
        for (int k = 0; k < window; ++k, tap += channels) {
          taps[k] = load<Floats>(tap);
        }
#pragma GCC unroll 32
        for (int i = 0; i < kSpan; ++i) {
          const auto pixel = load<Floats>(pixels[r][i] + channel);
#pragma GCC unroll 8
          for (int k = 0; k < window; ++k) {
            if (const int place = i - k;
                place >= 0 && place % stride == 0 && place / stride < kTile) {
              sums[place / stride] = multiply_add(pixel, taps[k], sums[place / stride]);
            }
          }
        }
      }
      switch (args.activation) {
        case Activation::kNone:
          store_tile<Activation::kNone>(sums, count, out + channel, channels);
          break;
        case Activation::kRelu:
          store_tile<Activation::kRelu>(sums, count, out + channel, channels);
          break;
        case Activation::kRelu6:
          store_tile<Activation::kRelu6>(sums, count, out + channel, channels);
          break;
        case Activation::kHardswish:
          store_tile<Activation::kHardswish>(sums, count, out + channel, channels);
          break;
      }
    }
  }
}

using RowFunction = void (*)(const DepthwiseArgs&, int64_t);

// By half of the window's width, and by the stride, each less 1.
constexpr RowFunction kRowFunctions[3][2] = {{convolve_row<3, 1>, convolve_row<3, 2>},
                                             {convolve_row<5, 1>, convolve_row<5, 2>},
                                             {convolve_row<7, 1>, convolve_row<7, 2>}};

}  // namespace
}  // namespace TORCH_PADDLE_ISA

template <>
void depthwise_conv2d<Isa::TORCH_PADDLE_ISA>(const DepthwiseArgs& args, const Threads& threads) {
  const IeeeMode mode;
  constexpr int64_t kGrain = 1 << 14;
  const auto convolve =
      TORCH_PADDLE_ISA::kRowFunctions[(args.window[1] / 2) - 1][args.stride[1] - 1];
  parallel_for(threads, args.batch * args.out_size[0], kGrain / (args.out_size[1] * args.channels),
               [&](int64_t begin, int64_t end) {
                 for (int64_t row = begin; row < end; ++row) {
                   convolve(args, row);
                 }
               });
}

}  // namespace torch_paddle::kernels::cpu
