"""Decompositions and solvers. LAPACK has no half precision, so they widen their operands."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import torch
from torch import Tensor, fx

from torch_paddle._programs.builder import Builder
from torch_paddle._programs.registry import UnsupportedError, translates

_Triangle: TypeAlias = Literal["L", "U"]


def _wide(g: Builder, function: Callable[..., object], *args: object, **options: object) -> Any:  # noqa: ANN401
    widened = (g.widened(each) if isinstance(each, fx.Proxy) else each for each in args)
    return g.call(function, *widened, **options)


def _plain(function: Callable[..., object], count: int) -> Callable[..., object]:
    def translation(g: Builder, x: Tensor) -> Any:  # noqa: ANN401
        results = _wide(g, function, x)
        return results if count == 1 else tuple(results[index] for index in range(count))

    return translation


for _name, _function, _count in [
    ("det", torch.linalg.det, 1),
    ("eig", torch.linalg.eig, 2),
    ("inverse", torch.linalg.inv, 1),
    ("slogdet_v2", torch.linalg.slogdet, 2),
    ("svdvals", torch.linalg.svdvals, 1),
]:
    translates(_name)(_plain(_function, _count))


@translates()
def eigvals(g: Builder, x: Tensor) -> Any:  # noqa: ANN401
    """Paddle hands LAPACK the transpose, which decides the order."""
    return g.call(torch.linalg.eigvals, g.widened(x).transpose(-1, -2))


@translates()
def slogdet(g: Builder, x: Tensor) -> Tensor:
    found = _wide(g, torch.linalg.slogdet, x)
    return torch.stack([found[0], found[1]])


@translates()
def matrix_power(g: Builder, x: Tensor, *, n: int) -> Any:  # noqa: ANN401
    return _wide(g, torch.linalg.matrix_power, x, n)


@translates()
def cholesky(g: Builder, x: Tensor, *, upper: bool = False) -> Any:  # noqa: ANN401
    return _wide(g, torch.linalg.cholesky, x, upper=upper)


@translates()
def cholesky_solve(g: Builder, x: Tensor, factor: Tensor, *, upper: bool = False) -> Any:  # noqa: ANN401
    return _wide(g, torch.cholesky_solve, x, factor, upper)


@translates()
def solve(g: Builder, x: Tensor, y: Tensor) -> Any:  # noqa: ANN401
    return _wide(g, torch.linalg.solve, x, y)


@translates()
def triangular_solve(
    g: Builder,
    x: Tensor,
    y: Tensor,
    *,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
) -> Any:  # noqa: ANN401
    matrix = g.widened(x).transpose(-1, -2) if transpose else g.widened(x)
    return torch.linalg.solve_triangular(
        matrix, g.widened(y), upper=upper != transpose, unitriangular=unitriangular
    )


@translates()
def lstsq(
    g: Builder,
    x: Tensor,
    y: Tensor,
    rcond: float,
    *,
    driver: Literal["gels", "gelsy", "gelsd", "gelss"] = "gels",
) -> tuple[Tensor, ...]:
    found = _wide(g, torch.linalg.lstsq, x, y, float(rcond), driver=driver)
    return found[0], found[1], found[2].int(), found[3]


@translates()
def svd(g: Builder, x: Tensor, *, full_matrices: bool = False) -> tuple[Tensor, ...]:
    found = _wide(g, torch.linalg.svd, x, full_matrices)
    return found[0], found[1], found[2].resolve_conj()


@translates()
def qr(
    g: Builder, x: Tensor, *, mode: Literal["reduced", "complete", "r"] = "reduced"
) -> tuple[Tensor, ...]:
    found = _wide(g, torch.linalg.qr, x, mode)
    return found[0], found[1]


@translates()
def eigh(g: Builder, x: Tensor, *, UPLO: _Triangle = "L") -> tuple[Tensor, ...]:  # noqa: N803
    found = _wide(g, torch.linalg.eigh, x, UPLO)
    return found[0], found[1]


@translates()
def eigvalsh(g: Builder, x: Tensor, *, uplo: _Triangle = "L", is_test: bool = False) -> Any:  # noqa: ANN401
    """Without `is_test`, Paddle also keeps the vectors for its gradient."""
    return _wide(g, torch.linalg.eigvalsh, x, uplo)


@translates()
def lu(g: Builder, x: Tensor, *, pivot: Literal[True] = True) -> tuple[Tensor, ...]:
    found = _wide(g, torch.linalg.lu_factor_ex, x)
    return found[0], found[1], found[2]


@translates()
def lu_unpack(
    g: Builder, x: Tensor, pivots: Tensor, *, unpack_ludata: bool = True, unpack_pivots: bool = True
) -> tuple[Tensor, ...]:
    found = _wide(g, torch.lu_unpack, x, pivots, unpack_ludata, unpack_pivots)
    return found[0], found[1], found[2]


@translates()
def lu_solve(
    g: Builder, x: Tensor, factors: Tensor, pivots: Tensor, *, trans: Literal["N", "T", "C"] = "N"
) -> Any:  # noqa: ANN401
    if trans == "T" and x.dtype.is_complex:
        raise UnsupportedError("of complex numbers, with trans='T'")
    return _wide(g, torch.linalg.lu_solve, factors, pivots, x, adjoint=trans != "N")
