// Method::kIndependent. The kernels differ only in how much they prepare: their samples are equal.
#include "kernels/cuda/sampling/multinomial/methods.h"
#include "kernels/cuda/sampling/multinomial/row_blocks.cuh"

namespace torch_paddle::kernels::cuda {
namespace {

constexpr int kMaxShortRowSamples = 32;
constexpr int kFewLaneWeights = 4;
// From this many draws a block, it pays to write out every block's running shares.
constexpr int kDenseDrawsPerBlock = 4;

// A few draws from rows of one block: a team does everything for a row.
template <class T, int lane_weights>
__global__ void __launch_bounds__(kGridThreads)
    short_rows_kernel(MultinomialArgs args, int* fault) {
  for_each_team_item(grid_thread(), grid_threads(), args.rows, [&](int64_t row, bool is_real) {
    const Block<T> block = block_of(row_weights<T>(args, row), args.categories, 0);
    const Mass mass = block_mass<1, lane_weights>(block);
    const bool good = can_draw_from(mass);
    if (!good) {
      report_fault(fault);
    }
    const TeamShares<lane_weights> shares(block, mass);
    const Stream stream = row_stream(args.keys, Domain::kMultinomial, row);
    for (int64_t draw = 0; draw < args.samples; ++draw) {
      const int category = shares.find(unit_at<uint32_t>(stream, draw));
      if (is_real && team_lane() == 0) {
        args.out[(row * args.samples) + draw] = good ? category : args.categories;
      }
    }
  });
}

template <class T>
__device__ __forceinline__ void draw_sample(const MultinomialArgs& args, RowBlocks blocks,
                                            int64_t row, int64_t draw, bool is_real) {
  const int64_t category = team_draw(row_weights<T>(args, row), args.categories, blocks.of_row(row),
                                     row_stream(args.keys, Domain::kMultinomial, row), draw);
  if (is_real && team_lane() == 0) {
    args.out[(row * args.samples) + draw] = category;
  }
}

// Sums each row's shares, and makes its first `draws` draws to save a launch.
template <class T>
__global__ void __launch_bounds__(kMaxRowThreads, 1)
    rows_kernel(MultinomialArgs args, RowBlocks blocks, int64_t draws, int* fault) {
  for (int64_t row = blockIdx.x; row < args.rows; row += gridDim.x) {
    if (accumulate(blocks.of_row(row))) {
      for_each_team_item(threadIdx.x, blockDim.x, draws, [&](int64_t draw, bool is_real) {
        draw_sample<T>(args, blocks, row, draw, is_real);
      });
    } else {
      mark_bad_row(args, row, draws, fault);
    }
  }
}

template <class T>
__global__ void __launch_bounds__(kGridThreads)
    sparse_draws_kernel(MultinomialArgs args, RowBlocks blocks) {
  for_each_team_item(grid_thread(), grid_threads(), args.rows * args.samples,
                     [&](int64_t item, bool is_real) {
                       const auto [row, draw] = position_of(item, args.samples);
                       draw_sample<T>(args, blocks, row, draw, is_real);
                     });
}

// Writes each category's running share within its block, as [rows, categories].
template <class T>
__global__ void __launch_bounds__(kGridThreads)
    tables_kernel(MultinomialArgs args, RowBlocks blocks, int32_t* tables) {
  for_each_team_item(
      grid_thread(), grid_threads(), args.rows * blocks.count, [&](int64_t item, bool is_real) {
        const auto [row, index] = position_of(item, blocks.count);
        const Block<T> block = block_of(row_weights<T>(args, row), args.categories, index);
        const TeamShares<> shares(block, blocks.masses[item]);
        shares.store(tables + (row * args.categories) + (index * kBlockSize),
                     is_real ? block.length : 0);
      });
}

__global__ void __launch_bounds__(kGridThreads)
    dense_draws_kernel(MultinomialArgs args, RowBlocks all_blocks, const int32_t* tables) {
  for (int64_t item = grid_thread(); item < args.rows * args.samples; item += grid_threads()) {
    const auto [row, draw] = position_of(item, args.samples);
    const RowBlocks blocks = all_blocks.of_row(row);
    if (blocks.total() == 0) {
      args.out[item] = args.categories;
      continue;
    }
    const Stream stream = row_stream(args.keys, Domain::kMultinomial, row);
    const int64_t block =
        blocks.count == 1
            ? 0
            : find_block(blocks.sums, blocks.count, unit_at<uint64_t>(second_stream(stream), draw));
    const int32_t* table = tables + (row * args.categories) + (block * kBlockSize);
    const int length = block_length(args.categories, block);
    const int32_t target = share_target(unit_at<uint32_t>(stream, draw), table[length - 1]);
    args.out[item] = (block * kBlockSize) + count_at_most(table, length, target);
  }
}

template <class T>
void sample(const MultinomialArgs& args, const Context& context) {
  if (args.categories <= kBlockSize && args.samples <= kMaxShortRowSamples) {
    launch(context, args.rows * kTeamSize,
           args.categories <= int64_t{kFewLaneWeights} * kTeamSize
               ? short_rows_kernel<T, kFewLaneWeights>
               : short_rows_kernel<T, kLaneWeights>,
           args, context.fault);
    return;
  }
  const RowBlocks blocks = measure_blocks(args, context);
  const int64_t draws = args.samples <= kMaxRowTeams ? args.samples : 0;
  launch_ctas(context, args.rows, row_threads(blocks, draws), rows_kernel<T>, args, blocks, draws,
              context.fault);
  if (draws == args.samples) {
    return;
  }
  if (args.samples < kDenseDrawsPerBlock * blocks.count) {
    launch(context, args.rows * args.samples * kTeamSize, sparse_draws_kernel<T>, args, blocks);
    return;
  }
  auto* tables = context.scratch<int32_t>(args.rows * args.categories);
  launch(context, args.rows * blocks.count * kTeamSize, tables_kernel<T>, args, blocks, tables);
  launch(context, args.rows * args.samples, dense_draws_kernel, args, blocks, tables);
}

}  // namespace

void sample_independent(const MultinomialArgs& args, const Context& context) {
  visit_float_type(args.type, [&]<class T> { sample<T>(args, context); });
}

}  // namespace torch_paddle::kernels::cuda
