// A radix select for the value at which a row's top tokens reach a count or a mass.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/cuda/sampling/logits/grid_passes.h"
#include "kernels/cuda/sampling/logits/row_cta.cuh"

namespace torch_paddle::kernels::cuda {

// The cut is in [low, high], and the tokens above `high` fall short of the target by `missing`.
template <class Real>
struct CutSearch {
  using Distance = std::make_unsigned_t<Ordinal<Real>>;

  Real low;
  Real high;
  uint64_t missing;
  // Of the tokens in [low, high], once a round has found them, or zero if they fall short too.
  uint64_t mass = 0;

  [[nodiscard]] __device__ __forceinline__ Distance depth(Real value) const {
    return static_cast<Distance>(to_ordinal(high)) - static_cast<Distance>(to_ordinal(value));
  }

  [[nodiscard]] __device__ __forceinline__ Real at_depth(Distance depth) const {
    return from_ordinal<Real>(
        static_cast<Ordinal<Real>>(static_cast<Distance>(to_ordinal(high)) - depth));
  }

  [[nodiscard]] __device__ __forceinline__ bool is_done() const { return mass == 0 || low == high; }

  // One histogram of the values that `for_each` passes to its argument, all in [low, high].
  template <class AnyQuantizer, class ForEach>
  __device__ __forceinline__ void narrow(RowCta& cta, const AnyQuantizer& quantizer,
                                         const ForEach& for_each) {
    const int shift = greater(bit_width(depth(low) | 1) - (bit_width(blockDim.x) - 1), 0);
    for_each([&](Real value) {
      const auto bin = static_cast<unsigned>(depth(value) >> shift);
      if constexpr (std::is_same_v<AnyQuantizer, CountTokens>) {
        cta.bins().count(bin);
      } else {
        cta.bins().add(bin, quantizer(value));
      }
    });
    __syncthreads();
    const uint64_t own = cta.bins().sum(threadIdx.x);
    cta.bins().clear(threadIdx.x);
    const Crossing crossing = cta.find_crossing(own, missing);
    mass = crossing.own;
    if (crossing.thread >= 0) {
      const Distance first = static_cast<Distance>(crossing.thread) << shift;
      low = at_depth(lesser(first + ((Distance{1} << shift) - 1), depth(low)));
      high = at_depth(first);
      missing -= crossing.before;
    }
  }

  // A first round, from the histogram that the whole grid has made. `high` is the row's top.
  __device__ __forceinline__ void enter_level(RowCta& cta, const Quantizer<Real>& quantizer,
                                              const uint64_t* levels) {
    const unsigned width = kLevels / blockDim.x;
    uint64_t own = 0;
    for (unsigned i = 0; i < width; ++i) {
      own += levels[(threadIdx.x * width) + i];
    }
    const Crossing crossing = cta.find_crossing(own, missing);
    const auto first = static_cast<int>(crossing.thread * width);
    const Distance begin = count_before(quantizer, first);
    low = at_depth(count_before(quantizer, first + static_cast<int>(width)) - 1);
    high = at_depth(begin);
    missing -= crossing.before;
  }

 private:
  // How many values from `high` down to `low` lie in the levels before `level`. The lanes of a warp
  // search together.
  [[nodiscard]] __device__ __forceinline__ Distance count_before(const Quantizer<Real>& quantizer,
                                                                 int level) const {
    Distance count = 0;
    for (Distance open = depth(low) + 1; open > 0;) {
      const Distance step = (open / kWarpSize) + 1;
      const Distance probe = ((warp_lane() + 1) * step) - 1;
      const bool is_before = probe < open && level_of(quantizer, at_depth(count + probe)) < level;
      const Distance passed = __popc(__ballot_sync(kWholeWarp, is_before)) * step;
      count += passed;
      open = lesser(open - passed, step - 1);
    }
    return count;
  }
};

}  // namespace torch_paddle::kernels::cuda
