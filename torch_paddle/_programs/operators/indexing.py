"""Operators that read or replace parts of a tensor."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_paddle._programs import modules, precision
from torch_paddle._programs.builder import Builder, Size, Sizes, is_known
from torch_paddle._programs.operands import dim_of
from torch_paddle._programs.operators.elementwise import constant_tensor
from torch_paddle._programs.program import require
from torch_paddle._programs.registry import UnsupportedError, sum_of_elements, translates
from torch_paddle._programs.shapes import product

# Paddle spells an open end as the largest int32 or int64.
_FAR = 2**31 - 1


class _Range(NamedTuple):
    """With `is_reversed`, the bounds are those in the flipped tensor. `is_index` drops the axis."""

    dim: int
    start: Size
    end: Size | None
    step: int
    is_reversed: bool
    is_index: bool


def _ranges(
    g: Builder,
    x: Tensor,
    axes: list[int],
    bounds: tuple[Sizes, Sizes, list[int]],
    dropped: list[int],
    is_read: bool = True,
) -> list[_Range]:
    """The last dimension comes first, so that dropping one does not move the others."""
    dims, ranges = [dim_of(x, axis) for axis in axes], []
    require(all(len(each) == len(set(dims)) == len(dims) for each in bounds), "lacks a bound")
    require(0 not in bounds[2], "has a step of 0")
    indexed = {dim_of(x, axis) for axis in dropped}
    for dim, start, end, step in zip(dims, *bounds, strict=True):
        is_index = dim in indexed
        is_reversed = step < 0 and not is_index
        if is_reversed:
            start, end = _reversed(g, x.size(dim), start, end, is_read)
        is_open = is_known(end) and end >= _FAR
        ranges.append(
            _Range(dim, start, None if is_open else end, abs(step), is_reversed, is_index)
        )
    return sorted(ranges, key=lambda each: -each.dim)


def _reversed(g: Builder, size: Size, start: Size, end: Size, is_read: bool) -> tuple[Size, Size]:
    """A backward slice's bounds in the flipped tensor."""
    start, end = -1 - start, -1 - end
    if not g.writer.ends_backward_slices_at_minus_one:
        return start, end
    if is_known(start) and is_known(end) and max(start, end) <= 0:
        return start, end or _FAR
    layer = modules.ReversedBounds(is_read and g.writer.backward_slices_miss_the_first)
    bounds = g.layer(layer)(start, end, size)
    return bounds[0], bounds[1]


def _part(x: Tensor, ranges: list[_Range]) -> Tensor:
    if not ranges:
        return x
    # Inside a loop, torch.export takes an index that is read from a tensor only in this form.
    if any(each.is_index and not is_known(each.start) for each in ranges):
        for each in ranges:
            x = x.select(each.dim, each.start) if each.is_index else _part(x, [each])
        return x
    index: list[Any] = [slice(None)] * (ranges[0].dim + 1)
    for dim, start, end, step, _, is_index in ranges:
        index[dim] = start if is_index else slice(start, end, None if step == 1 else step)
    return x[tuple(index) if index[1:] else index[0]]


def _flipped(x: Tensor, ranges: list[_Range]) -> Tensor:
    dims = [each.dim for each in ranges if each.is_reversed]
    return x.flip(dims) if dims else x


@translates(fold_size=sum_of_elements)
def slice_(
    g: Builder,
    x: Tensor,
    starts: Sizes,
    ends: Sizes,
    *,
    axes: list[int],
    infer_flags: list[int] | None = None,
    decrease_axis: list[int] | None = None,
) -> Tensor:
    """`infer_flags` only tells Paddle which bounds are tensors."""
    return _part(x, _ranges(g, x, axes, (starts, ends, [1] * len(axes)), decrease_axis or []))


@translates(fold_size=sum_of_elements)
def strided_slice(
    g: Builder,
    x: Tensor,
    starts: Sizes,
    ends: Sizes,
    steps: list[int],
    *,
    axes: list[int],
    decrease_axis: list[int] | None = None,
) -> Tensor:
    ranges = _ranges(g, x, axes, (starts, ends, steps), decrease_axis or [])
    return _part(_flipped(x, ranges), ranges)


@translates(fold_size=sum_of_elements)
def set_value_with_tensor(
    g: Builder,
    x: Tensor,
    value: Tensor,
    starts: Sizes,
    ends: Sizes,
    steps: list[int],
    *,
    axes: list[int],
    decrease_axes: list[int],
    none_axes: list[int],
) -> Tensor:
    """An axis that None adds to the target can only be one of size 1 in the value."""
    ranges = _ranges(g, x, axes, (starts, ends, steps), decrease_axes, is_read=False)
    require(all(0 <= axis <= x.ndim for axis in none_axes), "adds an axis out of range")
    rank = x.ndim - len(decrease_axes)
    added = [i + axis - sum(d < axis for d in decrease_axes) for i, axis in enumerate(none_axes)]
    missing = rank + len(added) - value.ndim
    for dim in reversed([*range(-missing), *(a - missing for a in added if a >= missing)]):
        value = value.squeeze(dim)
    parts = [_flipped(x, ranges)]
    for each in ranges:
        parts.append(_part(parts[-1], [each]))
    result = value.expand_as(parts.pop()).type_as(x)
    for (dim, start, end, step, _, is_index), whole in zip(ranges[::-1], parts[::-1], strict=True):
        if is_index:
            result = whole.select_scatter(result, dim, start)
        else:
            result = whole.slice_scatter(result, dim, start, end, step)
    return _flipped(result, ranges)


@translates(fold_size=sum_of_elements)
def set_value(
    g: Builder,
    x: Tensor,
    starts: Sizes,
    ends: Sizes,
    steps: list[int],
    *,
    axes: list[int],
    decrease_axes: list[int],
    none_axes: list[int],
    shape: list[int],
    values: list[float | bool],
) -> Tensor:
    constant = constant_tensor(values, shape if values[1:] else [], x.dtype)
    x = g.widened(x) if precision.constant_needs_float32(constant) else x
    value = g.constant(constant)
    return set_value_with_tensor(
        g,
        x,
        value,
        starts,
        ends,
        steps,
        axes=axes,
        decrease_axes=decrease_axes,
        none_axes=none_axes,
    )


def _long(index: Tensor) -> Tensor:
    """ONNX indexes only with int64."""
    return index.long() if index.dtype == torch.int32 else index


@translates()
def gather(x: Tensor, index: Tensor, axis: int) -> Tensor:
    """Unlike index_select, indexing takes the negative indices that Paddle does."""
    dim, rows = dim_of(x, axis), _long(index)
    whole: list[Any] = [slice(None)] * dim
    picked = x[(*whole, rows if index.ndim == 1 else rows.flatten())]
    return picked if index.ndim else picked.squeeze(dim)


@translates()
def index_select(x: Tensor, index: Tensor, *, axis: int = 0) -> Tensor:
    return gather(x, index, axis)


@translates()
def gather_nd(x: Tensor, index: Tensor) -> Tensor:
    if not (index.ndim and is_known(index.shape[-1]) and index.shape[-1] <= x.ndim):
        raise UnsupportedError("with an index whose last size is not known")
    if not index.shape[-1]:
        return x.expand([*index.shape[:-1], *x.shape])
    dims, places = range(index.shape[-1]), _long(index)
    if index.ndim == 1:
        return x[tuple(places[dim : dim + 1] for dim in dims)].squeeze(0)
    return x[tuple(places.select(-1, dim) for dim in dims)]


def from_start(index: Tensor, size: Size) -> Tensor:
    """Most of torch's gathers and scatters take neither negative indices nor int32."""
    return torch.where(index < 0, index + size, index).long()


def is_flattened(g: Builder, x: Tensor, dim: int, *others: Tensor) -> bool:
    """Whether it may show that the writer reads these tensors as `around` gives them."""
    require(all(each.ndim == x.ndim for each in others), "has operands of different ranks")
    inner = [each for each in range(1, x.ndim) if each not in (dim, dim + 1)]
    pairs = ((x.shape[each], other.shape[each]) for each in inner for other in others)
    are_alike = (is_known(a) and is_known(b) and a == b for a, b in pairs)
    return g.writer.flattens_around_an_axis and not all(are_alike)


def around(x: Tensor, dim: int) -> Tensor:
    sizes = list(x.shape)
    return x.reshape([product(sizes[:dim]), sizes[dim], product(sizes[dim + 1 :])])


@translates()
def take_along_axis(g: Builder, x: Tensor, index: Tensor, *, axis: int) -> Tensor:
    dim = dim_of(x, axis)
    if is_flattened(g, x, dim, index):
        return (
            around(x, dim).gather(1, from_start(around(index, dim), x.size(dim))).reshape_as(index)
        )
    return x.gather(dim, from_start(index, x.size(dim)))


@translates()
def index_sample(x: Tensor, index: Tensor) -> Tensor:
    return x.gather(1, index.long())


@translates(promotes=True)
def multiplex(g: Builder, x: list[Tensor], index: Tensor) -> Tensor:
    rows = g.call(torch.arange, index.size(0), device=g.device())
    return torch.stack(x)[index.flatten().long(), rows]


@translates()
def crop(x: Tensor, shape: Sizes, offsets: Sizes) -> Tensor:
    """A size of -1 stands for all that is left."""
    offsets = offsets or [0] * x.ndim
    require(len(shape) == len(offsets) == x.ndim, "lacks a size or an offset")
    for dim, (size, start) in enumerate(zip(shape, offsets, strict=True)):
        # It is 1 for a size of -1, and else 0, also for one that is read from a tensor.
        is_open = 1 // ((size + 1) * (size + 1) + 1)
        x = x.narrow(dim, start, size + is_open * (x.size(dim) - start + 1))
    return x


@translates()
def index_put(
    x: Tensor, indices: list[Tensor], value: Tensor, *, accumulate: bool = False
) -> Tensor:
    return x.index_put([_long(index) for index in indices], value.type_as(x), accumulate)
