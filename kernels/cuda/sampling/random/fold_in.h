#pragma once

#include "kernels/common/sampling/random/fold_in.h"
#include "kernels/cuda/context.h"

namespace torch_paddle::kernels::cuda {

void fold_in(const FoldInArgs& args, const Context& context);

}  // namespace torch_paddle::kernels::cuda
