"""Keeps Paddle's results where ONNX's optimiser or onnxruntime's kernels would change them."""

import contextlib
from collections.abc import Iterator
from typing import Any

import onnx_ir as ir
import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor, fx

from torch_paddle._programs import modules

_MOVES = {"Concat", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}


class _ByGathers(modules.Resize):
    def forward(self, x: Tensor, size: list[int]) -> Tensor:
        return self._by_gathers(x, list(x.shape[2:]), size)


def _resize(x: Tensor, *, size: list[int], mode: str, **_: object) -> Tensor:
    resized: Tensor = _ByGathers(mode, [], True, False, False, False)(x, size)
    return resized


def rules_for(model: fx.GraphModule) -> dict[Any, Any]:
    """With align_corners, Resize puts a pixel one rounding away from Paddle's place for it.

    A model that samples its image at the result, as UVDoc does, multiplies that error by the size
    of the image. Gathers have Paddle's places, but are too slow for every model.
    """

    def interpolate(x: Tensor, **options: Any) -> Tensor:  # noqa: ANN401
        is_affected = options["align_corners"] and options["size"] and x.is_floating_point()
        resized: Tensor = (_resize if is_affected else F.interpolate)(x, **options)
        return resized

    samples = model.graph.find_nodes(op="call_function", target=F.grid_sample)
    return {F.interpolate: interpolate} if samples else {}


def _is_nearly_neutral(node: ir.Node) -> bool:
    tensors = (ir.convenience.get_const_tensor(x) for x in node.inputs if x is not None)
    numbers = (x.numpy().item() for x in tensors if x is not None and x.size == 1)
    return any(0 < abs(number - _NEUTRAL[node.op_type]) < 1e-3 for number in numbers)


@contextlib.contextmanager
def keeping_epsilons(graph: ir.Graph) -> Iterator[None]:
    """onnxscript would drop an epsilon as nearly 0, and a factor as nearly 1. It leaves alone the
    nodes of another domain."""
    for node in graph.all_nodes():
        if node.op_type in _NEUTRAL and _is_nearly_neutral(node):
            node.domain = __name__
    yield
    for node in graph.all_nodes():
        if node.domain == __name__:
            node.domain = ""


def sharpen_last_sigmoids(graph: ir.Graph) -> None:
    """Sigmoid has an absolute error of 1e-7, which is all of a small probability."""
    pending, seen = list(graph.outputs), set()
    while pending:
        node = pending.pop().producer()
        if node is None or node in seen:
            continue
        seen.add(node)
        if node.op_type in _MOVES:
            pending += filter(None, node.inputs)
        elif node.op_type == "Sigmoid" and node.outputs[0].dtype == ir.DataType.FLOAT:
            tape = ir.tape.Tape()
            one = tape.op("Constant", [], {"value": ir.tensor(torch.ones([]).numpy())})
            power = tape.op("Exp", [tape.op("Neg", node.inputs)])
            result = tape.op("Reciprocal", [tape.op("Add", [power, one])])
            ir.convenience.replace_nodes_and_values(
                graph, node, [node], tape.nodes, node.outputs, [result]
            )
