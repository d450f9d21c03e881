#include "kernels/cuda/sampling/multinomial/row_blocks.cuh"

namespace torch_paddle::kernels::cuda {
namespace {

template <class T, int run>
__global__ void __launch_bounds__(kGridThreads)
    masses_kernel(MultinomialArgs args, RowBlocks blocks) {
  for_each_team_item(
      grid_thread(), grid_threads(), args.rows * blocks.count, [&](int64_t item, bool is_real) {
        const auto [row, block] = position_of(item, blocks.count);
        const Mass mass =
            block_mass<run>(block_of(row_weights<T>(args, row), args.categories, block));
        if (is_real && team_lane() == 0) {
          blocks.masses[item] = mass;
        }
      });
}

}  // namespace

RowBlocks measure_blocks(const MultinomialArgs& args, const Context& context) {
  const int64_t count = count_blocks(args.categories);
  const RowBlocks blocks{.count = count,
                         .masses = context.scratch<Mass>(args.rows * count),
                         .sums = context.scratch<uint64_t>(args.rows * count)};
  visit_float_type(args.type, [&]<class T> {
    // Without 16-byte loads, lanes coalesce best when they read adjacent elements.
    const bool aligned = is_packet_aligned(args.weights) &&
                         (args.rows == 1 || args.row_stride % kPacketSize<T> == 0);
    launch(context, args.rows * count * kTeamSize,
           aligned ? masses_kernel<T, kPacketSize<T>> : masses_kernel<T, 1>, args, blocks);
  });
  return blocks;
}

}  // namespace torch_paddle::kernels::cuda
