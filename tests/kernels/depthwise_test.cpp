// Every instruction set convolves as the definition does.
#include "kernels/cpu/nn/depthwise.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "tests/kernels/backends.h"

namespace torch_paddle::kernels::testing {
namespace {

using cpu::Activation;

double activated(double y, Activation activation) {
  switch (activation) {
    case Activation::kRelu:
      return std::max(y, 0.0);
    case Activation::kRelu6:
      return std::clamp(y, 0.0, 6.0);
    case Activation::kHardswish:
      return y * std::clamp(y + 3, 0.0, 6.0) / 6;
    default:
      return y;
  }
}

double by_definition(const cpu::DepthwiseArgs& args, int64_t index) {
  const int64_t channel = index % args.channels;
  const int64_t pixel = index / args.channels;
  const int64_t row = pixel / args.out_size[1];
  double sum = args.bias[channel];
  for (int64_t tap = 0; tap < args.window[0] * args.window[1]; ++tap) {
    const int64_t y =
        (row % args.out_size[0] * args.stride[0]) - args.padding[0] + (tap / args.window[1]);
    const int64_t x =
        (pixel % args.out_size[1] * args.stride[1]) - args.padding[1] + (tap % args.window[1]);
    const int64_t place = (((row / args.out_size[0] * args.size[0]) + y) * args.size[1]) + x;
    const bool is_inside = y >= 0 && y < args.size[0] && x >= 0 && x < args.size[1];
    sum += double{args.taps[(tap * args.channels) + channel]} *
           (is_inside ? args.x[(place * args.channels) + channel] : args.fill[channel]);
  }
  return activated(sum, args.activation);
}

TEST(DepthwiseTest, FollowsTheDefinition) {
  std::mt19937 engine(1);  // NOLINT(bugprone-random-generator-seed): a test must repeat
  const auto between = [&](int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(engine);
  };
  const auto values = [&](int64_t count) {
    std::vector<float> drawn(count);
    std::ranges::generate(drawn, [&] { return static_cast<float>(between(-999, 999)) / 512; });
    return drawn;
  };
  for (int round = 0; round < 48; ++round) {
    cpu::DepthwiseArgs args{};
    args.batch = between(1, 2);
    args.channels = between(cpu::kMinDepthwiseChannels, 41);
    args.window = {between(1, cpu::kMaxDepthwiseWindow), 3 + (2 * (round % 3))};
    args.stride = {between(1, 3), 1 + (round / 3 % 2)};
    args.activation = static_cast<Activation>(round / 6 % 4);
    for (const int dim : {0, 1}) {
      args.padding[dim] = between(0, 4);
      args.size[dim] =
          between(std::max<int64_t>(args.window[dim] - (2 * args.padding[dim]), 1), 19);
      args.out_size[dim] =
          ((args.size[dim] + (2 * args.padding[dim]) - args.window[dim]) / args.stride[dim]) + 1;
    }
    const auto x = values(args.batch * args.size[0] * args.size[1] * args.channels);
    const auto taps = values(args.window[0] * args.window[1] * args.channels);
    const auto bias = values(args.channels);
    const auto fill = values(args.channels);
    args.x = x.data();
    args.taps = taps.data();
    args.bias = bias.data();
    args.fill = fill.data();
    for_each_isa([&]<cpu::Isa isa>(const char* name) {
      std::vector<float> out(args.batch * args.out_size[0] * args.out_size[1] * args.channels);
      args.out = out.data();
      cpu::depthwise_conv2d<isa>(args, round % 5 == 0 ? several_threads() : cpu::Threads{});
      for (int64_t i = 0; i < std::ssize(out); ++i) {
        ASSERT_NEAR(out[i], by_definition(args, i), 1e-5) << name << ", round " << round;
      }
    });
  }
}

}  // namespace
}  // namespace torch_paddle::kernels::testing
