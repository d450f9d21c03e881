"""Lets a call write over an operand that nothing else needs.

A new tensor costs a page fault for every 4 kB, which is more than most of the arithmetic on it.
"""

import operator
from typing import Any

import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor, fx, nn

from torch_paddle._optimizing import layers
from torch_paddle._optimizing.draft import Draft, first_operand

_WITH_A_FLAG = {F.elu, F.hardsigmoid, F.hardswish, F.leaky_relu, F.mish, F.relu6, F.silu}
_METHODS = {torch.relu: "relu_", torch.sigmoid: "sigmoid_", torch.tanh: "tanh_", "clamp": "clamp_"}
_ARITHMETIC = {operator.add: "add_", operator.mul: "mul_"}
# Each gives a new floating-point tensor.
_LAYERS = {
    *(layers.Affine, layers.Convolution, layers.Depthwise, layers.Upsampling),
    *(nn.BatchNorm2d, nn.Conv2d, nn.ConvTranspose2d, nn.LayerNorm, nn.Linear),
    *(F.adaptive_avg_pool2d, F.conv2d, F.gelu, "softmax"),
}
# Each does if it is given a floating-point tensor.
_FUNCTIONS = {*_WITH_A_FLAG, *_METHODS, *_ARITHMETIC, F.interpolate, torch.cat, torch.matmul}
_VIEWS = {"flatten", "permute", "reshape", "squeeze", "transpose", "unsqueeze", operator.getitem}
_QUERIES = {"dim", "size", "new_full", getattr}


def _repeats(draft: Draft, node: Any, user: fx.Node) -> list[int]:  # noqa: ANN401
    """How often a resize repeats each row and column, if only the addition after it needs that."""
    is_added = user.target is operator.add and user.prev is node and len(node.users) == 1
    if not (is_added and draft.kind(node) is F.interpolate and node.kwargs["mode"] == "nearest"):
        return []
    scales = node.kwargs["scale_factor"] or []
    return [*map(int, scales)] if len(scales) == 2 and all(s in (2, 4, 8) for s in scales) else []


def reuse_memory(draft: Draft) -> set[fx.Node]:
    """Returns the nodes whose results share their memory with no other tensor that is in use."""
    floats = {
        n for n, x in draft.constants.items() if isinstance(x, Tensor) and x.is_floating_point()
    }
    new: set[fx.Node] = set()

    def is_spare(x: object, node: fx.Node) -> bool:
        if not isinstance(x, fx.Node) or x not in new:
            return False
        return all(user is node or user in new or draft.kind(user) in _QUERIES for user in x.users)

    for node in draft.graph.nodes:
        kind, first = draft.kind(node), first_operand(node)
        if node in draft.constants:
            continue
        if kind in _VIEWS and isinstance(first, fx.Node) and first in floats:
            floats.add(node)
        if not (
            kind in _LAYERS or (kind in _FUNCTIONS and floats.intersection(node.all_input_nodes))
        ):
            continue
        if kind in _ARITHMETIC:
            x, y = node.args
            if not is_spare(x, node) or (_repeats(draft, x, node) and is_spare(y, node)):
                x, y = y, x
            if is_spare(x, node) and isinstance(y, int | float):
                node.op, node.target, node.args = "call_method", _ARITHMETIC[kind], (x, y)
            elif is_spare(x, node) and (repeats := _repeats(draft, y, node)):
                draft.become(node, layers.AddEnlarged(*repeats), x, y.args[0])
                draft.graph.erase_node(y)
            elif is_spare(x, node) and y in floats:
                draft.become(node, layers.InPlace(kind is operator.mul), x, y)
        elif is_spare(first, node):
            if kind is layers.Affine:
                draft.layer(node).inplace = True
            elif kind in _WITH_A_FLAG:
                node.update_kwarg("inplace", True)
            elif kind in _METHODS and len(node.all_input_nodes) == 1:
                node.op, node.target = "call_method", _METHODS[kind]
        floats.add(node)
        new.add(node)
    return new
