// What the random operators share: their registration, and the rules for keys and generators.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include <optional>
#include <string>

#include "kernels/common/random.h"

namespace torch_paddle::detail {

// Defines `name` and `name`_unchecked, which both take `signature`.
void define_random_operator(torch::Library& library, const std::string& name,
                            const std::string& signature);

// `rows` is how many per-row keys `x` takes, or nothing if it has no rows.
void check_randomness(const char* op, const at::Tensor& x, const std::optional<c10::SymInt>& rows,
                      const std::optional<at::Tensor>& optional_key,
                      const std::optional<at::Generator>& generator);

// Points into `key`, which must outlive the kernel.
kernels::KeySource keys_in(const at::Tensor& key);

// The given key, or else a fresh one from the generator.
kernels::KeySource cpu_keys(const std::optional<at::Tensor>& key,
                            const std::optional<at::Generator>& generator);

}  // namespace torch_paddle::detail
