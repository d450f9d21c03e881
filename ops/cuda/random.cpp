#include "ops/cuda/random.h"

#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <ATen/ops/empty.h>

#include <mutex>

#include "ops/detail/checks.h"
#include "ops/impl/random.h"
#include "ops/paddle_stream/routing.h"

namespace torch_paddle::detail {
namespace {

// The generator's seed and offset are the key, so a call only needs an offset of its own.
kernels::KeySource generator_keys(const std::optional<at::Generator>& generator,
                                  at::Device device) {
  constexpr uint64_t kSmallestIncrement = 4;
  auto* source = at::get_generator_or_default<at::CUDAGeneratorImpl>(
      generator, at::cuda::detail::getDefaultCUDAGenerator(device.index()));
  const std::scoped_lock lock(source->mutex_);
  const at::PhiloxCudaState state = source->philox_cuda_state(kSmallestIncrement);
  if (!state.captured_) {
    return {.base = {.seed = state.seed_.val, .step = state.offset_.val}, .from_generator = true};
  }
  // Each replay of the graph first writes the generator's state to these addresses.
  return {.base = {.seed = 0, .step = state.offset_intragraph_},
          .seed = state.seed_.ptr,
          .step = state.offset_.ptr,
          .from_generator = true};
}

}  // namespace

kernels::KeySource cuda_keys(const char* op, CudaCall& call,
                             const std::optional<at::Tensor>& optional_key,
                             const std::optional<at::Generator>& generator) {
  const at::Tensor* key = given(optional_key);
  if (key == nullptr) {
    refuse_paddle_generator(op, generator);
    return generator_keys(generator, call.device());
  }
  if (key->is_cuda()) {
    return keys_in(*key);
  }
  TORCH_CHECK(!is_capturing(), op, ": a CUDA graph cannot capture a key on the CPU; move it to ",
              call.device());
  if (key->dim() == 1) {
    return {.base = kernels::row_key(keys_in(*key), 0)};
  }
  // A pinned copy of our own: the transfer does not block, and the caller may change `key` at once.
  const at::Tensor pinned = at::empty(key->sizes(), key->options().pinned_memory(true)).copy_(*key);
  return keys_in(call.keep(pinned.to(pinned.options().device(call.device()).pinned_memory(false),
                                     /*non_blocking=*/true)));
}

}  // namespace torch_paddle::detail
