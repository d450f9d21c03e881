// Operators here attach hand-written nodes, because torch::autograd::Function supports neither
// torch.func nor forward-mode AD.
#pragma once

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>

#include <memory>
#include <type_traits>
#include <utility>

namespace torch_paddle::autograd {

// A node for the gradients of `inputs`. Which pointer holds a node depends on torch's version.
template <class Node, class... Arguments>
auto make_node(at::TensorList inputs, Arguments&&... arguments) {
  auto node = [&] {
    if constexpr (std::is_same_v<decltype(torch::autograd::Edge::function),
                                 std::shared_ptr<torch::autograd::Node>>) {
      return std::shared_ptr<Node>(new Node(std::forward<Arguments>(arguments)...),
                                   [](auto* unused) { deleteNode(unused); });
    } else {
      return c10::make_intrusive<Node>(std::forward<Arguments>(arguments)...);
    }
  }();
  node->set_next_edges(torch::autograd::collect_next_edges(inputs));
  return node;
}

inline bool has_tangent(at::TensorList tensors) {
  return torch::autograd::isFwGradDefinedTensorList(tensors);
}

}  // namespace torch_paddle::autograd
