#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <optional>

#include "kernels/common/sampling/random/stream.h"
#include "ops/cuda/call.h"

namespace torch_paddle::detail {

// The given key, or else a fresh one from the generator, for kernels on the call's device.
// It never synchronises.
kernels::KeySource cuda_keys(const char* op, CudaCall& call,
                             const std::optional<at::Tensor>& optional_key,
                             const std::optional<at::Generator>& generator);

}  // namespace torch_paddle::detail
