#pragma once

#include "kernels/common/sampling/multinomial/multinomial.h"
#include "kernels/cpu/runtime/isa.h"
#include "kernels/cpu/runtime/threads.h"

namespace torch_paddle::kernels::cpu {

// Returns whether every row was good.
template <Isa isa>
bool multinomial(const MultinomialArgs& args, const Threads& threads);

}  // namespace torch_paddle::kernels::cpu
