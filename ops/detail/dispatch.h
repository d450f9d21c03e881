#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <initializer_list>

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

}  // namespace torch_paddle::detail
