#pragma once

#include "kernels/common/sampling/bernoulli/bernoulli.h"
#include "kernels/cpu/runtime/isa.h"
#include "kernels/cpu/runtime/threads.h"

namespace torch_paddle::kernels::cpu {

// Returns whether every probability was good.
template <Isa isa>
bool bernoulli(const BernoulliArgs& args, const Threads& threads);

}  // namespace torch_paddle::kernels::cpu
