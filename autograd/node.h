// Operators here attach hand-written nodes, because torch::autograd::Function supports neither
// torch.func nor forward-mode AD.
#pragma once

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/dynamo/compiled_autograd.h>

#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

namespace torch_paddle::autograd {

using torch::autograd::ivalue_list;
using torch::autograd::variable_list;
using torch::dynamo::autograd::CompiledNodeArgs;
using torch::dynamo::autograd::SwapSavedVariables;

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

// Adds `formula(grads, arguments)` to compiled autograd's graph, in the place of `node`.
inline variable_list add_to_graph(const torch::autograd::Node& node, SwapSavedVariables& saved,
                                  torch::autograd::functional_apply_t formula,
                                  const variable_list& grads, const ivalue_list& arguments) {
  namespace compiled = torch::dynamo::autograd;
  std::vector<at::TypePtr> schema;
  for (const c10::IValue& argument : arguments) {
    schema.push_back(argument.type());
  }
  const auto& compiler = compiled::getPyCompilerInterface();
  const auto name =
      compiler->bind_function(saved.get_py_compiler(), node.name(), std::move(formula),
                              std::move(schema), /*is_custom_function=*/true);
  const auto outputs = compiled::get_input_metadata(node.next_edges());
  return compiler->call_function(
      saved.get_py_compiler(), "apply_functional", name, grads, arguments,
      compiled::IValuePacker<std::remove_const_t<decltype(outputs)>>::pack(outputs));
}

inline bool has_tangent(at::TensorList tensors) {
  return torch::autograd::isFwGradDefinedTensorList(tensors);
}

}  // namespace torch_paddle::autograd
