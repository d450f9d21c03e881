"""Puts ONNX nodes of our own into a graph that torch.export traces.

torch sees one operator, whose results have the types that the caller states. The exporter later
calls the function that stands behind it, as it calls any translation.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import onnx_ir as ir
import torch
from onnx_ir.passes.common import InlinePass
from onnxscript import OnnxFunction
from torch import Tensor

from torch_paddle import _torch_private

# A tensor or a sequence in the graph that the exporter is building.
Value: TypeAlias = Any


class Type(NamedTuple):
    """A string names a size that only the run knows. In one call, equal names are equal sizes."""

    dtype: torch.dtype
    shape: tuple[int | str, ...]


def type_of(x: Tensor) -> Type:
    """It keeps nothing that torch has learnt of a size that varies, but which ones are equal."""
    return Type(x.dtype, tuple(map(size_name, x.shape)))


def size_name(size: int) -> int | str:
    return int(text) if (text := str(size)).isdigit() else text


@torch.library.custom_op("torch_paddle_export::nodes", mutates_args=())
def _nodes(inputs: list[Tensor], number: int, types: str, sizes: list[int]) -> list[Tensor]:
    raise NotImplementedError("this operator only stands for ONNX nodes")


@_nodes.register_fake
def _(inputs: list[Tensor], number: int, types: str, sizes: list[int]) -> list[Tensor]:
    given, named, results = iter(sizes), {}, []
    for dtype, shape in json.loads(types):
        for name in shape:
            if name is not None and name not in named:
                named[name] = torch.library.get_ctx().new_dynamic_size()
        full = [next(given) if name is None else named[name] for name in shape]
        results.append(torch.empty(full, dtype=getattr(torch, dtype), device="cpu"))
    return results


def call(function: Callable[..., Any], *inputs: Value) -> Any:  # noqa: ANN401
    """A script's nodes are copied in, since the exporter would lose the scripts that it calls."""
    if not isinstance(function, OnnxFunction):
        return function(*inputs)
    body = InlinePass()(ir.from_proto(function.to_model_proto())).model.graph
    for parameter, x in zip(body.inputs, inputs, strict=True):
        parameter.replace_all_uses_with(x)
    nodes, results = list(body), list(body.outputs)
    body.outputs.clear()
    body.remove(nodes)
    inputs[0].graph.extend(nodes)
    return results if results[1:] else results[0]


class Emitter:
    def __init__(self) -> None:
        self._functions: list[Callable[..., Any]] = []

    def __call__(
        self, function: Callable[..., Any], inputs: Sequence[Tensor], *types: Type
    ) -> list[Tensor]:
        """`function` takes a value for each input, and gives one for each type."""
        self._functions.append(function)
        names = [
            (str(dtype).removeprefix("torch."), [n if isinstance(n, str) else None for n in shape])
            for dtype, shape in types
        ]
        sizes = [n for _, shape in types for n in shape if not isinstance(n, str)]
        results: list[Tensor] = _nodes(
            list(inputs), len(self._functions) - 1, json.dumps(names), sizes
        )
        return results

    def translations(self) -> dict[Any, Callable[..., Any]]:
        def translate(
            inputs: Sequence[Value], number: int, types: str, sizes: Sequence[Value]
        ) -> list[Value]:
            results = call(self._functions[number], *inputs)
            return list(results) if isinstance(results, Sequence) else [results]

        return {torch.ops.torch_paddle_export.nodes.default: translate}


def as_tensor(number: int) -> Tensor:
    return torch.full([], number, dtype=torch.int64)


def as_size(x: Tensor) -> int:
    """For a number that cannot be negative."""
    size: Any = x.item()
    _torch_private.check(size >= 0)
    return size  # type: ignore[no-any-return]
