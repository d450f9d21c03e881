// How operators are registered with the dispatcher, and found there.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

namespace torch_paddle::detail {

// `name` includes the namespace.
template <class Signature>
c10::TypedOperatorHandle<Signature> find_operator(const char* name, const char* overload = "") {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, overload).typed<Signature>();
}

// States that the operator has nothing to do for `keys`. For Autograd: it has no gradient.
inline void fall_through(torch::Library& library, const char* name,
                         std::initializer_list<c10::DispatchKey> keys) {
  for (const c10::DispatchKey key : keys) {
    library.impl(name, torch::dispatch(key, torch::CppFunction::makeFallthrough()));
  }
}

// For an operator that writes to an argument. ATen's fallback for lazily negated and conjugated
// tensors takes the result for that argument, so the operator must resolve them itself.
inline void receive_lazy_views(torch::Library& library, const char* name) {
  fall_through(library, name, {c10::DispatchKey::Negative, c10::DispatchKey::Conjugate});
}

// Throws for the first argument on the stack that check_readable refuses.
void check_all_readable(const c10::OperatorHandle& op, torch::jit::Stack* stack);

// The operator's name in messages: without its namespace, a leading "_" or the suffix "_unchecked".
std::string public_name(const c10::OperatorHandle& op);

// For `keys` that only a tensor which check_readable refuses can bring.
void refuse_unreadable(torch::Library& library, const char* name,
                       std::initializer_list<c10::DispatchKey> keys);

// For an operator that is not composite. A nested tensor would reach none of its kernels and
// checks.
void refuse_nested(torch::Library& library, const char* name);

// For an operator that is made of other operators, and takes everything else from them.
template <class Kernel>
void implement_composite(torch::Library& library, const char* name, Kernel kernel) {
  // vmap does not decompose an operator unless told to.
  for (const auto key :
       {c10::DispatchKey::CompositeImplicitAutograd, c10::DispatchKey::FuncTorchBatched}) {
    library.impl(name, key, kernel);
  }
}

template <class Kernel>
void define_composite(torch::Library& library, const std::string& name,
                      const std::string& signature, Kernel kernel, std::vector<at::Tag> tags = {}) {
  tags.push_back(at::Tag::pt2_compliant_tag);
  library.def((name + signature).c_str(), std::as_const(tags));
  implement_composite(library, name.c_str(), kernel);
}

// Registers a kernel that is made of ATen calls for CUDA, for any device without a kernel of its
// own, and for both vmaps. The older one is behind torch.autograd.grad(is_grads_batched=True).
template <class Kernel>
void implement_through_aten(torch::Library& library, const char* name, Kernel kernel) {
  for (const auto key : {c10::DispatchKey::CUDA, c10::DispatchKey::CompositeExplicitAutograd,
                         c10::DispatchKey::FuncTorchBatched, c10::DispatchKey::Batched}) {
    library.impl(name, key, Kernel(kernel));
  }
}

// For an operator with kernels for the CPU and CUDA alone. On any other device it makes a round
// trip through the CPU. Unless `is_differentiable`, it has no gradient.
void serve_other_devices(torch::Library& library, const char* name, bool is_differentiable = false);

// Defines such an operator `name`, and `name`_unchecked. An `overload` starts with a dot.
void define_checked(torch::Library& library, const std::string& name, const std::string& signature,
                    const std::string& overload = "", bool is_differentiable = false);

// Defines a schema alone, so that no compiler merges, folds or repeats its draws.
void define_random_schema(torch::Library& library, const std::string& schema,
                          std::vector<at::Tag> tags = {});

// As define_checked, for a `signature` that has the arguments `key` and `generator`.
void define_sampler(torch::Library& library, const std::string& name, const std::string& signature,
                    const std::string& overload = "");

}  // namespace torch_paddle::detail
