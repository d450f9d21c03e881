// What the random operators share: their registration, and the way to their keys.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include <optional>
#include <string>

#include "kernels/common/random.h"

namespace torch_paddle::detail {

// Defines `name` and `name`_unchecked, which both take `signature`. It has the arguments `key` and
// `generator`. On a device without a kernel, they make a round trip through the CPU.
void define_random_operator(torch::Library& library, const std::string& name,
                            const std::string& signature);

// Points into `key`, which must outlive the kernel.
kernels::KeySource keys_in(const at::Tensor& key);

// The given key, or else a fresh one from the generator.
kernels::KeySource cpu_keys(const char* op, const std::optional<at::Tensor>& key,
                            const std::optional<at::Generator>& generator);

}  // namespace torch_paddle::detail
