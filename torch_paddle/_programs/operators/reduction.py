"""Operators that combine or order the elements along an axis."""

from __future__ import annotations

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from torch_paddle._programs import modules
from torch_paddle._programs.builder import Builder, Size, is_known
from torch_paddle._programs.operands import dim_of
from torch_paddle._programs.operators.elementwise import is_integer
from torch_paddle._programs.registry import UnsupportedError, sum_of_elements, translates
from torch_paddle._programs.shapes import product


def _dims(x: Tensor, axes: list[int]) -> list[int]:
    """No axes mean all of them."""
    return sorted({dim_of(x, axis) for axis in axes}) or list(range(x.ndim)) or [0]


def _as_declared(g: Builder, x: Tensor) -> Tensor:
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


def _position(method: str) -> Callable[..., Tensor]:
    def translation(
        g: Builder,
        x: Tensor,
        axis: int,
        *,
        keepdims: bool = False,
        flatten: bool = False,
        dtype: torch.dtype | None = None,
    ) -> Tensor:
        if not flatten:
            return _as_declared(g, getattr(x, method)(dim_of(x, axis), keepdims))
        found = getattr(x, method)()
        return _as_declared(g, found.reshape([1] * x.ndim) if keepdims else found)

    return translation


for _name, _method in {"max": "amax", "min": "amin"}.items():
    translates(_name, fold_size=sum_of_elements)(_extreme(_method))
for _name in ("argmax", "argmin"):
    translates(_name)(_position(_name))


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
    return _as_declared(g, x.sum(dims, keepdim))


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
    return _as_declared(g, x)


@translates(fold_size=sum_of_elements)
def cumsum(
    g: Builder,
    x: Tensor,
    axis: int,
    *,
    flatten: bool = False,
    exclusive: bool = False,
    reverse: bool = False,
) -> Tensor:
    axis = 0 if flatten else dim_of(x, axis)
    if not (x.ndim or flatten):
        return x * (not exclusive)
    x = x.flatten() if flatten else x
    x = x.flip([axis]) if reverse else x
    if exclusive:
        first = torch.zeros_like(x.sum([axis], True))
        x = torch.cat([first.type_as(x), x], axis).narrow(axis, 0, x.size(axis))
    sums = _as_declared(g, x.cumsum(axis))
    return sums.flip([axis]) if reverse else sums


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
def argsort(
    x: Tensor, *, axis: int = -1, descending: bool = False, stable: bool = False
) -> tuple[Tensor, Tensor]:
    axis = dim_of(x, axis)
    found = (
        x.sort(stable=True, dim=axis, descending=descending) if stable else x.sort(axis, descending)
    )
    return found[0], found[1]


@translates()
def topk(
    x: Tensor, k: Size, *, axis: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    """Sorted results are also one of the orders that ``sorted=False`` allows."""
    size = x.shape[dim_of(x, axis)] if x.ndim else 1
    if is_known(k) and is_known(size) and not 0 <= k <= size:
        raise UnsupportedError(f"of {k} among {size}")
    found = x.topk(k, axis, largest)
    return found[0], found[1]
