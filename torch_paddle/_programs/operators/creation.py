"""Operators that make tensors from numbers."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor

from torch_paddle._programs import modules, operands
from torch_paddle._programs.builder import Builder, Integers, Scalar, Size, Sizes, Value, is_known
from torch_paddle._programs.operators.elementwise import (
    constant_tensor,
    fits_any_dtype,
    in_dtype,
    is_integer,
)
from torch_paddle._programs.program import check_shape, check_size, extent, require
from torch_paddle._programs.registry import UnsupportedError, sum_of_elements, translates
from torch_paddle._programs.shapes import is_natural, natural


@translates("full_with_tensor", fold_size=lambda g, value, shape, **_: extent(shape))
def _filled(g: Builder, value: Scalar, shape: Sizes, *, dtype: torch.dtype) -> Tensor:
    if isinstance(shape, list):
        known = list(filter(is_known, shape))
        require(min(known, default=0) >= 0, "has a negative size")
        check_shape(known)
    if not isinstance(value, int | float):
        g.is_wide = True
    elif not fits_any_dtype(g, value, dtype):
        value = g.constant(constant_tensor([value], [], dtype))
    else:
        number = constant_tensor([value], [], dtype).item() if is_integer(dtype) else value
        return g.full(shape, in_dtype(number, dtype), dtype, g.is_wide)
    # A size or a tensor is added, since torch.full would have to read the latter on the host.
    return (g.full(shape, 0, dtype, g.is_wide) + value).to(g.dtype(dtype, g.is_wide))


@translates(fold_size=lambda g, *, shape, **_: extent(shape))
def full(g: Builder, *, shape: list[int], value: float | bool, dtype: torch.dtype) -> Tensor:
    return _filled(g, value, shape, dtype=dtype)


@translates(fold_size=sum_of_elements)
def full_like(g: Builder, x: Tensor, value: Scalar, *, dtype: torch.dtype | None = None) -> Tensor:
    return _filled(g, value, x.size(), dtype=dtype or x.dtype)  # type: ignore[arg-type]


@translates()
def full_batch_size_like(
    g: Builder,
    x: Tensor,
    *,
    shape: list[int],
    dtype: torch.dtype,
    value: float | bool,
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
) -> Tensor:
    """Paddle saves a number beside a tensor as this, if the batch varies."""
    require(0 <= output_dim_idx < len(shape), "has no place for the batch")
    batch = x.size(operands.dim_of(x, input_dim_idx))
    sizes = [batch if dim == output_dim_idx else size for dim, size in enumerate(shape)]
    if any(is_known(size) and size < 0 for size in sizes):
        raise UnsupportedError("with more than one size that varies")
    return _filled(g, value, sizes, dtype=dtype)


@translates()
def full_int_array(*, value: list[int], dtype: torch.dtype) -> Tensor:
    return constant_tensor(list(value), [-1] if value else [0], dtype)


@translates()
def assign_value(
    *, shape: list[int], dtype: torch.dtype, values: list[float | bool | complex]
) -> Tensor:
    return constant_tensor(values, shape, dtype)


def _count(g: Builder, *bounds: Value, dtype: torch.dtype | None = None) -> int:
    """Paddle divides in the range's own precision, so that 2.1 / 0.3 is 7 in float32."""
    dtype = dtype or g.result.dtype
    start, end, step = (constant_tensor(operands.numbers(b) or [], [], dtype) for b in bounds)
    require(step != 0 and (end - start + step).isfinite(), "has a step of 0, or no end")
    count = ((end - start) / step).ceil() if dtype.is_floating_point else -((start - end) // step)
    return int(count.double().clamp(0, 2**62))


@translates(fold_size=_count, promotes=True)
def arange(
    g: Builder, start: Value, end: Value, step: Value, *, dtype: torch.dtype | None = None
) -> Tensor:
    dtype, bounds = dtype or g.result.dtype, (start, end, step)
    if dtype == torch.bool or dtype.is_complex:
        raise UnsupportedError(f"of {dtype}")
    # Positions soon go beyond what half precision can count.
    g.is_wide = True
    wanted = g.dtype(dtype, is_wide=True)
    if all(isinstance(each.content, Tensor) for each in bounds):
        first, _, stride = (in_dtype(operands.scalar(g, each), dtype) for each in bounds)
        check_size(count := _count(g, *bounds, dtype=dtype))
        wide = torch.float64 if dtype.is_floating_point else torch.int64
        steps = g.call(torch.arange, count, dtype=wide, device=g.device())
        return (first + stride * steps).to(wanted)  # type: ignore[no-any-return]
    sizes = [_whole(each) for each in bounds]
    if any(size is None for size in sizes) or not is_known(sizes[2]):
        tensors = [_bound(g, each, dtype) for each in bounds]
        return g.layer(modules.TensorRange(), "arange")(*tensors)  # type: ignore[no-any-return]
    first, last, stride = sizes
    require(stride != 0, "has a step of 0")
    if is_known(first) and first <= 0 < stride and is_natural(last):
        return g.call(torch.arange, *sizes, dtype=wanted, device=g.device())  # type: ignore[no-any-return]
    return g.layer(modules.Range(), "arange")(*sizes, g.device()).to(wanted)  # type: ignore[no-any-return]


@translates(fold_size=lambda *args, **options: _count(*args, **options) + 1)
def range_v2(
    g: Builder, start: Value, end: Value, step: Value, *, dtype: torch.dtype | None = None
) -> Tensor:
    """Unlike arange, it includes the end."""
    dtype, g.is_wide = dtype or g.result.dtype, True
    first, last, stride = (_bound(g, each, dtype) for each in (start, end, step))
    count = g.layer(modules.Item())((last - first) / stride + 1)
    steps: Tensor = g.call(torch.arange, count, device=g.device())
    return first + stride * steps.type_as(stride)


def _whole(bound: Value) -> Any:  # noqa: ANN401
    """The bound as a size, if it is one or is a whole number."""
    match operands.numbers(bound):
        case [float() as number]:
            return int(number) if number.is_integer() and abs(number) < 2**24 else None
        case [size]:
            return size
    return None


def _bound(g: Builder, bound: Value, dtype: torch.dtype) -> Tensor:
    """A constant stays out of the buffers."""
    if isinstance(bound.content, Tensor):
        return g.full([], in_dtype(operands.scalar(g, bound), dtype), dtype, is_wide=True)
    x: Tensor = g.tensor(bound).reshape([]).to(g.dtype(dtype, is_wide=True))
    return x


@translates(fold_size=lambda g, start, stop, count, **_: count, promotes=True)
def linspace(g: Builder, start: Value, stop: Value, count: Size, *, dtype: torch.dtype) -> Tensor:
    return _spaced(g, start, stop, count, dtype).to(g.dtype(dtype, is_wide=True))


@translates(fold_size=lambda g, start, stop, count, base, **_: count, promotes=True)
def logspace(
    g: Builder, start: Value, stop: Value, count: Size, base: Value, *, dtype: torch.dtype
) -> Tensor:
    powers = _bound(g, base, dtype).double() ** _spaced(g, start, stop, count, dtype)
    return powers.to(g.dtype(dtype, is_wide=True))


def _spaced(g: Builder, start: Value, stop: Value, count: Size, dtype: torch.dtype) -> Tensor:
    """In float64. Each half is counted from its own end, which decides how integers are rounded."""
    require(not is_known(count) or count >= 0, "has a negative count")
    g.is_wide = True
    first, last = (_bound(g, each, dtype).detach().double() for each in (start, stop))
    before = g.call(torch.arange, count, device=g.device())
    after = count - 1 - before
    step = (last - first) / (before + after).clamp(min=1)
    is_early = (before < after) | (before == 0)
    return torch.where(is_early, first + step * before, last - step * after)


@translates(fold_size=lambda g, shape, **_: extent(shape))
def empty(g: Builder, shape: Sizes, *, dtype: torch.dtype) -> Tensor:
    return _filled(g, 0, shape, dtype=dtype)


@translates(fold_size=sum_of_elements)
def empty_like(g: Builder, x: Tensor, *, dtype: torch.dtype | None = None) -> Tensor:
    return full_like(g, x, 0, dtype=dtype)


@translates()
def sequence_mask(
    g: Builder, lengths: Tensor, longest: Size | None, *, out_dtype: torch.dtype = torch.int64
) -> Tensor:
    if longest is None or (is_known(longest) and longest < 0):
        longest = g.layer(modules.Item())(lengths.flatten().amax(0))
    steps = g.call(torch.arange, longest, device=g.device())
    mask: Tensor = (steps < lengths.unsqueeze(-1)).to(g.dtype(out_dtype))
    return mask


@translates()
def one_hot(g: Builder, x: Tensor, classes: Size) -> Tensor:
    return F.one_hot(x.long(), classes).to(g.dtype(g.result.dtype))


@translates()
def numel(x: Tensor) -> Integers:
    return Integers([natural(x.numel())], is_scalar=True)


@translates("shape", "shape64")
def _shape(x: Tensor) -> Integers:
    return Integers([natural(x.size(dim)) for dim in range(x.ndim)])
