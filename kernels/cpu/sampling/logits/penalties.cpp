#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include "kernels/cpu/sampling/logits/launch.h"

namespace torch_paddle::kernels::cpu {
namespace {

const int64_t* list_of(const TokenLists& lists, int64_t row) {
  return lists.tokens + batch_offset(lists.batch, row);
}

template <class Real>
bool is_good_row(const PenalizeArgs& args, int64_t row) {
  // The sign bit is set where a token is neither padding nor below the number of categories.
  uint64_t signs = 0;
  for (const TokenLists* lists : {&args.output, &args.prompt}) {
    std::for_each_n(list_of(*lists, row), lists->length, [&](uint64_t token) {
      signs |= ~token & (static_cast<uint64_t>(args.categories) - 1 - token);
    });
  }
  return signs >> 63 == 0 && penalties_at<Real>(args, row).are_valid();
}

template <class T>
void penalize_rows(const PenalizeArgs& args, int64_t begin, int64_t end) {
  // Spare slots save mispredicted branches.
  const int bits = table_bits(args) + 1;
  std::vector<TokenCount> table(size_t{1} << bits);
  std::vector<uint32_t> used(table.size() / 4);
  for (int64_t row = begin; row < end; ++row) {
    T* logits = static_cast<T*>(args.logits) + batch_offset(args.batch, row);
    size_t distinct = 0;
    for (const TokenLists* lists : {&args.output, &args.prompt}) {
      const uint32_t weight = lists == &args.output ? 1 : 0;
      std::for_each_n(list_of(*lists, row), lists->length, [&](int64_t given) {
        if (given < 0) {
          return;
        }
        __builtin_prefetch(logits + (given * args.stride), /*rw=*/1);
        const auto token = static_cast<uint32_t>(given);
        uint32_t slot = first_slot(token, bits);
        // One comparison serves for both, because kEmpty wraps around to zero.
        while (lesser(table[slot].token + 1, table[slot].token ^ token) != 0) {
          slot = (slot + 1) & (table.size() - 1);
        }
        used[distinct] = slot;
        distinct += table[slot].token == TokenCount::kEmpty ? 1 : 0;
        table[slot] = {.token = token, .count = table[slot].count + weight};
      });
    }
    const auto penalties = penalties_at<Wide<T>>(args, row);
    std::for_each_n(used.begin(), distinct, [&](uint32_t slot) {
      const auto [token, count] = std::exchange(table[slot], {});
      T& logit = logits[token * args.stride];
      logit = narrow<T>(penalties(widen(logit), count));
    });
  }
}

}  // namespace

bool penalize(const PenalizeArgs& args, const Threads& threads) {
  const IeeeMode mode;
  const int64_t grain = 2048 / (args.output.length + args.prompt.length);
  return visit_float_type(args.type, [&]<class T> {
    std::atomic<bool> all_good = true;
    parallel_for(threads, args.count, 16 * grain, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        if (!is_good_row<Wide<T>>(args, row)) {
          all_good = false;
        }
      }
    });
    if (all_good) {
      parallel_for(threads, args.count, grain,
                   [&](int64_t begin, int64_t end) { penalize_rows<T>(args, begin, end); });
    }
    return all_good.load();
  });
}

}  // namespace torch_paddle::kernels::cpu
