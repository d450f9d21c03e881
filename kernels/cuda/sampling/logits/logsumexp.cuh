// The sums that kernels/common/sampling/logits/logsumexp.h defines. A warp has a span, and each
// lane has a run of its columns.
#pragma once

#include "kernels/common/sampling/logits/logsumexp.h"
#include "kernels/cuda/sampling/logits/load.cuh"

namespace torch_paddle::kernels::cuda {

static_assert(kSpanColumns == kWarpSize * kTokenRun && kSpanLanes == kWarpSize);

// Every lane of a warp must make each call.
template <class Real>
class WarpSpan {
 public:
  // `top` is the span's maximum, which is finite.
  __device__ __forceinline__ WarpSpan(Real top, double temperature, bool with_entropy)
      : top_(top), scale_(span_scale(logit_scale(top, temperature))), with_entropy_(with_entropy) {}

  // This lane's runs must come in order.
  __device__ __forceinline__ void add(const Real* run) {
#pragma unroll
    for (int i = 0; i < kTokenRun; ++i) {
      add_token(columns_[i], scale_, run[i], with_entropy_);
    }
  }

  [[nodiscard]] __device__ __forceinline__ SpanSums<Real> sums() const {
    return span_sums(top_, scale_,
                     {.mass = add_by_halves(&Moments<Real>::mass),
                      .moment = with_entropy_ ? add_by_halves(&Moments<Real>::moment) : 0});
  }

 private:
  // A column's high bits are its lane, and its low bits its place in the run.
  [[nodiscard]] __device__ __forceinline__ Real add_by_halves(Real Moments<Real>::* part) const {
    Real sums[kTokenRun];
#pragma unroll
    for (int i = 0; i < kTokenRun; ++i) {
      sums[i] = add_lanes(columns_[i].*part);
    }
    static_assert(kTokenRun == 8);
    return ((sums[0] + sums[4]) + (sums[2] + sums[6])) +
           ((sums[1] + sums[5]) + (sums[3] + sums[7]));
  }

  Real top_;
  SpanScale<Real> scale_;
  bool with_entropy_;
  Moments<Real> columns_[kTokenRun] = {};
};

}  // namespace torch_paddle::kernels::cuda
