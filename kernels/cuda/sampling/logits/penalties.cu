#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/sampling/logits/launch.h"

namespace torch_paddle::kernels::cuda {
namespace {

constexpr int kMostPenaltyThreads = 512;

// Returns false if one of this thread's tokens is past the end.
__device__ __forceinline__ bool count_tokens(const TokenLists& lists, int64_t row, int categories,
                                             bool is_counted, TokenCount* table, int bits) {
  const int64_t* tokens = lists.tokens + batch_offset(lists.batch, row);
  bool all_good = true;
  for (int64_t i = threadIdx.x; i < lists.length; i += blockDim.x) {
    all_good = all_good && tokens[i] < categories;
    if (tokens[i] < 0 || tokens[i] >= categories) {
      continue;
    }
    const auto token = static_cast<uint32_t>(tokens[i]);
    for (uint32_t slot = first_slot(token, bits);; slot = (slot + 1) & ((1U << bits) - 1)) {
      const uint32_t found = atomicCAS(&table[slot].token, TokenCount::kEmpty, token);
      if (found == TokenCount::kEmpty || found == token) {
        if (is_counted) {
          atomicAdd(&table[slot].count, 1U);
        }
        break;
      }
    }
  }
  return all_good;
}

// Several slots, and then their logits, are loaded before any is used.
template <class T>
__device__ __forceinline__ void apply_table(const TokenCount* table, unsigned slots,
                                            const Penalties<Wide<T>>& penalties, T* logits,
                                            int64_t stride) {
  constexpr int kInFlight = 4;
  for (unsigned first = threadIdx.x; first < slots; first += kInFlight * blockDim.x) {
    TokenCount entries[kInFlight];
    T values[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const unsigned slot = first + (i * blockDim.x);
      entries[i] = slot < slots ? table[slot] : TokenCount{};
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      values[i] = entries[i].token != TokenCount::kEmpty ? logits[entries[i].token * stride] : T{};
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (const auto [token, count] = entries[i]; token != TokenCount::kEmpty) {
        logits[token * stride] = narrow<T>(penalties(widen(values[i]), count));
      }
    }
  }
}

// Each CTA has a table. A thread clears and reads only its own slots, so a row's end needs no
// barrier.
template <class T>
__global__ void __launch_bounds__(kMostPenaltyThreads)
    penalize_kernel(PenalizeArgs args, TokenCount* tables, int bits) {
  TokenCount* table = tables + (int64_t{blockIdx.x} << bits);
  for (int64_t row = blockIdx.x; row < args.count; row += gridDim.x) {
    T* logits = static_cast<T*>(args.logits) + batch_offset(args.batch, row);
    const auto penalties = penalties_at<Wide<T>>(args, row);
    for (unsigned slot = threadIdx.x; slot < 1U << bits; slot += blockDim.x) {
      table[slot] = {};
    }
    __syncthreads();
    const bool has_output = count_tokens(args.output, row, args.categories, true, table, bits);
    const bool has_prompt = count_tokens(args.prompt, row, args.categories, false, table, bits);
    // The whole row is marked, because a mask could hide any one logit.
    const bool is_bad = !has_output || !has_prompt || (threadIdx.x == 0 && !penalties.are_valid());
    for (int token = 0; is_bad && token < args.categories; ++token) {
      logits[token * args.stride] = quiet_nan<T>();
    }
    __syncthreads();
    apply_table(table, 1U << bits, penalties, logits, args.stride);
  }
}

}  // namespace

void penalize(const PenalizeArgs& args, const Context& context) {
  const int bits = table_bits(args);
  // More CTAs could not run at once, and would only need more tables.
  const int64_t ctas = lesser(args.count, int64_t{4} * context.multiprocessors);
  auto* tables = context.scratch<TokenCount>(ctas << bits);
  const int threads = lesser(greater(1 << (bits - 1), kWarpSize), kMostPenaltyThreads);
  visit_float_type(args.type, [&]<class T> {
    launch_ctas(context, ctas, threads, penalize_kernel<T>, args, tables, bits);
  });
}

}  // namespace torch_paddle::kernels::cuda
