#pragma once

#include "kernels/common/sampling/logits/args.h"
#include "kernels/common/sampling/logits/penalties.h"
#include "kernels/cuda/context.h"

namespace torch_paddle::kernels::cuda {

// None of these waits for the kernels that it queues, which depend on no tensor's values.
void run_row_job(const RowJob& job, const Context& context);
void log_prob_backward(const LogProbBackwardArgs& args, const Context& context);
// A row with a bad setting, or a token past the end, becomes NaN.
void penalize(const PenalizeArgs& args, const Context& context);

}  // namespace torch_paddle::kernels::cuda
