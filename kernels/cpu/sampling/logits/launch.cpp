// Divides rows of logits or probabilities among threads.
#include "kernels/cpu/sampling/logits/launch.h"

#include <algorithm>
#include <atomic>
#include <type_traits>
#include <vector>

#include "kernels/common/sampling/logits/plan.h"
#include "kernels/cpu/sampling/logits/row.h"
#include "kernels/cpu/sampling/logits/short_draws.h"

namespace torch_paddle::kernels::cpu {
namespace TORCH_PADDLE_ISA {
namespace {

// In units of the time to read one value.
constexpr int64_t kRowCost = 2048;
constexpr int64_t kThreadCost = int64_t{kSpanGrain} * kSpanTokens;

// Returns whether the row is good.
template <class Real, class Args>
[[gnu::noinline]] bool run_row(TokenRow<Real>& row, const Args& args, int64_t index) {
  if constexpr (std::is_same_v<Args, LogProbArgs>) {
    if (row.largest_token(args.tokens, index) < 0) {
      return finish_row(row, args, index);
    }
  }
  const SumsPlan plan = plan_of(args);
  const bool has_logprobs = plan.logprobs != Logprobs::kNone;
  row.open(index, has_logprobs ? plan.needs(args.rows.categories, index).logsumexp_at : 0,
           plan.with_entropy);
  if constexpr (kHoldsProbabilities<Args>) {
    row.refuse_negatives();
  }
  return finish_row(row, args, index);
}

struct RowRange {
  int64_t begin = 0;
  int64_t end = 0;
};

// Each thread starts on its own part of the rows, which its cache may hold. It then helps the
// others, because a row's cost depends on its values.
class RowQueue {
 public:
  RowQueue(const TokenRows& rows, int64_t threads)
      : batch_(rows.categories <= kMostShortLogits
                   ? int64_t{4} * kPackRows
                   : ceil_div(kThreadCost, kRowCost + rows.categories)),
        parts_(threads) {
    for (int64_t thread = 0; thread < threads; ++thread) {
      parts_[thread].next = rows.count * thread / threads;
      parts_[thread].end = rows.count * (thread + 1) / threads;
    }
  }

  // The range is empty once every row has been taken.
  RowRange take(int64_t thread) {
    for (int64_t i = 0; i < std::ssize(parts_); ++i) {
      Part& part = parts_[(thread + i) % std::ssize(parts_)];
      if (const int64_t begin = part.next.fetch_add(batch_); begin < part.end) {
        return {.begin = begin, .end = lesser(begin + batch_, part.end)};
      }
    }
    return {};
  }

 private:
  struct alignas(kCacheLine) Part {
    std::atomic<int64_t> next;
    int64_t end;
  };

  int64_t batch_;
  std::vector<Part> parts_;
};

template <class Real, class Args>
bool run_rows(const Args& args, RowQueue& queue, int64_t thread, const Threads& threads) {
  const TokenRows& rows = args.rows;
  TokenRow<Real> row(rows, threads);
  bool all_good = true;
  for (RowRange range; range = queue.take(thread), range.begin < range.end;) {
    auto [index, end] = range;
    if constexpr (requires(ShortLogits<Real> pack) { run_pack(pack, args); }) {
      for (; rows.categories <= kMostShortLogits && end - index >= kPackRows / 4;
           index += kPackRows) {
        ShortLogits<Real> pack(rows, index, end - index);
        for (uint32_t left = run_pack(pack, args); left != 0; left &= left - 1) {
          all_good &= run_row(row, args, index + std::countr_zero(left));
        }
      }
    }
    for (; index < end; ++index) {
      all_good &= run_row(row, args, index);
    }
  }
  return all_good;
}

template <class Args>
bool run_job(const Args& args, const Threads& threads) {
  const IeeeMode mode;
  const TokenRows& rows = args.rows;
  auto* run = rows.type == FloatType::kDouble ? run_rows<double, Args> : run_rows<float, Args>;
  // Whole rows need no synchronisation, so rows are split only if most threads would idle.
  const bool splits = 2 * rows.count <= threads.count && rows.categories > rows.count * kThreadCost;
  const int64_t worthwhile = ceil_div(rows.count * (kRowCost + rows.categories), 2 * kThreadCost);
  const int64_t busy = splits ? 1 : std::min({int64_t{threads.count}, rows.count, worthwhile});
  RowQueue queue(rows, busy);
  std::atomic<bool> all_good = true;
  parallel_for(threads, busy, 1, [&](int64_t thread, int64_t) {
    if (!run(args, queue, thread, splits ? threads : Threads{})) {
      all_good = false;
    }
  });
  return all_good;
}

}  // namespace
}  // namespace TORCH_PADDLE_ISA

template <>
bool run_row_job<Isa::TORCH_PADDLE_ISA>(const RowJob& job, const Threads& threads) {
  return std::visit([&](const auto& args) { return TORCH_PADDLE_ISA::run_job(args, threads); },
                    job);
}

}  // namespace torch_paddle::kernels::cpu
