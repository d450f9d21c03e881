// Every way to run the kernels on this machine. They must all give the same bits.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/common/linalg/matrix_rank.h"
#include "kernels/common/nn/dropout.h"
#include "kernels/common/sampling/bernoulli/bernoulli.h"
#include "kernels/common/sampling/logits/args.h"
#include "kernels/common/sampling/logits/penalties.h"
#include "kernels/common/sampling/multinomial/multinomial.h"
#include "kernels/cpu/runtime/isa.h"
#include "kernels/cpu/runtime/threads.h"
#include "kernels/cpu/vision/nms.h"

namespace torch_paddle::kernels::testing {

// Each function but the last returns whether the input was good.
struct Backend {
  std::string name;
  std::function<bool(const MultinomialArgs&)> multinomial;
  std::function<bool(const BernoulliArgs&)> bernoulli;
  std::function<bool(const MatrixRankArgs&)> matrix_rank;
  std::function<bool(const DropoutArgs&)> dropout;
  std::function<bool(const RowJob&)> run_row_job;
  std::function<bool(const LogProbBackwardArgs&)> log_prob_backward;
  std::function<bool(const PenalizeArgs&)> penalize;
  std::function<cpu::Detections(const NmsArgs<float>&)> nms;
};

// This and cuda_backends differ between the two programs, whose own sources are in builds/.
bool can_run_avx512();

// Calls `visitor.operator()<isa>(name)` for each instruction set that is built and can run here.
template <class Visitor>
void for_each_isa(const Visitor& visitor) {
  using cpu::Isa;
  visitor.template operator()<Isa::kBaseline>("baseline");
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) {
    visitor.template operator()<Isa::kAvx2>("AVX2");
  }
  if (can_run_avx512()) {
    visitor.template operator()<Isa::kAvx512>("AVX-512");
  }
#endif
}

// Three threads, started afresh for each loop.
cpu::Threads several_threads();

// The baseline instruction set on one thread.
Backend reference_backend();

// Each instruction set that the processor has, on one thread and on several.
std::vector<Backend> cpu_backends();

// The CUDA kernels on the shim, in both orders. One has a grid so small that kernels must loop.
std::vector<Backend> cuda_backends();

}  // namespace torch_paddle::kernels::testing
