// Controls how the shim runs kernels.
//
// Each thread is a coroutine. A warp runs as far ahead of the others as barriers allow, and a lane
// as far as warp operations allow, so a missing barrier shows in one of the two orders.
#pragma once

#include <cstdint>
#include <set>
#include <string>

namespace cuda_shim {

enum class Order : uint8_t { kForward, kReverse };

struct Settings {
  // Of CTAs in a grid, warps in a CTA and lanes in a warp.
  Order order = Order::kForward;
  // Plants a bug: the barrier at this "file:line" does nothing.
  std::string ignored_barrier;
};

Settings& settings();

// Every barrier that has been reached, as "file:line".
const std::set<std::string>& barriers_reached();

}  // namespace cuda_shim
