#include "ops/key.h"

#include <ATen/ops/broadcast_tensors.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/stack.h>
#include <torch/library.h>

#include <algorithm>
#include <type_traits>
#include <utility>

#include "ops/detail/checks.h"
#include "ops/impl/dispatch.h"

namespace torch_paddle {
namespace {

using TensorWord = const at::Tensor&;
using NumberWord = c10::SymInt;

at::Tensor to_words(const char* name, const at::Tensor& word, at::Device device) {
  TORCH_CHECK_TYPE(at::isIntegralType(word.scalar_type(), /*includeBool=*/false), "key: ", name,
                   " must hold integers, but it is ", detail::dtype_name(word.scalar_type()));
  return word.to(device, at::kLong);
}

at::Tensor to_words(const char* /*name*/, const c10::SymInt& word, at::Device device) {
  return at::scalar_tensor(word, at::device(device).dtype(at::kLong));
}

at::Device home(const at::Tensor& word) {
  return word.device();
}

at::Device home(const c10::SymInt& /*word*/) {
  return at::kCPU;
}

template <class Seed, class Step>
at::Tensor key_composite(Seed seed, Step step, std::optional<at::Device> device) {
  const at::Device target = device.value_or(home(seed).is_cpu() ? home(step) : home(seed));
  // Made from the other word, so that it is of the same tensor subclass, such as DTensor.
  const auto beside = [](const at::Tensor& words, const c10::SymInt& word) {
    return words.new_full({}, word);
  };
  at::Tensor seeds;
  at::Tensor steps;
  if constexpr (std::is_same_v<Seed, NumberWord>) {
    steps = to_words("step", step, target);
    seeds = beside(steps, seed);
  } else if constexpr (std::is_same_v<Step, NumberWord>) {
    seeds = to_words("seed", seed, target);
    steps = beside(seeds, step);
  } else {
    seeds = to_words("seed", seed, target);
    steps = to_words("step", step, target);
  }
  if (seeds.dim() == 0 && steps.dim() == 0) {
    return at::stack({seeds, steps});
  }
  detail::check_broadcast("key", "seed", seeds.sym_sizes(), "step", steps.sym_sizes());
  // Not -1, which torch 2.11's DTensor misreads.
  return at::stack(at::broadcast_tensors({seeds, steps}), std::max(seeds.dim(), steps.dim()));
}

template <class Seed, class Step>
at::Tensor call_key(const char* overload, Seed seed, Step step, std::optional<at::Device> device) {
  static const auto op =
      detail::find_operator<decltype(key_composite<Seed, Step>)>("torch_paddle::key", overload);
  return op.call(std::forward<Seed>(seed), std::forward<Step>(step), device);
}

}  // namespace

at::Tensor key(c10::SymInt seed, c10::SymInt step, std::optional<at::Device> device) {
  return call_key<NumberWord, NumberWord>("", std::move(seed), std::move(step), device);
}

at::Tensor key(const at::Tensor& seed, c10::SymInt step, std::optional<at::Device> device) {
  return call_key<TensorWord, NumberWord>("Tensor_int", seed, std::move(step), device);
}

at::Tensor key(c10::SymInt seed, const at::Tensor& step, std::optional<at::Device> device) {
  return call_key<NumberWord, TensorWord>("int_Tensor", std::move(seed), step, device);
}

at::Tensor key(const at::Tensor& seed, const at::Tensor& step, std::optional<at::Device> device) {
  return call_key<TensorWord, TensorWord>("Tensor", seed, step, device);
}

// Tensor overloads come first, because a number overload would take a one-element tensor.
TORCH_LIBRARY_FRAGMENT(torch_paddle, m) {
  using detail::define_composite;
  define_composite(m, "key.Tensor", "(Tensor seed, Tensor step, *, Device? device=None) -> Tensor",
                   key_composite<TensorWord, TensorWord>);
  define_composite(m, "key.Tensor_int",
                   "(Tensor seed, SymInt step=0, *, Device? device=None) -> Tensor",
                   key_composite<TensorWord, NumberWord>);
  define_composite(m, "key.int_Tensor",
                   "(SymInt seed, Tensor step, *, Device? device=None) -> Tensor",
                   key_composite<NumberWord, TensorWord>);
  define_composite(m, "key", "(SymInt seed, SymInt step=0, *, Device? device=None) -> Tensor",
                   key_composite<NumberWord, NumberWord>);
}

}  // namespace torch_paddle
