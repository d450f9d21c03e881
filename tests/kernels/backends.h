// Every way to run the kernels on this machine. They must all give the same bits.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/common/bernoulli.h"
#include "kernels/common/multinomial.h"

namespace torch_paddle::kernels::testing {

// Each function returns whether the input was good.
struct Backend {
  std::string name;
  std::function<bool(const MultinomialArgs&)> multinomial;
  std::function<bool(const BernoulliArgs&)> bernoulli;
};

// The baseline instruction set on one thread.
Backend reference_backend();

// Each instruction set that the processor has, on one thread and on several.
std::vector<Backend> cpu_backends();

// The CUDA kernels on the shim, in both orders. One has a grid so small that kernels must loop.
std::vector<Backend> cuda_backends();

}  // namespace torch_paddle::kernels::testing
