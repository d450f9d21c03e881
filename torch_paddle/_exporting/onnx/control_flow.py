"""Loops and branches as ONNX's Loop and If.

torch's own need results of fixed shapes. So a body is traced in line, after a mark, and the
translation of its end moves every node since that mark into a graph of their own.
"""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import onnx_ir as ir
import torch
from onnxscript import opset18 as op
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from torch_paddle._exporting.onnx import arrays
from torch_paddle._exporting.onnx.arrays import Array
from torch_paddle._exporting.onnx.emitter import Emitter, Type, Value, as_size, as_tensor, type_of
from torch_paddle._programs import modules

# What a variable holds. None stands for one that has not been written.
Held: TypeAlias = Tensor | Array | None
# The same without its value: an Array has no handle.
Kind: TypeAlias = Type | Array | None

_FLAG = Type(torch.bool, ())


def _kind(x: Held) -> Kind:
    if isinstance(x, Array):
        return Array(None, x.item)
    return None if x is None else type_of(x)


def _common(a: Kind, b: Kind) -> Kind:
    """Paddle gives a variable that is not yet written one number, whatever its type will be."""
    if a is None or b is None:
        return a or b
    if isinstance(a, Array) and isinstance(b, Array):
        return Array(None, arrays.common_item(a.item, b.item))
    if isinstance(a, Array) or isinstance(b, Array):
        raise NotImplementedError("a variable is both a tensor and a tensor array")
    if len(a.shape) != len(b.shape):
        low, high = sorted([a, b], key=lambda each: len(each.shape))
        if set(low.shape) - {1}:
            raise NotImplementedError("a variable changes its number of dimensions")
        return high
    are_floats = a.dtype.is_floating_point and b.dtype.is_floating_point
    sizes = (m if m == n else f"{m}|{n}" for m, n in zip(a.shape, b.shape, strict=True))
    return Type(torch.promote_types(a.dtype, b.dtype) if are_floats else b.dtype, tuple(sizes))


def _apart(kind: Kind, number: int) -> Kind:
    """Sizes that are equal in one round may differ in the next."""
    if not isinstance(kind, Type):
        return kind
    sizes = (n if isinstance(n, int) else f"{number}.{dim}" for dim, n in enumerate(kind.shape))
    return Type(kind.dtype, tuple(sizes))


def _is_known(kind: Kind) -> bool:
    return isinstance(kind, Type) or (kind is not None and kind.item is not None)


def _as_kind(emit: Emitter, x: Held, kind: Kind) -> Tensor:
    if isinstance(kind, Array):
        assert kind.item is not None
        return arrays.handle_of(emit, x if isinstance(x, Array) else Array(), kind.item)
    assert kind is not None
    assert not isinstance(x, Array)
    if x is None or x.dim() != len(kind.shape):
        sizes = [size if isinstance(size, int) else 1 for size in kind.shape]
        x = torch.zeros(sizes) if x is None else x.reshape([]).expand(sizes)
    return x if x.dtype == kind.dtype else x.to(kind.dtype)


def _typed(
    emit: Emitter, function: Callable[..., Any], inputs: Sequence[Tensor], kinds: Sequence[Kind]
) -> list[Any]:
    """`function` gives a value for each kind that is known. Another kind stands for itself."""
    known: list[Any] = list(filter(_is_known, kinds))
    if not known:
        return list(kinds)

    def identities(*values: Value) -> list[Value]:
        results = list(map(op.Identity, function(*values)))
        for result, kind in zip(results, known, strict=True):
            if isinstance(kind, Array) and kind.item:
                result.type = ir.SequenceType(ir.TensorType(arrays.onnx_dtype(kind.item.dtype)))
        return results

    types = [kind if isinstance(kind, Type) else Type(kind.item.dtype, ()) for kind in known]
    tensors = iter(emit(identities, inputs, *types))
    results: list[Any] = [next(tensors) if _is_known(kind) else kind for kind in kinds]
    return [
        dataclasses.replace(kind, handle=x) if isinstance(kind, Array) and kind.item else x
        for kind, x in zip(kinds, results, strict=True)
    ]


def _tensors(emit: Emitter, values: Sequence[Held], kinds: Sequence[Kind]) -> list[Tensor]:
    return [_as_kind(emit, x, k) for x, k in zip(values, kinds, strict=True) if _is_known(k)]


def _fresh(emit: Emitter, values: Sequence[Held], kinds: Sequence[Kind]) -> list[Any]:
    return _typed(emit, lambda *x: x, _tensors(emit, values, kinds), kinds)


def _held(values: Sequence[Any]) -> list[Held]:
    """It comes before any mark, since torch computes a size once, where it is first used."""
    held = [as_tensor(x) if isinstance(x, torch.SymInt) else x for x in values]  # type: ignore[arg-type]
    return [x if isinstance(x, Tensor | Array) else None for x in held]


def _captured(emit: Emitter, values: Sequence[Any], held: list[Held]) -> list[Any]:
    """What torch learns of a size inside a body does not hold outside, so each gets a new name."""
    results = []
    for old, new in zip(values, _fresh(emit, held, list(map(_kind, held))), strict=True):
        if isinstance(old, torch.SymInt):
            new = as_size(new) if statically_known_true(old >= 0) else new.item()
        results.append(old if new is None else new)
    return results


def _mark(emit: Emitter, flag: Tensor) -> Tensor:
    return emit(op.Identity, [flag], _FLAG)[0]


def _flag(condition: Tensor) -> Tensor:
    return condition.reshape([]).bool()


def _taken(graph: ir.Graph, marks: Sequence[Value]) -> list[list[ir.Node]]:
    """Removes the nodes after each mark. Constants stay, since the exporter shares them."""
    parts: list[list[ir.Node]] = []
    starts = {mark.producer() for mark in marks}
    for node in graph:
        if node in starts:
            parts.append([])
        elif parts and node.op_type != "Constant":
            parts[-1].append(node)
    graph.remove([node for part in parts for node in part])
    return parts


def _value(name: str, like: Value) -> ir.Value:
    return ir.Value(name=name, type=like.type, shape=like.shape)


def _body(
    name: str, inputs: Sequence[Value], nodes: list[ir.Node], results: Sequence[Value]
) -> ir.Graph:
    """A graph's output must be made inside it."""
    outputs = [_value(f"{name}_{index}", result) for index, result in enumerate(results)]
    copies = [ir.node("Identity", [a], outputs=[b]) for a, b in zip(results, outputs, strict=True)]
    return ir.Graph(inputs, outputs, nodes=nodes + copies, name=name)


def _results(name: str, like: Sequence[Value]) -> list[ir.Value]:
    return [ir.Value(name=f"{name}_{index}", type=x.type) for index, x in enumerate(like)]


def _if(flag: Value, *values: Value) -> Sequence[Value]:
    marks, results = values[:4], values[4:]
    graph, name, count = marks[0].producer().graph, marks[0].name, len(results) // 2
    parts, outputs = _taken(graph, marks), _results(name, results[:count])
    branches = {
        "then_branch": _body(f"{name}_then", [], parts[0] + parts[2], results[:count]),
        "else_branch": _body(f"{name}_else", [], parts[1] + parts[3], results[count:]),
    }
    graph.append(ir.node("If", [flag], branches, outputs=outputs))
    return outputs


def branch(
    emit: Emitter,
    layer: modules.If,
    condition: Tensor,
    for_then: Sequence[Any],
    for_otherwise: Sequence[Any],
) -> list[Held]:
    flag, marks, results, tensors = _flag(condition), [], [], []
    sides = [(layer.then, for_then), (layer.otherwise, for_otherwise)]
    for (body, captured), held in zip(sides, [_held(for_then), _held(for_otherwise)], strict=True):
        marks.append(_mark(emit, flag))
        results.append(body(*_captured(emit, captured, held)))
    kinds = [_common(_kind(a), _kind(b)) for a, b in zip(*results, strict=True)]
    for each in results:
        marks.append(_mark(emit, flag))
        tensors += _tensors(emit, each, kinds)
    return _typed(emit, _if, [flag, *marks, *tensors], kinds)


def _loop(
    are_read: list[bool], start: Value, end: Value, flag: Value, again: Value, *values: Value
) -> Sequence[Value]:
    graph, name, count = start.producer().graph, start.name, len(are_read)
    results, initial, read = values[:count], values[count : 2 * count], values[2 * count :]
    inside, outside = _taken(graph, [start, end])
    inputs = _results(f"{name}_carried", results)
    for x, carried in zip(read, itertools.compress(inputs, are_read), strict=True):
        x.producer().replace_input_with(0, carried)
        carried.shape = x.shape
    counter = ir.val(f"{name}_round", ir.DataType.INT64, [])
    inputs = [counter, _value(f"{name}_flag", flag), *inputs]
    body, outputs = (
        _body(f"{name}_body", inputs, inside, [again, *results]),
        _results(name, results),
    )
    loop = ir.node("Loop", [None, flag, *initial], {"body": body}, outputs=outputs)
    graph.extend([*outside, loop])
    return outputs


def loop(
    emit: Emitter,
    layer: modules.While,
    condition: Tensor,
    initial: Sequence[Held],
    captured: Sequence[Any],
) -> list[Held]:
    """The body is traced again until its results have the types that it was given."""
    assert isinstance(layer.body, fx.GraphModule)
    flag, kinds = _flag(condition), [_apart(_kind(x), n) for n, x in enumerate(initial)]
    are_read = [bool(node.users) for node in layer.body.graph.find_nodes(op="placeholder")]
    held = _held(captured)
    while True:
        given = [kind if is_read else None for kind, is_read in zip(kinds, are_read, strict=False)]
        start, carried = _mark(emit, flag), _fresh(emit, initial, given)
        again, *results = layer.body(*carried, *_captured(emit, captured, held))
        pairs = enumerate(zip(kinds, map(_kind, results), strict=True))
        kinds = [_apart(_common(*pair), number) for number, pair in pairs]
        if all(map(operator.eq, *(itertools.compress(each, are_read) for each in (given, kinds)))):
            break
    again, tensors = _flag(again), _tensors(emit, results, kinds)
    end = _mark(emit, flag)
    tensors += _tensors(emit, initial, kinds) + _tensors(emit, carried, given)
    read = [_is_known(old) for old, new in zip(given, kinds, strict=True) if _is_known(new)]
    return _typed(emit, functools.partial(_loop, read), [start, end, flag, again, *tensors], kinds)
