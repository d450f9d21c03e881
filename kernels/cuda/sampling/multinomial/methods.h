// One launcher for each Method.
#pragma once

#include "kernels/common/sampling/multinomial/multinomial.h"
#include "kernels/cuda/context.h"

namespace torch_paddle::kernels::cuda {

void sample_independent(const MultinomialArgs& args, const Context& context);
void sample_skipping_repeats(const MultinomialArgs& args, const Context& context);
void sample_by_race(const MultinomialArgs& args, const Context& context);

}  // namespace torch_paddle::kernels::cuda
