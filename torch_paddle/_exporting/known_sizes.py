"""Restores the sizes that a program only passes through a tensor.

If one size of a shape comes from data, Paddle stacks all of them into a tensor. torch.export would
then know none, and would take a -1 among them for a size.
"""

import operator
from typing import Any

import torch
from torch import fx

from torch_paddle._programs import modules
from torch_paddle._programs.outline import drop_unused


def _source(node: Any) -> Any:  # noqa: ANN401
    """The scalar that `node` takes out of a stack, if it is ``stack(scalars).flatten()[index]``."""
    if node.target is not operator.getitem or not isinstance(node.args[1], int):
        return None
    vector, index = node.args
    stack = vector.args[0] if (vector.op, vector.target) == ("call_method", "flatten") else vector
    if stack.target is not torch.stack or index >= len(stack.args[0]):
        return None
    return stack.args[0][index]


def _number(model: fx.GraphModule, scalar: Any) -> Any:  # noqa: ANN401
    """An integer, the node of one, or None."""
    if scalar.op == "get_attr":
        x = operator.attrgetter(scalar.target)(model)
        return int(x) if x.numel() == 1 and not x.is_floating_point() else None
    is_size = (scalar.op, scalar.target) == ("call_method", "new_full") and not scalar.args[1]
    return scalar.args[2] if is_size and scalar.kwargs["dtype"] == torch.int64 else None


def restore(model: fx.GraphModule) -> None:
    numbers = {}
    for node in model.graph.nodes:
        is_layer = node.op == "call_module"
        is_item = is_layer and isinstance(model.get_submodule(node.target), modules.Item)
        scalar = _source(node.args[0]) if is_item else None
        if scalar is not None and (number := _number(model, scalar)) is not None:
            numbers[node] = number
    for node in model.graph.nodes:
        node.args, node.kwargs = fx.map_arg((node.args, node.kwargs), lambda n: numbers.get(n, n))
    drop_unused(model.graph)
