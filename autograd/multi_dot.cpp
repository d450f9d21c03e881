#include "ops/multi_dot.h"

#include <torch/csrc/autograd/saved_variable.h>
#include <torch/library.h>

#include <mutex>
#include <string>
#include <vector>

#include "autograd/node.h"
#include "ops/detail/multi_dot.h"

namespace torch_paddle::autograd {
namespace {

using torch::autograd::SavedVariable;
using torch::autograd::variable_list;
using TensorChain = detail::Chain<detail::TensorAlgebra>;

std::vector<SavedVariable> save(at::TensorList tensors) {
  std::vector<SavedVariable> saved;
  saved.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) {
    saved.emplace_back(tensor, /*is_output=*/false);
  }
  return saved;
}

variable_list unpack(const std::vector<SavedVariable>& saved) {
  variable_list tensors;
  tensors.reserve(saved.size());
  for (const SavedVariable& variable : saved) {
    tensors.push_back(variable.unpack());
  }
  return tensors;
}

template <class Predicate>
c10::SmallVector<int64_t, 16> positions_where(size_t count, const Predicate& predicate) {
  c10::SmallVector<int64_t, 16> positions;
  for (size_t i = 0; i < count; ++i) {
    if (predicate(i)) {
      positions.push_back(static_cast<int64_t>(i));
    }
  }
  return positions;
}

class MultiDotBackward : public torch::autograd::Node {
 public:
  MultiDotBackward(at::TensorList x, at::TensorList partial_products)
      : x_(save(x)), partial_products_(save(partial_products)) {}

  [[nodiscard]] std::string name() const override { return "MultiDotBackward"; }

  void release_variables() override {
    const std::scoped_lock lock(mutex_);
    for (SavedVariable& operand : x_) {
      operand.reset_data();
    }
    partial_products_.clear();
  }

 protected:
  variable_list apply(variable_list&& grads) override {
    const std::scoped_lock lock(mutex_);
    variable_list results(x_.size());
    if (!grads[0].defined()) {
      return results;
    }
    const auto wanted =
        positions_where(x_.size(), [&](size_t i) { return task_should_compute_output(i); });
    // Saved partial products have no history, so they cannot serve a double backward.
    const bool reuse = !partial_products_.empty() && !at::GradMode::is_enabled();
    const variable_list x = unpack(x_);
    variable_list found =
        reuse ? TensorChain(x, unpack(partial_products_)).gradients(grads[0], wanted)
              : detail::multi_dot_backward(grads[0], x, wanted);
    for (size_t i = 0; i < wanted.size(); ++i) {
      results[wanted[i]] = std::move(found[i]);
    }
    return results;
  }

 private:
  std::vector<SavedVariable> x_;
  std::vector<SavedVariable> partial_products_;
};

// Whether no mode, transform or tensor subclass stands between autograd and the backend's kernel.
bool is_plain_call(c10::DispatchKeySet keys) {
  const c10::DispatchKey next = (keys & c10::after_autograd_keyset).highestPriorityTypeId();
  return next == c10::DispatchKey::CPU || next == c10::DispatchKey::CUDA;
}

at::Tensor multi_dot_autograd(c10::DispatchKeySet keys, at::TensorList x) {
  if (has_tangent(x)) {
    // The product rule on each multiplication is the cheapest way to carry a tangent.
    return detail::multi_dot_by_mm(x);
  }
  const bool needs_grad = torch::autograd::compute_requires_grad(x);
  at::Tensor product;
  variable_list partial_products;
  {
    const at::AutoDispatchBelowADInplaceOrView guard;
    // Where recomputing partial products would cost more than saving them, skip the operator.
    if (needs_grad && is_plain_call(keys) && !detail::is_small_chain(x)) {
      detail::check_multi_dot(x);
      TensorChain chain(x);
      product =
          chain.product(positions_where(x.size(), [&](size_t i) { return x[i].requires_grad(); }));
      partial_products = chain.partial_products().vec();
    } else {
      product = multi_dot(x);
    }
  }
  if (needs_grad) {
    torch::autograd::set_history(product, make_node<MultiDotBackward>(x, x, partial_products));
  }
  return product;
}

std::vector<at::Tensor> backward_autograd(const at::Tensor& grad, at::TensorList x,
                                          at::IntArrayRef wanted) {
  if (torch::autograd::compute_requires_grad(grad, x) || has_tangent(grad) || has_tangent(x)) {
    return detail::multi_dot_backward_by_mm(grad, x, wanted);
  }
  const at::AutoDispatchBelowADInplaceOrView guard;
  return detail::multi_dot_backward(grad, x, wanted);
}

}  // namespace

TORCH_LIBRARY_IMPL(torch_paddle, Autograd, m) {
  m.impl("multi_dot", TORCH_FN(multi_dot_autograd));
  m.impl("_multi_dot_backward", TORCH_FN(backward_autograd));
}

}  // namespace torch_paddle::autograd
