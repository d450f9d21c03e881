"""Diagonals and triangles of matrices."""

from __future__ import annotations

from typing import Annotated, TypeAlias

import torch
from torch import Tensor

from torch_paddle._programs import modules, precision
from torch_paddle._programs.builder import Builder, Size, is_known
from torch_paddle._programs.operands import require_rank
from torch_paddle._programs.operators.elementwise import in_dtype
from torch_paddle._programs.program import require
from torch_paddle._programs.registry import sum_of_elements, translates

_Side: TypeAlias = Annotated[int, lambda side: side >= 0]


@translates(fold_size=sum_of_elements)
def tril(x: Tensor, *, diagonal: int = 0) -> Tensor:
    return x.tril(diagonal)


@translates(fold_size=sum_of_elements)
def triu(x: Tensor, *, diagonal: int = 0) -> Tensor:
    return x.triu(diagonal)


@translates(fold_size=lambda g, *, rows, cols, **_: 2 * rows * cols)
def tril_indices(
    g: Builder, *, rows: _Side, cols: _Side, offset: int = 0, dtype: torch.dtype = torch.int64
) -> Tensor:
    return g.full([rows, cols], True, torch.bool).tril(offset).nonzero().t().to(dtype)


@translates(fold_size=lambda g, *, row, col, **_: 2 * row * col)
def triu_indices(
    g: Builder, *, row: _Side, col: _Side, offset: int = 0, dtype: torch.dtype = torch.int64
) -> Tensor:
    return g.full([row, col], True, torch.bool).triu(offset).nonzero().t().to(dtype)


def _is_diagonal(g: Builder, rows: Size, columns: Size, offset: int) -> Tensor:
    down, across = (g.call(torch.arange, size, device=g.device()) for size in (rows, columns))
    mask: Tensor = down.unsqueeze(1) + offset == across
    return mask


@translates(fold_size=lambda g, rows, columns, **_: rows * max(rows, columns))
def eye(g: Builder, rows: Size, columns: Size, *, dtype: torch.dtype = torch.float32) -> Tensor:
    columns = rows if is_known(columns) and columns == -1 else columns
    require(min(filter(is_known, [rows, columns]), default=0) >= 0, "has a negative size")
    return _is_diagonal(g, rows, columns, 0).to(g.dtype(dtype))


def _dims(rank: int, *axes: int) -> list[int]:
    is_sound = all(-rank <= axis < rank for axis in axes) and (axes[0] - axes[1]) % rank
    require(is_sound, "lacks two axes")
    return [axis % rank for axis in axes]


@translates()
def diagonal(g: Builder, x: Tensor, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    found: Tensor = g.layer(modules.Diagonal())(x, offset, *_dims(x.ndim, axis1, axis2))
    return found


@translates()
def trace(g: Builder, x: Tensor, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    if g.writer.sorts_the_axes_of_a_trace:
        axis1, axis2 = sorted(_dims(x.ndim, axis1, axis2))
    return diagonal(g, x, offset=offset, axis1=axis1, axis2=axis2).sum(-1).type_as(x)


@translates()
def diag_embed(x: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    return torch.diag_embed(x, offset, *_dims(x.ndim + 1, dim1, dim2))


@translates()
def diag(g: Builder, x: Tensor, *, offset: int = 0, padding_value: float = 0.0) -> Tensor:
    require_rank(x, 0, 1, 2)
    if x.ndim == 2:
        return diagonal(g, x, offset=offset)
    x = g.widened(x) if precision.is_beyond_half(padding_value) else x
    matrix = torch.diag_embed(x.flatten(), offset)
    if not padding_value:
        return matrix
    is_kept = _is_diagonal(g, matrix.size(0), matrix.size(1), offset)
    return matrix.masked_fill(~is_kept, in_dtype(padding_value, x.dtype))


@translates()
def fill_diagonal_tensor(
    g: Builder, x: Tensor, y: Tensor, *, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    dims = _dims(x.ndim, dim1, dim2)
    matrices = x.movedim(dims, [-2, -1])
    values = y.reshape_as(diagonal(g, x, offset=offset, axis1=dim1, axis2=dim2)).type_as(x)
    steps = g.call(torch.arange, values.size(-1), device=g.device())
    places = (steps + max(-offset, 0)) * x.size(dims[1]) + steps + max(offset, 0)
    filled = matrices.flatten(-2).scatter(-1, places.expand_as(values), values)
    return filled.reshape_as(matrices).movedim([-2, -1], dims)
