"""Tensor arrays as ONNX's sequences."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import onnx_ir as ir
import torch
from onnxscript import opset18 as op
from onnxscript import script
from torch import Tensor

from torch_paddle._exporting.onnx.emitter import (
    Emitter,
    Type,
    Value,
    as_size,
    as_tensor,
    call,
    type_of,
)

_NUMBER = Type(torch.int64, ())


@dataclasses.dataclass(frozen=True)
class Array:
    """torch takes `handle` for a scalar. Both are None before the first write."""

    handle: Tensor | None = None
    item: Type | None = None


def onnx_dtype(dtype: torch.dtype) -> ir.DataType:
    return ir.tensor(torch.empty(0, dtype=dtype)).dtype


def sequence(
    emit: Emitter, function: Callable[..., Value], inputs: Sequence[Tensor], item: Type
) -> Array:
    """`function` gives the sequence."""

    def typed(*values: Value) -> Value:
        result = call(function, *values)
        result.type = ir.SequenceType(ir.TensorType(onnx_dtype(item.dtype)))
        return result

    return Array(emit(typed, inputs, Type(item.dtype, ()))[0], item)


def handle_of(emit: Emitter, array: Array, item: Type) -> Tensor:
    """An array without items takes the dtype of `item`."""
    if array.handle is None:
        array = sequence(
            emit, lambda _: op.SequenceEmpty(dtype=onnx_dtype(item.dtype)), [as_tensor(0)], item
        )
    assert array.handle is not None
    return array.handle


def common_item(a: Type | None, b: Type | None) -> Type | None:
    if a is None or b is None:
        return a or b
    if a.dtype != b.dtype or len(a.shape) != len(b.shape):
        raise NotImplementedError("a tensor array has items of different dtypes or ranks")
    pairs = enumerate(zip(a.shape, b.shape, strict=True))
    return Type(a.dtype, tuple(m if m == n and type(m) is int else f"{d}" for d, (m, n) in pairs))


@script()
def _written(items, x, index):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    length = op.SequenceLength(items)
    place = op.Where(index < 0, index + length, index)
    others = op.Identity(items)
    if place < length:
        others = op.SequenceErase(items, place)
    return op.SequenceInsert(others, x, place)


@script()
def _sliced(items, start, end):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    length = op.SequenceLength(items)
    places = op.Slice(op.Range(0, length, 1), op.Reshape(start, [1]), op.Reshape(end, [1]))
    kept = op.Identity(items)
    for _ in range(length):
        kept = op.SequenceErase(kept)
    for index in range(op.Size(places)):
        kept = op.SequenceInsert(kept, op.SequenceAt(items, op.Gather(places, index)))
    return kept


@script()
def _sizes(items, dim):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    sizes = op.Slice(dim, [0], [0])
    for index in range(op.SequenceLength(items)):
        shape = op.Concat(op.Shape(op.SequenceAt(items, index)), [1], axis=0)
        sizes = op.Concat(sizes, op.Gather(shape, dim), axis=0)
    return sizes


def _filled(array: Array) -> tuple[Tensor, Type]:
    if array.handle is None or array.item is None:
        raise NotImplementedError("it reads a tensor array that nothing before it writes")
    return array.handle, array.item


def new(_emit: Emitter, _layer: object) -> Array:
    return Array()


def write(emit: Emitter, _layer: object, array: Array, x: Tensor, index: int) -> Array:
    item = common_item(array.item or type_of(x), type_of(x))
    assert item is not None
    return sequence(emit, _written, [handle_of(emit, array, item), x, as_tensor(index)], item)


def read(emit: Emitter, _layer: object, array: Array, index: int, *_: object) -> Tensor:
    handle, item = _filled(array)
    return emit(op.SequenceAt, [handle, as_tensor(index)], item)[0]


def length(emit: Emitter, _layer: object, array: Array) -> int:
    if array.handle is None:
        return 0
    return as_size(emit(op.SequenceLength, [array.handle], _NUMBER)[0])


def slice_(emit: Emitter, _layer: object, array: Array, start: int, end: int) -> Array:
    if array.handle is None or array.item is None:
        return array
    return sequence(emit, _sliced, [array.handle, as_tensor(start), as_tensor(end)], array.item)


def to_tensor(emit: Emitter, layer: Any, array: Array, *_: object) -> list[Tensor]:  # noqa: ANN401
    handle, item = _filled(array)
    dim, shape = layer.dim % (len(item.shape) + layer.stacks), list(item.shape)
    shape[dim : dim + (not layer.stacks)] = ["joined"]

    def join(items: Value) -> Value:
        return op.ConcatFromSequence(items, axis=dim, new_axis=int(layer.stacks))

    (joined,) = emit(join, [handle], Type(item.dtype, tuple(shape)))
    place = as_tensor(layer.dim % len(item.shape) if layer.dim < 0 else layer.dim).reshape(1)
    (sizes,) = emit(_sizes, [handle, place], Type(torch.int64, ("length",)))
    return [joined, sizes.int()]
