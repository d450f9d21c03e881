"""Samplers and linear algebra, whose meaning needs our operators or their torch versions."""

from __future__ import annotations

import functools
from typing import Any, Literal

import torch
from torch import Tensor, nn

from torch_paddle._ops import library
from torch_paddle._ops.library import ops
from torch_paddle._programs.builder import Builder, Scalar, Size
from torch_paddle._programs.modules import portable
from torch_paddle._programs.operands import dim_of
from torch_paddle._programs.registry import UnsupportedError, translates


def _call(g: Builder, name: str, version: type[nn.Module], *args: object) -> Any:  # noqa: ANN401
    """For an operator whose torch version takes the same arguments."""
    if library.is_loaded:
        return g.call(getattr(ops, name), *args)
    return g.layer(version(), name)(*args)


@translates()
def bernoulli(g: Builder, x: Tensor) -> Tensor:
    drawn: Tensor = _call(g, "bernoulli", portable.Bernoulli, x)
    return drawn


@translates()
def multinomial(g: Builder, x: Tensor, count: Size, *, replacement: bool = False) -> Tensor:
    drawn: Tensor = _call(g, "multinomial", portable.Multinomial, x, count, replacement)
    return drawn


@translates()
def top_p_sampling(
    g: Builder,
    x: Tensor,
    ps: Tensor,
    threshold: Tensor | None,
    seeds: Tensor | None,
    *,
    seed: int = -1,
    k: int = 0,
    mode: Literal["truncated", "non-truncated"] = "truncated",
) -> tuple[Tensor, ...]:
    if library.is_loaded:
        drawn = g.call(ops.top_p_sampling, x, ps, threshold, seeds, seed, k, mode, k > 0)
    elif seeds is None and seed == -1:
        drawn = g.layer(portable.TopPSampling(), "top_p_sampling")(x, ps, threshold, k, mode)
    else:
        raise UnsupportedError("with a seed, whose numbers only the native library draws")
    return tuple(drawn[index] for index in range(4 if k > 0 else 2))


@translates()
def unique(
    g: Builder,
    x: Tensor,
    *,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: list[int] | None = None,
    dtype: torch.dtype = torch.int64,
    is_sorted: Literal[True],
) -> tuple[Tensor | None, ...]:
    wanted = return_index, return_inverse, return_counts
    dim = dim_of(x, axis[0]) if axis else None
    if library.is_loaded:
        found = g.call(ops.unique, x, *wanted, dim, dtype)
    else:
        parts = g.layer(portable.Unique(), "unique")(x, dim)
        found = [parts[0], *(parts[index].to(dtype) for index in (1, 2, 3))]
    return tuple(
        found[index] if is_wanted else None for index, is_wanted in enumerate([True, *wanted])
    )


@translates()
def multi_dot(g: Builder, x: list[Tensor]) -> Tensor:
    if not library.is_loaded:
        return functools.reduce(torch.matmul, x)
    product: Tensor = g.call(ops.multi_dot, x)
    return product


def _rank(g: Builder, x: Tensor, hermitian: bool, tol: Scalar | None, *others: object) -> Tensor:
    """`others` are atol and rtol, if the operator has them."""
    if library.is_loaded:
        rank = g.call(ops.matrix_rank, x, tol, hermitian, *others)
    else:
        if tol is not None:
            atol = g.full([], tol, x.dtype.to_real(), True) if isinstance(tol, float) else tol
            others = atol, torch.zeros_like(atol)
        rank = g.layer(portable.MatrixRank(), "matrix_rank")(x, hermitian, *others or (None, None))
    result: Tensor = rank.int() if g.writer.has_int32_ranks else rank
    return result


@translates()
def matrix_rank(
    g: Builder,
    x: Tensor,
    *,
    tol: float = 0.0,
    use_default_tol: bool = True,
    hermitian: bool = False,
) -> Tensor:
    return _rank(g, x, hermitian, None if use_default_tol else float(tol))


@translates()
def matrix_rank_tol(
    g: Builder, x: Tensor, tol: Tensor, *, use_default_tol: bool = True, hermitian: bool = False
) -> Tensor:
    return _rank(g, x, hermitian, None if use_default_tol else tol)


@translates()
def matrix_rank_atol_rtol(
    g: Builder, x: Tensor, atol: Tensor, rtol: Tensor | None, *, hermitian: bool = False
) -> Tensor:
    return _rank(g, x, hermitian, None, atol, rtol)
