"""Random numbers, which come from torch's generator. A seed of its own would fix Paddle's."""

from __future__ import annotations

from typing import Annotated, Literal

import torch
from torch import Tensor

from torch_paddle import _torch_private
from torch_paddle._programs.builder import Builder, Scalar, Sizes, is_known
from torch_paddle._programs.operands import dim_of
from torch_paddle._programs.operators.convolution import Count
from torch_paddle._programs.program import require
from torch_paddle._programs.registry import UnsupportedError, translates


def _blank(g: Builder, shape: Sizes, dtype: torch.dtype) -> Tensor:
    require(min(filter(is_known, shape), default=0) >= 0, "has a negative size")
    return g.full(shape, 0, dtype)


@translates()
def gaussian(
    g: Builder,
    shape: Sizes,
    *,
    mean: float = 0.0,
    std: float = 1.0,
    seed: Literal[0] = 0,
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    if dtype.is_complex:
        raise UnsupportedError(f"of {dtype}")
    return torch.randn_like(_blank(g, shape, dtype)) * std + mean


@translates()
def uniform(
    g: Builder,
    shape: Sizes,
    low: Scalar,
    high: Scalar,
    *,
    seed: Literal[0] = 0,
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    if dtype.is_complex:
        raise UnsupportedError(f"of {dtype}")
    return torch.rand_like(_blank(g, shape, dtype)) * (high - low) + low


@translates()
def randint(
    g: Builder,
    shape: Sizes,
    *,
    low: int,
    high: int,
    seed: int = 0,
    dtype: torch.dtype = torch.int64,
) -> Tensor:
    require(low < high, "has an empty range")
    return torch.randint_like(_blank(g, shape, dtype), low, high)


@translates()
def randperm(g: Builder, *, n: Count, seed: int = 0, dtype: torch.dtype = torch.int64) -> Tensor:
    """torch's own does not reach ONNX."""
    g.is_wide = True
    keys = torch.rand_like(g.full([n], 0, torch.int64).double())
    return keys.sort(0)[1].to(g.dtype(dtype, is_wide=True))


@translates()
def exponential(x: Tensor, *, lam: Annotated[float, lambda rate: rate > 0]) -> Tensor:
    return (-torch.rand_like(x)).log1p() / -lam


@translates()
def poisson(g: Builder, x: Tensor) -> Tensor:
    return torch.poisson(g.widened(x).detach())


@translates()
def standard_gamma(g: Builder, x: Tensor) -> Tensor:
    drawn: Tensor = _torch_private.standard_gamma(g.widened(x).detach())
    return drawn


@translates()
def binomial(g: Builder, count: Tensor, probability: Tensor) -> Tensor:
    return torch.binomial(g.widened(count).detach(), g.widened(probability).detach()).long()


@translates()
def gumbel_softmax(
    g: Builder, x: Tensor, *, temperature: float = 1.0, hard: bool = False, axis: int = -1
) -> Tensor:
    dim, wide = dim_of(x, axis), g.widened(x)
    noise = -(-torch.rand_like(wide).clamp(min=1e-30).log()).log()
    soft: Tensor = ((wide + noise) / temperature).softmax(dim)
    if not hard:
        return soft
    top = soft.argmax(dim, True)
    chosen = torch.zeros_like(soft).scatter(dim, top, torch.ones_like(top).type_as(soft))
    return chosen + (soft - soft.detach())
