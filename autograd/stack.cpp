#include "ops/stack.h"

#include <ATen/ops/real.h>
#include <torch/library.h>

#include <string>
#include <vector>

#include "autograd/node.h"
#include "ops/detail/stack.h"

namespace torch_paddle::autograd {
namespace {

using torch::autograd::variable_list;

class StackBackward : public torch::autograd::Node {
 public:
  StackBackward(at::TensorList x, int64_t axis) : axis_(axis) {
    for (const at::Tensor& input : x) {
      is_complex_.push_back(input.is_complex());
    }
  }

  [[nodiscard]] std::string name() const override { return "StackBackward"; }

 protected:
  variable_list apply(variable_list&& grads) override {
    if (!grads[0].defined()) {
      return variable_list(is_complex_.size());
    }
    // One unbind, because the double backward of each select would fill a whole tensor.
    variable_list slices = grads[0].unbind(axis_);
    for (size_t i = 0; i < slices.size(); ++i) {
      if (!task_should_compute_output(i)) {
        slices[i].reset();
      } else if (slices[i].is_complex() && !is_complex_[i]) {
        slices[i] = at::real(slices[i]);
      }
    }
    return slices;
  }

 private:
  int64_t axis_;
  std::vector<bool> is_complex_;
};

at::Tensor stack_autograd(at::TensorList x, int64_t axis) {
  if (has_tangent(x)) {
    return detail::stack_by_aten(x, axis);
  }
  at::Tensor stacked = [&] {
    const at::AutoDispatchBelowADInplaceOrView guard;
    return torch_paddle::stack(x, axis);
  }();
  if (torch::autograd::compute_requires_grad(x) &&
      torch::autograd::isDifferentiableType(stacked.scalar_type())) {
    torch::autograd::set_history(stacked, make_node<StackBackward>(x, x, axis));
  }
  return stacked;
}

}  // namespace

TORCH_LIBRARY_IMPL(torch_paddle, Autograd, m) {
  m.impl("stack", TORCH_FN(stack_autograd));
}

}  // namespace torch_paddle::autograd
