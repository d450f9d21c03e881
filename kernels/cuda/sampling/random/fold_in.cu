#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/sampling/random/fold_in.h"

namespace torch_paddle::kernels::cuda {
namespace {

__global__ void __launch_bounds__(kGridThreads) fold_in_kernel(FoldInArgs args) {
  for (int64_t index = grid_thread(); index < args.count; index += grid_threads()) {
    fold_in_one(args, index);
  }
}

}  // namespace

void fold_in(const FoldInArgs& args, const Context& context) {
  launch(context, args.count, fold_in_kernel, args);
}

}  // namespace torch_paddle::kernels::cuda
