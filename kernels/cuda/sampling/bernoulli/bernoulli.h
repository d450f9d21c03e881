#pragma once

#include "kernels/common/sampling/bernoulli/bernoulli.h"
#include "kernels/cuda/context.h"

namespace torch_paddle::kernels::cuda {

// Queues one kernel, and does not wait for it.
void bernoulli(const BernoulliArgs& args, const Context& context);

}  // namespace torch_paddle::kernels::cuda
