"""Running sums, products and extremes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from torch_paddle._programs.builder import Builder
from torch_paddle._programs.operands import dim_of
from torch_paddle._programs.operators.reduction import as_declared
from torch_paddle._programs.registry import sum_of_elements, translates


def _scan(
    function: Callable[[Tensor, int], Tensor],
    neutral: float,
    x: Tensor,
    axis: int | None,
    exclusive: bool,
    reverse: bool,
) -> Tensor:
    """Without an axis, it runs through all elements."""
    dim = 0 if axis is None else dim_of(x, axis)
    is_scalar = axis is not None and not x.ndim
    x = x.flatten() if axis is None or is_scalar else x
    x = x.flip([dim]) if reverse else x
    if exclusive:
        first = torch.full_like(x.sum([dim], True), neutral)
        x = torch.cat([first.type_as(x), x], dim).narrow(dim, 0, x.size(dim))
    out = function(x, dim)
    out = out.flip([dim]) if reverse else out
    return out.squeeze(0) if is_scalar else out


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
    return as_declared(g, _scan(torch.cumsum, 0, x, None if flatten else axis, exclusive, reverse))


@translates(fold_size=sum_of_elements)
def cumprod(
    g: Builder, x: Tensor, *, dim: int, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    return as_declared(g, _scan(torch.cumprod, 1, x, dim, exclusive, reverse))


@translates()
def logcumsumexp(
    g: Builder,
    x: Tensor,
    *,
    axis: int = -1,
    flatten: bool = False,
    exclusive: bool = False,
    reverse: bool = False,
) -> Tensor:
    """The sum of nothing is the lowest finite number."""
    lowest, dim = torch.finfo(x.dtype).min, None if flatten else axis
    return _scan(torch.logcumsumexp, lowest, g.widened(x), dim, exclusive, reverse)


def _extremes(function: Callable[[Tensor, int], Any]) -> Callable[..., object]:
    def translation(
        x: Tensor, *, axis: int = -1, dtype: torch.dtype = torch.int64
    ) -> tuple[Tensor, Tensor]:
        found = function(x, dim_of(x, axis))
        return found[0], found[1].to(dtype)

    return translation


translates("cummax")(_extremes(torch.cummax))
translates("cummin")(_extremes(torch.cummin))
