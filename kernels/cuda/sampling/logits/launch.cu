// After the grid's passes, one CTA finishes each row.
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/sampling/logits/launch.h"
#include "kernels/cuda/sampling/logits/row.cuh"

namespace torch_paddle::kernels::cuda {
namespace {

// A thread has at most 128 registers, so an SM holds one full CTA or two half ones.
template <class Real, class Args>
__global__ void __launch_bounds__(kMostRowThreads, 1)
    finish_kernel(Args args, RowSummaries summaries, int* fault) {
  __shared__ RowCta::Shared for_cta;
  __shared__ typename TokenGroups<Real>::Shared for_groups;
  __shared__ Real candidates[kMostCandidates];
  const TokenRows& rows = args.rows;
  RowCta cta(for_cta);
  for (int64_t index = blockIdx.x; index < rows.count; index += gridDim.x) {
    const auto* maxima = static_cast<const Real*>(summaries.maxima);
    const TokenGroups<Real> groups(rows, index, maxima + (index * summaries.stride),
                                   kHoldsProbabilities<Args>, for_groups);
    const RowNeeds needs = plan_of(args).needs(rows.categories, index);
    const int64_t first_span = summaries.stride == 0 ? 0 : index * count_spans(rows.categories);
    const auto* span_sums = static_cast<const SpanSums<Real>*>(summaries.span_sums);
    const uint64_t* levels = summaries.levels;
    TokenRow<Real> row(
        groups, cta, candidates,
        levels != nullptr && needs.nucleus_at > 0 ? levels + (index * kLevels) : nullptr,
        span_sums != nullptr && needs.logsumexp_at > 0 ? span_sums + first_span : nullptr);
    if (!finish_row(row, args, index) && threadIdx.x == 0) {
      report_fault(fault);
    }
  }
}

template <class Args>
void run_job(const Args& args, const Context& context) {
  const TokenRows& rows = args.rows;
  const int groups = count_groups(rows.categories);
  // With more rows than SMs, two CTAs on each fill one another's waits.
  const int most = rows.count > context.multiprocessors ? kMostRowThreads / 2 : kMostRowThreads;
  int threads = kWarpSize;
  while (threads < lesser(groups, most)) {
    threads *= 2;
  }
  const RowSummaries summaries =
      groups > kMostOwnGroups ? summarize_rows(rows, plan_of(args), context) : RowSummaries{};
  launch_ctas(
      context, rows.count, threads,
      rows.type == FloatType::kDouble ? finish_kernel<double, Args> : finish_kernel<float, Args>,
      args, summaries, context.fault);
}

}  // namespace

void run_row_job(const RowJob& job, const Context& context) {
  std::visit([&](const auto& args) { run_job(args, context); }, job);
}

}  // namespace torch_paddle::kernels::cuda
