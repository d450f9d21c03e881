// Divides among threads the work that takes random bits for every element.
#pragma once

#include <cstdint>

#include "kernels/common/sampling/random/stream.h"
#include "kernels/cpu/runtime/threads.h"

namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA {

constexpr int kChunk = 512;

// `make_worker()` gives each thread a `worker(row, stream, first)` for the chunks of `args`' rows.
template <class Args, class MakeWorker>
void for_each_chunk(const Args& args, Domain domain, const Threads& threads,
                    const MakeWorker& make_worker) {
  constexpr int64_t kGrain = 16384;
  // Starting a row's stream costs about as much as this many elements.
  constexpr int64_t kRowCost = 128;
  const int64_t row_chunks = ceil_div(args.row_length, kChunk);
  const int64_t grain = kGrain / lesser<int64_t>(kChunk, kRowCost + args.row_length);
  parallel_for(threads, args.rows * row_chunks, grain, [&](int64_t begin, int64_t end) {
    auto worker = make_worker();  // NOLINT(misc-const-correctness): some workers have state
    for (int64_t row = begin / row_chunks; row * row_chunks < end; ++row) {
      const Stream stream = row_stream(args.keys, domain, row);
      const int64_t skipped = row * row_chunks;
      const int64_t stop = lesser(row_chunks, end - skipped);
      for (auto chunk = greater<int64_t>(0, begin - skipped); chunk < stop; ++chunk) {
        worker(row, stream, chunk * kChunk);
      }
    }
  });
}

}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
