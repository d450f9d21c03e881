"""Operators that combine the elements along an axis."""

from __future__ import annotations

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from torch_paddle._programs import modules
from torch_paddle._programs.builder import Builder, is_known
from torch_paddle._programs.operands import dim_of
from torch_paddle._programs.operators.elementwise import is_integer
from torch_paddle._programs.program import require
from torch_paddle._programs.registry import sum_of_elements, translates
from torch_paddle._programs.shapes import product


def _dims(x: Tensor, axes: list[int]) -> list[int]:
    """No axes mean all of them."""
    return (sorted({dim_of(x, axis) for axis in axes}) or list(range(x.ndim))) if x.ndim else [0]


def as_declared(g: Builder, x: Tensor) -> Tensor:
    """torch adds and multiplies all integers as int64."""
    dtype = g.result.dtype
    return x if dtype.is_floating_point or dtype == torch.int64 else x.to(dtype)


def _extreme(method: str) -> Callable[..., Tensor]:
    def translation(g: Builder, x: Tensor, axes: list[int], *, keepdim: bool = False) -> Tensor:
        reduce = getattr(x, method)
        if x.dtype.is_floating_point:
            reduce = functools.partial(g.layer(modules.Extreme(method == "amax"), method), x)
        result: Tensor = reduce(_dims(x, axes), keepdim)
        return result

    return translation


@translates()
def any_(x: Tensor, *, axis: list[int], keepdim: bool = False) -> Tensor:
    """torch's own is true of nothing in ONNX."""
    return (x if x.dtype == torch.bool else x.bool()).sum(_dims(x, axis), keepdim) > 0


@translates()
def all_(x: Tensor, *, axis: list[int], keepdim: bool = False) -> Tensor:
    return x.logical_not().sum(_dims(x, axis), keepdim) == 0


def _shared_extreme(method: str) -> Callable[..., Tensor]:
    """It has its axes as an attribute."""

    def translation(g: Builder, x: Tensor, *, axis: list[int], keepdim: bool = False) -> Tensor:
        return _extreme(method)(g, x, axis, keepdim=keepdim)

    return translation


for _name in ("max", "min"):
    translates(_name, fold_size=sum_of_elements)(_extreme(f"a{_name}"))
    translates(f"a{_name}")(_shared_extreme(f"a{_name}"))


@translates(fold_size=sum_of_elements)
def sum_(
    g: Builder,
    x: Tensor,
    axes: list[int],
    *,
    dtype: torch.dtype | None = None,
    keepdim: bool = False,
) -> Tensor:
    return _sum(g, x, x.dtype, dtype, _dims(x, axes), keepdim)


@translates()
def nansum(
    g: Builder,
    x: Tensor,
    *,
    axis: list[int],
    dtype: torch.dtype | None = None,
    keepdim: bool = False,
) -> Tensor:
    numbers = x.masked_fill(x.isnan(), 0) if x.dtype.is_floating_point else x
    return _sum(g, numbers, x.dtype, dtype, _dims(x, axis), keepdim)


def _sum(
    g: Builder,
    x: Tensor,
    given: torch.dtype,
    wanted: torch.dtype | None,
    dims: list[int],
    keepdim: bool,
) -> Tensor:
    if given == g.result.dtype == torch.int64:
        return g.layer(modules.IntegerSum(), "sum")(x, dims, keepdim)  # type: ignore[no-any-return]
    if wanted not in (None, given):
        x, g.is_wide = x.to(g.dtype(g.result.dtype, is_wide=True)), True
    return as_declared(g, x.sum(dims, keepdim))


@translates(fold_size=sum_of_elements)
def mean(g: Builder, x: Tensor, axes: list[int], *, keepdim: bool = False) -> Tensor:
    if is_integer(x.dtype) or x.dtype == torch.bool:
        return x.double().mean(_dims(x, axes), keepdim).to(g.result.dtype)
    dims = _dims(x, axes)
    if not x.ndim or all(is_known(x.shape[dim]) for dim in dims):
        return x.mean(dims, keepdim)
    averaged: Tensor = g.layer(modules.Mean(), "mean")(x, dims, keepdim)
    return averaged


@translates()
def var(
    g: Builder,
    x: Tensor,
    *,
    axis: list[int],
    keepdim: bool = False,
    unbiased: bool = True,
    correction: float = 1.0,
) -> Tensor:
    """Paddle's kernel reads only `correction`. torch's own keeps the example's count in ONNX."""
    dims = _dims(x, axis)
    wide: Tensor = g.widened(x)
    count = product([x.size(dim) for dim in dims if x.ndim])
    squares = (wide - wide.mean(dims, True)).square().sum(dims, keepdim)
    return squares / (squares.new_full([], count) - correction).clamp(min=0)


@translates()
def std(
    g: Builder,
    x: Tensor,
    *,
    axis: list[int],
    keepdim: bool = False,
    unbiased: bool = True,
    correction: float = 1.0,
) -> Tensor:
    return var(g, x, axis=axis, keepdim=keepdim, correction=correction).sqrt()


@translates(fold_size=sum_of_elements)
def prod(
    g: Builder, x: Tensor, axes: list[int], *, keepdim: bool = False, reduce_all: bool = False
) -> Tensor:
    exact = g.layer(modules.IntegerProduct(), "prod") if x.dtype == torch.int64 else None
    for dim in reversed(_dims(x, [] if reduce_all else axes)):
        x = exact(x, dim, keepdim) if exact else x.prod(dim, keepdim)
    return as_declared(g, x)


@translates()
def p_norm(
    x: Tensor,
    *,
    porder: float = 2.0,
    axis: int = -1,
    epsilon: float = 1e-12,
    keepdim: bool = False,
    asvector: bool = False,
) -> Tensor:
    """Paddle uses `epsilon` only to keep the gradient finite at zero, which torch does too."""
    norm: Tensor = torch.linalg.vector_norm(
        x, porder, _dims(x, [] if asvector else [axis]), keepdim
    )
    return norm


@translates()
def softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return x.softmax(dim_of(x, axis))


@translates()
def log_softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return x.log_softmax(dim_of(x, axis))


@translates()
def frobenius_norm(
    x: Tensor, axes: list[int], *, keep_dim: bool = False, reduce_all: bool = False
) -> Tensor:
    dims = _dims(x, [] if reduce_all else axes)
    norm: Tensor = torch.linalg.vector_norm(x, 2, dims, keep_dim)
    return norm.type_as(x) if x.dtype.is_complex else norm


@translates(promotes=True)
def dist(x: Tensor, y: Tensor, *, p: float = 2.0) -> Tensor:
    norm: Tensor = torch.linalg.vector_norm((x - y).flatten(), p, [0])
    return norm


@translates()
def renorm(g: Builder, x: Tensor, *, p: float, axis: int, max_norm: float) -> Tensor:
    """torch's own adds 1e-7 to each norm."""
    dim, wide = dim_of(x, axis), g.widened(x).unsqueeze(-1)
    norms = torch.linalg.vector_norm(wide, p, [d for d in range(x.ndim + 1) if d != dim], True)
    is_over = norms > max_norm
    scaled: Tensor = wide * torch.where(is_over, max_norm / norms.masked_fill(~is_over, 1.0), 1.0)
    return scaled.squeeze(-1)


@translates()
def logsumexp(
    x: Tensor, *, axis: list[int], keepdim: bool = False, reduce_all: bool = False
) -> Tensor:
    return x.logsumexp(_dims(x, [] if reduce_all else axis), keepdim) if x.ndim else x


@translates()
def reduce_as(g: Builder, x: Tensor, target: Tensor) -> Tensor:
    added = x.ndim - target.ndim
    require(added >= 0, "has a target of too many dimensions")
    if not all(map(is_known, target.shape)):
        return as_declared(g, x.sum_to_size(target.size()))
    dims = [dim for dim in range(x.ndim) if dim < added or target.shape[dim - added] == 1]
    return as_declared(g, x.sum(dims, True).reshape_as(target)) if dims else x
