#pragma once

#include "kernels/common/sampling/multinomial/multinomial.h"
#include "kernels/cuda/context.h"

namespace torch_paddle::kernels::cuda {

// Queues work that depends on the shapes alone, and does not wait for it.
void multinomial(const MultinomialArgs& args, const Context& context);

}  // namespace torch_paddle::kernels::cuda
