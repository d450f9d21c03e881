#pragma once

#include "kernels/common/sampling/logits/args.h"
#include "kernels/common/sampling/logits/penalties.h"
#include "kernels/cpu/runtime/isa.h"
#include "kernels/cpu/runtime/threads.h"

namespace torch_paddle::kernels::cpu {

// Returns whether every row was good.
template <Isa isa>
bool run_row_job(const RowJob& job, const Threads& threads);

template <Isa isa>
void log_prob_backward(const LogProbBackwardArgs& args, const Threads& threads);

// Returns false, and changes nothing, if a setting is bad or a token is past the end.
bool penalize(const PenalizeArgs& args, const Threads& threads);

}  // namespace torch_paddle::kernels::cpu
