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

template <class T>
__global__ void __launch_bounds__(kGridThreads, 1)
    gradient_kernel(LogProbBackwardArgs args, int64_t row_pieces) {
  const TokenRows& rows = args.rows;
  for (int64_t item = grid_thread() / kWarpSize; item < rows.count * row_pieces;
       item += grid_threads() / kWarpSize) {
    const auto [row, piece] = position_of(item, row_pieces);
    const int begin = (static_cast<int>(piece) * kPieceTokens) + (warp_lane() * kTokenRun);
    Wide<T> logits[kPieceSteps * kTokenRun];
    const T* values = row_values<T>(rows, row);
    const RowMask mask = row_mask(rows, row);
    load_tokens<kWarpTokens>(values, mask, begin, rows.categories, logits);
    const Normalizer normalizer = args.normalizers[row];
    const double temperature = setting_at(args.temperature, row);
    const int token =
        live_token(setting_at(args.tokens, row), normalizer.weight, temperature, rows.categories);
    auto gradient = coefficients_of<Wide<T>>(
        {normalizer, temperature, setting_at(args.logprob_grads, row),
         setting_at(args.entropy_grads, row), widen(values[greater(token, 0)])});
    if (token < 0 || !mask.allows(token)) {
      gradient.at_token = idle_gradient<Wide<T>>(normalizer.weight);
    }
#pragma unroll
    for (int step = 0; step < kPieceSteps; ++step) {
      const int first = begin + (step * kWarpTokens);
      T results[kTokenRun];
#pragma unroll
      for (int i = 0; i < kTokenRun; ++i) {
        const bool is_given = token < 0 || token == first + i;
        results[i] =
            narrow<T>(is_given ? gradient.at_token : gradient(logits[(step * kTokenRun) + i]));
      }
      store_run(static_cast<T*>(args.gradient) + (row * rows.categories), first, rows.categories,
                results);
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
