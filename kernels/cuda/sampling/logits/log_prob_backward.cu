#include "kernels/common/sampling/logits/log_prob.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/sampling/logits/launch.h"
#include "kernels/cuda/sampling/logits/load.cuh"

namespace torch_paddle::kernels::cuda {
namespace {

// A warp has a piece of a row, which is long enough to pay for the row's float64 coefficients.
constexpr int kPieceSteps = 4;
constexpr int kWarpTokens = kWarpSize * kTokenRun;
constexpr int kPieceTokens = kPieceSteps * kWarpTokens;

static_assert(kGradientLanes == kWarpSize);

// Calls `visit(token, place)` in every lane, for each 32 of the row's given tokens. `token` counts
// from `begin`, and is negative unless it is in the piece that starts there.
template <class Visit>
__device__ __forceinline__ void for_each_given(const LogProbBackwardArgs& args, int64_t row,
                                               int begin, const Visit& visit) {
  for (int place = warp_lane(); place - warp_lane() < args.tokens.count; place += kWarpSize) {
    const int token =
        place < args.tokens.count ? args.tokens.at(row, place, args.rows.categories) : -1;
    visit(token - begin < kPieceTokens ? token - begin : -1, place);
  }
  __syncwarp();
}

// Overwrites the gradients of the given tokens in a piece of a live row. `sums` is the warp's own.
template <class T, class Real = Wide<T>>
__device__ __forceinline__ void write_given(const LogProbBackwardArgs& args,
                                            const GradientInputs& inputs, const Scale<Real>& scale,
                                            int64_t row, int begin, double* sums) {
  bool has_any = false;
  for_each_given(args, row, begin, [&](int token, int) {
    if (token >= 0) {
      sums[token] = 0;
      has_any = true;
    }
  });
  if (__ballot_sync(kWholeWarp, has_any) == 0) {
    return;
  }
  // The lanes take turns, so that a repeated token's gradients are added in order.
  for_each_given(args, row, begin, [&](int token, int place) {
    const double own =
        token >= 0 ? setting_at(args.logprob_grads, (row * args.tokens.count) + place) : 0;
    for (unsigned lanes = __ballot_sync(kWholeWarp, token >= 0); lanes != 0;) {
      if (pop_lowest(lanes) == warp_lane()) {
        sums[token] += own;
      }
      __syncwarp();
    }
  });
  const TokenRows& rows = args.rows;
  for_each_given(args, row, begin, [&](int token, int) {
    if (token >= 0 && row_mask(rows, row).allows(begin + token)) {
      const Real logit = widen(row_values<T>(rows, row)[begin + token]);
      static_cast<T*>(args.gradient)[(row * rows.categories) + begin + token] =
          narrow<T>(inputs.of_given(scale, logit, sums[token]));
    }
  });
}

template <class T>
__global__ void __launch_bounds__(kGridThreads, 1)
    gradient_kernel(LogProbBackwardArgs args, int64_t row_pieces) {
  __shared__ double sums[kGridThreads / kWarpSize][kPieceTokens];
  const TokenRows& rows = args.rows;
  for (int64_t item = grid_thread() / kWarpSize; item < rows.count * row_pieces;
       item += grid_threads() / kWarpSize) {
    const auto [row, piece] = position_of(item, row_pieces);
    const int begin = static_cast<int>(piece) * kPieceTokens;
    Wide<T> logits[kPieceSteps * kTokenRun];
    load_tokens<kWarpTokens>(row_values<T>(rows, row), row_mask(rows, row),
                             begin + (warp_lane() * kTokenRun), rows.categories, logits);
    const GradientInputs inputs{args.normalizers[row], setting_at(args.temperature, row),
                                add_lanes(lane_gradient(args, row, warp_lane())),
                                setting_at(args.entropy_grads, row)};
    const int own_token = args.tokens.largest(row, rows.categories, warp_lane(), kWarpSize);
    const bool is_live =
        inputs.is_live(from_rank<int>(warp_largest(to_rank(own_token))), rows.categories);
    const auto gradient = inputs.coefficients<Wide<T>>();
    const auto idle = idle_gradient<Wide<T>>(inputs.normalizer.weight);
#pragma unroll
    for (int step = 0; step < kPieceSteps; ++step) {
      T results[kTokenRun];
#pragma unroll
      for (int i = 0; i < kTokenRun; ++i) {
        results[i] = narrow<T>(is_live ? gradient(logits[(step * kTokenRun) + i]) : idle);
      }
      store_run(static_cast<T*>(args.gradient) + (row * rows.categories),
                begin + (step * kWarpTokens) + (warp_lane() * kTokenRun), rows.categories, results);
    }
    if (is_live) {
      // Its first barrier orders these stores before its own.
      write_given<T>(args, inputs, gradient.scale, row, begin, sums[threadIdx.x / kWarpSize]);
    }
  }
}

}  // namespace

void log_prob_backward(const LogProbBackwardArgs& args, const Context& context) {
  const int64_t row_pieces = ceil_div(args.rows.categories, kPieceTokens);
  visit_float_type(args.rows.type, [&]<class T> {
    launch(context, args.rows.count * row_pieces * kWarpSize, gradient_kernel<T>, args, row_pieces);
  });
}

}  // namespace torch_paddle::kernels::cuda
