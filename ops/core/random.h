// The rules for keys and generators, and the way from them to a kernel's keys.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <optional>

#include "kernels/common/sampling/random/stream.h"

namespace torch_paddle::detail {

inline bool is_paddle_generator(const std::optional<at::Generator>& generator) {
  return generator.has_value() && generator->defined() &&
         generator->key_set().has(c10::DispatchKey::CustomRNGKeyId);
}

// Checks its dtype, and that its last dimension holds two words.
void check_keys(const char* op, const at::Tensor& key);

// Checks everything but the key's shape.
void check_source(const char* op, const at::Tensor& x,
                  const std::optional<at::Tensor>& optional_key,
                  const std::optional<at::Generator>& generator);

// `rows` is how many per-row keys `x` takes, or nothing if it has no rows.
void check_randomness(const char* op, const at::Tensor& x, const std::optional<c10::SymInt>& rows,
                      const std::optional<at::Tensor>& optional_key,
                      const std::optional<at::Generator>& generator);

// For kernels that draw numbers of their own. A paddle_generator reaches one only if Paddle lacks
// the operator.
void refuse_paddle_generator(const char* op, const std::optional<at::Generator>& generator);

// Points into `key`, which must outlive the kernel.
kernels::KeySource keys_in(const at::Tensor& key);

// The given key, or else a fresh one from the generator.
kernels::KeySource cpu_keys(const char* op, const std::optional<at::Tensor>& key,
                            const std::optional<at::Generator>& generator);

}  // namespace torch_paddle::detail
