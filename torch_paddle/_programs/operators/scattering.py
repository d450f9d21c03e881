"""Operators that write at indices.

On a CPU, torch's scatters keep the last of the values for one place, as Paddle does.
"""

from __future__ import annotations

from typing import Literal

import torch
from torch import Tensor

from torch_paddle._programs import modules
from torch_paddle._programs.builder import Builder, Size, Sizes, is_known
from torch_paddle._programs.operands import dim_of, unflatten
from torch_paddle._programs.operators.convolution import Count
from torch_paddle._programs.operators.elementwise import in_dtype
from torch_paddle._programs.operators.indexing import around, from_start, is_flattened
from torch_paddle._programs.program import require
from torch_paddle._programs.registry import UnsupportedError, translates
from torch_paddle._programs.shapes import product

_REDUCTIONS = {"add": "sum", "mul": "prod", "multiply": "prod", "amax": "amax", "amin": "amin"}


def _along(index: Tensor, dim: int, rank: int, values: Tensor) -> Tensor:
    """Repeats a vector of indices for each element of the slices that it picks."""
    return index.reshape([-1] + [1] * (rank - 1 - dim)).expand_as(values)


@translates()
def scatter(x: Tensor, index: Tensor, updates: Tensor, *, overwrite: bool = True) -> Tensor:
    rows = updates.unsqueeze(0) if updates.ndim < x.ndim else updates[: index.numel()]
    places = _along(from_start(index, x.size(0)), 0, x.ndim, rows)
    if overwrite:
        return x.scatter(0, places, rows)
    return x.scatter(0, places, torch.zeros_like(rows)).scatter_add(0, places, rows)


@translates()
def index_add(x: Tensor, index: Tensor, values: Tensor, *, axis: int = 0) -> Tensor:
    dim = dim_of(x, axis)
    return x.scatter_add(dim, _along(from_start(index, x.size(dim)), dim, x.ndim, values), values)


@translates()
def scatter_nd_add(x: Tensor, index: Tensor, updates: Tensor) -> Tensor:
    if not (index.ndim and is_known(depth := index.shape[-1]) and depth <= x.ndim):
        raise UnsupportedError("with an index whose last size is not known")
    places = index.sum(-1).long() * 0
    for dim in range(depth):
        places = places * x.size(dim) + from_start(index.select(-1, dim), x.size(dim))
    width = product(list(x.shape[depth:]))
    rows = updates.reshape([places.numel(), width])
    table = x.reshape([product(list(x.shape[:depth])), width])
    return table.scatter_add(0, _along(places, 0, 2, rows), rows).reshape_as(x)


@translates()
def put_along_axis(
    g: Builder,
    x: Tensor,
    index: Tensor,
    values: Tensor,
    *,
    axis: int,
    reduce: Literal["assign", "add", "mul", "multiply", "mean", "amax", "amin"] = "assign",
    include_self: bool = True,
) -> Tensor:
    dim = dim_of(x, axis)
    out, rank, size = x, x.ndim, x.size(dim)
    if is_flat := is_flattened(g, x, dim, index, values):
        out, index, values = (around(each, dim) for each in (x, index, values))
        rank, dim = 3, 1
    # ONNX takes no more values than indices.
    values = values[tuple(slice(index.size(each)) for each in range(rank))] if rank else values
    out = _put(out, dim, from_start(index, size), values, reduce, include_self, x.dtype)
    return out.reshape_as(x) if is_flat else out


def _put(
    x: Tensor,
    dim: int,
    places: Tensor,
    values: Tensor,
    reduce: str,
    include_self: bool,
    dtype: torch.dtype,
) -> Tensor:
    if reduce == "assign":
        return x.scatter(dim, places, values)
    if reduce != "mean":
        return x.scatter_reduce(dim, places, values, _REDUCTIONS[reduce], include_self=include_self)
    # ONNX has no mean of this kind.
    sums, counts = (
        first.scatter_reduce(dim, places, more, "sum", include_self=include_self)
        for first, more in [(x, values), (torch.ones_like(x), torch.ones_like(values))]
    )
    return sums / counts if dtype.is_floating_point else torch.floor_divide(sums, counts)


def _unpooled(x: Tensor, index: Tensor, sizes: Sizes) -> Tensor:
    require(len(sizes) == x.ndim - 2 > 0, "lacks a size")
    if any(is_known(size) and size < 1 for size in sizes):
        raise UnsupportedError("with a side that was not known when it was saved")
    zeros = x.new_zeros([x.size(0), x.size(1), product(sizes)])
    return unflatten(zeros.scatter(2, index.flatten(2).long(), x.flatten(2)), 2, sizes)


@translates()
def unpool(
    x: Tensor,
    index: Tensor,
    output_size: Sizes,
    *,
    ksize: list[int],
    strides: list[int],
    padding: list[int],
    data_format: Literal["NCHW"] = "NCHW",
) -> Tensor:
    """The window's settings have only served to find `output_size`."""
    return _unpooled(x, index, output_size)


@translates()
def unpool3d(
    x: Tensor,
    index: Tensor,
    *,
    ksize: list[int],
    strides: list[int],
    paddings: list[int],
    output_size: list[int],
    data_format: Literal["NCDHW"] = "NCDHW",
) -> Tensor:
    return _unpooled(x, index, output_size)


@translates()
def bincount(g: Builder, x: Tensor, weights: Tensor | None, least: Size) -> Tensor:
    """torch's own takes no weights to ONNX, and has no gradient for them."""
    places = x.long()
    top = torch.cat([places + 1, g.full([1], least, torch.int64)]).amax(0)
    if weights is None:
        amounts = torch.ones_like(places)
    else:
        amounts = g.widened(weights) if weights.dtype == torch.float32 else weights.double()
    return amounts.new_zeros([g.layer(modules.Item())(top)]).scatter_add(0, places, amounts)


@translates()
def histogram(
    g: Builder,
    x: Tensor,
    weights: Tensor | None,
    *,
    bins: Count = 100,
    min: float = 0,
    max: float = 0,
    density: bool = False,
) -> Tensor:
    """Equal bounds stand for those of the data."""
    values: Tensor = g.widened(x).detach().flatten()
    if min == max:
        low, high = values.amin(0), values.amax(0)
    else:
        low, high = (values.new_full([], in_dtype(bound, x.dtype)) for bound in (min, max))
    margin = (low == high).type_as(low)
    low, high = low - margin, high + margin
    is_inside = (values >= low) & (values <= high)
    scaled = torch.where(is_inside, values - low, torch.zeros_like(values)) * bins
    places = scaled / (high - low) if x.dtype.is_floating_point else scaled // (high - low)
    amounts = is_inside.long() if weights is None else g.widened(weights).flatten() * is_inside
    counts: Tensor = amounts.new_zeros([bins]).scatter_add(
        0, places.long().clamp(max=bins - 1), amounts
    )
    if density:
        counts = counts.float() / counts.sum().float() / ((high - low).float() / bins)
    g.is_wide = True
    return counts if weights is None else counts.float()
