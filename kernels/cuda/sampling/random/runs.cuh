// Divides among threads the work that takes 16 random bits for every element.
#pragma once

#include <cstdint>

#include "kernels/common/sampling/random/stream.h"
#include "kernels/cuda/launch.cuh"

namespace torch_paddle::kernels::cuda {

// A thread takes the elements that one Philox output serves.
constexpr int kRun = kUnitsPerCounter<uint16_t>;

// Calls `work(stream, run, offset)`, where `run` counts within a row and `offset` within all rows.
template <class Args, class Work>
__device__ __forceinline__ void for_each_run(const Args& args, Domain domain, const Work& work) {
  const int64_t row_runs = ceil_div(args.row_length, kRun);
  Stream stream{};
  int64_t stream_row = -1;
  for (int64_t item = grid_thread(); item < args.rows * row_runs; item += grid_threads()) {
    const auto [row, run] = position_of(item, row_runs);
    if (row != stream_row) {
      stream = row_stream(args.keys, domain, row);
      stream_row = row;
    }
    work(stream, run, (row * args.row_length) + (run * kRun));
  }
}

}  // namespace torch_paddle::kernels::cuda
