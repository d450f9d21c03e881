"""Elementary and special functions, rounding, and tests of numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

import torch
from torch import Tensor

from torch_paddle._programs import modules
from torch_paddle._programs.builder import Builder
from torch_paddle._programs.operators.elementwise import equal_gap, is_integer, translate_unary
from torch_paddle._programs.registry import sum_of_elements, translates

_ALIKE = """acos acosh asin asinh atan atanh cos cosh digamma erf erfinv exp expm1 i0 lgamma log
    log10 log1p log2 rsqrt sin sinh sqrt tan"""

translate_unary({name: getattr(torch, name) for name in _ALIKE.split()})
translate_unary({n: getattr(torch.special, n) for n in ("gammaln", "i0e", "i1", "i1e")})


def _is_whole(x: Tensor) -> bool:
    """ONNX rounds and tests only floats."""
    return is_integer(x.dtype) or x.dtype == torch.bool


def _rounding(function: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    def translation(x: Tensor) -> Tensor:
        return x if _is_whole(x) else function(x)

    return translation


for _name in ("ceil", "floor", "trunc"):
    translates(_name, fold_size=sum_of_elements)(_rounding(getattr(torch, _name)))


@translates(fold_size=sum_of_elements)
def round_(g: Builder, x: Tensor, *, decimals: Annotated[int, lambda n: abs(n) < 39] = 0) -> Tensor:
    if _is_whole(x):
        return x
    if x.dtype.is_complex:
        return torch.view_as_complex(_nearest(g, torch.view_as_real(x), decimals))
    return _nearest(g, g.widened(x) if decimals else x, decimals)


def _nearest(g: Builder, x: Tensor, decimals: int) -> Tensor:
    unit = 10.0 ** abs(decimals)
    if decimals:
        x = x * unit if decimals > 0 else x / unit
    whole = x.round()
    if g.writer.rounds_halves_away_from_zero:
        whole = torch.where((x - whole).abs() == 0.5, (x + x.sign() / 2).detach(), whole)
    if decimals:
        whole = whole / unit if decimals > 0 else whole * unit
    return whole


@translates(fold_size=sum_of_elements)
def isnan(x: Tensor) -> Tensor:
    return x != x if _is_whole(x) else torch.isnan(x)


@translates(fold_size=sum_of_elements)
def isinf(x: Tensor) -> Tensor:
    return x != x if _is_whole(x) else torch.isinf(x)


@translates(fold_size=sum_of_elements)
def isfinite(x: Tensor) -> Tensor:
    return x == x if _is_whole(x) else torch.isfinite(x)


@translates()
def isclose(x: Tensor, y: Tensor, rtol: float, atol: float, *, equal_nan: bool = False) -> Tensor:
    """In ONNX, torch's own takes no infinity for close to itself."""
    is_real = not x.dtype.is_complex
    a, b = (x.double(), y.double()) if is_real else (x, y)
    distance = (a - b).abs()
    is_close = (a == b) | ((distance <= atol + rtol * b.abs()) & (distance < torch.inf))
    return is_close | (a.isnan() & b.isnan()) if equal_nan else is_close


@translates()
def allclose(x: Tensor, y: Tensor, rtol: float, atol: float, *, equal_nan: bool = False) -> Tensor:
    return (~isclose(x, y, rtol, atol, equal_nan=equal_nan)).sum() == 0


@translates()
def equal_all(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    result: Tensor = g.layer(modules.EqualAll(), "equal_all")(x, y, equal_gap(g, x))
    return result


@translates()
def is_empty(g: Builder, x: Tensor) -> Tensor:
    return g.full([], x.numel(), torch.int64) == 0


@translates()
def logit(g: Builder, x: Tensor, *, eps: Annotated[float, lambda eps: eps <= 0.5] = 1e-6) -> Tensor:
    if eps:
        x = g.widened(x).clamp(eps, 1 - eps)
    return (x / (1 - x)).log()


@translates()
def polygamma(x: Tensor, *, n: Annotated[int, lambda n: n >= 0]) -> Tensor:
    return torch.polygamma(n, x)


@translates(promotes=True)
def gammaincc(x: Tensor, y: Tensor) -> Tensor:
    """torch has no gradient for `x`, nor has Paddle."""
    return torch.igammac(x.detach(), y)


@translates(promotes=True)
def nextafter(x: Tensor, y: Tensor) -> Tensor:
    return torch.nextafter(x, y).detach()


@translates(promotes=True)
def atan2(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    if is_integer(x.dtype):
        x, y = x.to(g.result.dtype), y.to(g.result.dtype)
    angles: Tensor = g.layer(modules.Atan2(), "atan2")(x, y)
    return angles


@translates(promotes=True)
def copysign(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype == torch.bool:
        return x | (y & ~y)
    is_negative = y < 0 if _is_whole(y) else (y < 0) | (y.reciprocal() < 0)
    return x.abs() * (1 - 2 * is_negative.type_as(x))


@translates(promotes=True)
def fmax(x: Tensor, y: Tensor) -> Tensor:
    """torch's own does not reach ONNX."""
    return torch.where((x >= y) | (y != y), x, y)


@translates(promotes=True)
def fmin(x: Tensor, y: Tensor) -> Tensor:
    return torch.where((x <= y) | (y != y), x, y)


@translates(promotes=True)
def heaviside(x: Tensor, y: Tensor) -> Tensor:
    """torch's own has no gradient."""
    return torch.where(x == 0, y, (x > 0).type_as(y))


@translates(promotes=True)
def lerp(x: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    """Paddle has no gradient for `weight`."""
    return x + weight.detach() * (y - x)


@translates()
def bitwise_left_shift(x: Tensor, y: Tensor, *, is_arithmetic: bool = True) -> Tensor:
    return torch.bitwise_left_shift(x, y)


@translates()
def bitwise_right_shift(x: Tensor, y: Tensor, *, is_arithmetic: bool = True) -> Tensor:
    shifted = torch.bitwise_right_shift(x, y)
    if is_arithmetic or not x.dtype.is_signed:
        return shifted
    # The copies of the sign bit are cleared.
    bits = 8 * x.dtype.itemsize
    kept = ~torch.bitwise_left_shift(-torch.ones_like(y), bits - y)
    return shifted & kept * ((y >= 0) & (y < bits))
