"""Operators that order elements, or find some."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from torch_paddle._programs import modules
from torch_paddle._programs.builder import Builder, Size, is_known
from torch_paddle._programs.operands import dim_of
from torch_paddle._programs.operators.convolution import Count
from torch_paddle._programs.operators.reduction import as_declared
from torch_paddle._programs.registry import UnsupportedError, translates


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
            return as_declared(g, getattr(x, method)(dim_of(x, axis), keepdims))
        found = getattr(x, method)()
        return as_declared(g, found.reshape([1] * x.ndim) if keepdims else found)

    return translation


for _name in ("argmax", "argmin"):
    translates(_name)(_position(_name))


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


def _extreme_with_index(method: str) -> Callable[..., object]:
    def translation(
        x: Tensor, dim: int, *, keepdim: bool = False, flatten: Literal[False] = False
    ) -> tuple[Tensor, Tensor]:
        found = getattr(x, method)(dim_of(x, dim), keepdim)
        return found[0], found[1]

    return translation


for _name in ("max", "min"):
    translates(f"{_name}_with_index")(_extreme_with_index(_name))


@translates()
def kthvalue(
    x: Tensor, *, k: Count = 1, axis: int = -1, keepdim: bool = False
) -> tuple[Tensor, ...]:
    """torch's own does not reach ONNX."""
    dim, found = dim_of(x, axis), topk(x, k, axis=axis, largest=False)
    if not x.ndim:
        return found
    return tuple(
        each.narrow(dim, k - 1, 1) if keepdim else each.select(dim, k - 1) for each in found
    )


@translates()
def mode(x: Tensor, *, axis: int = -1, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    found = x.mode(dim_of(x, axis), keepdim)
    return found[0], found[1]


def _median(skips_nan: bool) -> Callable[..., object]:
    def translation(
        g: Builder,
        x: Tensor,
        *,
        axis: list[int],
        keepdim: bool = True,
        mode: Literal["avg", "min"] = "avg",
    ) -> tuple[Tensor, Tensor | None]:
        dims = sorted({dim_of(x, each) for each in axis if x.ndim}) or list(range(x.ndim))
        kept = [dim for dim in range(x.ndim) if dim not in dims]
        rows = x.permute(kept + dims).flatten(len(kept)) if x.ndim else x.flatten()
        found = g.layer(modules.Median(skips_nan, mode == "avg"))(rows)
        sizes = [1 if d in dims else n for d, n in enumerate(x.shape) if keepdim or d in kept]
        values = found[0].reshape(sizes)
        values = values if x.dtype.is_floating_point else values.to(g.result.dtype)
        return values, None if mode == "avg" else found[1].reshape(sizes)

    return translation


translates("median")(_median(skips_nan=False))
translates("nanmedian")(_median(skips_nan=True))


@translates()
def nonzero(x: Tensor) -> Tensor:
    return x.nonzero()


@translates()
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    """torch's own does not reach ONNX."""
    mask = mask | torch.zeros_like(x, dtype=torch.bool)
    return x.expand_as(mask).flatten().index_select(0, mask.flatten().nonzero().squeeze(1))


@translates(promotes=True)
def searchsorted(
    g: Builder, sequence: Tensor, values: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    places: Tensor = g.layer(modules.SearchSorted(right))(sequence, values)
    if values.dtype.is_floating_point:  # Paddle puts even -inf at the end.
        places = torch.where(values.isfinite(), places, places * 0 + sequence.size(-1))
    return places.int() if out_int32 else places


@translates()
def unique_consecutive(
    g: Builder,
    x: Tensor,
    *,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: list[int] | None = None,
    dtype: torch.dtype = torch.int64,
) -> tuple[Tensor | None, ...]:
    """torch's own reaches ONNX only for vectors of integers."""
    dim, whole = (dim_of(x, axis[0]), x) if axis else (0, x.flatten())
    rows = whole.detach().movedim(dim, 0).unsqueeze(-1).flatten(1)
    places = g.call(torch.arange, rows.size(0), device=g.device())
    is_first = ((rows != rows[places - 1]).sum(1) > 0) | (places == 0)
    firsts, inverse = is_first.nonzero().squeeze(1), is_first.long().cumsum(0) - 1
    counts = torch.zeros_like(firsts).scatter_add(0, inverse, torch.ones_like(inverse))
    return (
        whole.index_select(dim, firsts),
        inverse.to(dtype) if return_inverse else None,
        counts.to(dtype) if return_counts else None,
    )


@translates()
def shard_index(
    x: Tensor, *, index_num: Count, nshards: Count, shard_id: int, ignore_value: int = -1
) -> Tensor:
    size = -(-index_num // nshards)
    local = x - shard_id * size
    return local.masked_fill((local < 0) | (local >= size), ignore_value)
