"""Quotients and remainders, in the forms that torch's exporter translates exactly."""

from __future__ import annotations

import torch
from torch import Tensor, fx, nn

from torch_paddle._programs import modules
from torch_paddle._programs.builder import Builder, Integers, Scalar, Value
from torch_paddle._programs.operators.elementwise import is_integer, right
from torch_paddle._programs.registry import UnsupportedError, broadcast, translates


def _divisor(g: Builder, x: Tensor, y: Value) -> Scalar:
    """The exporter takes no size that varies in place of a number."""
    if x.dtype == torch.bool or x.dtype.is_complex:
        raise UnsupportedError(f"of {x.dtype}")
    divisor: Scalar = g.tensor(y) if isinstance(y.content, Integers) else right(g, x, y)
    if is_integer(x.dtype) and isinstance(divisor, int) and divisor == 0:
        raise UnsupportedError("of integers by 0")
    return divisor


def _of_floats(g: Builder, layer: nn.Module, name: str, x: Tensor, y: Scalar) -> Tensor:
    # A divisor that is rounded to half precision would leave another remainder altogether.
    x = g.widened(x)
    if not isinstance(y, fx.Proxy | Tensor):
        y = x.new_full([], y)
    result: Tensor = g.layer(layer, name)(x, y)
    return result


def _truncated(x: Tensor, y: Scalar) -> Tensor:
    below = torch.floor_divide(x, y)
    return below + ((below < 0) & (below * y != x)).type_as(below)


@translates(fold_size=broadcast, promotes=True)
def divide(g: Builder, x: Tensor, y: Value) -> Tensor:
    if not (g.result.dtype.is_floating_point or g.result.dtype.is_complex):
        return _truncated(x, _divisor(g, x, y))
    return x / right(g, x, y)


@translates(fold_size=broadcast, promotes=True)
def trunc_divide(g: Builder, x: Tensor, y: Value) -> Tensor:
    divisor = _divisor(g, x, y)
    return _truncated(x, divisor) if is_integer(x.dtype) else (g.widened(x) / divisor).trunc()


@translates(fold_size=broadcast, promotes=True)
def floor_divide(g: Builder, x: Tensor, y: Value) -> Tensor:
    divisor = _divisor(g, x, y)
    if not is_integer(x.dtype):
        return _of_floats(g, modules.FloorDivide(), "floor_divide", x, divisor)
    if g.writer.truncates_floor_division:
        return _truncated(x, divisor)
    return torch.floor_divide(x, divisor)


@translates(fold_size=broadcast, promotes=True)
def remainder(g: Builder, x: Tensor, y: Value) -> Tensor:
    divisor = _divisor(g, x, y)
    if is_integer(x.dtype):
        return (
            x - _truncated(x, divisor) * divisor if g.writer.truncates_remainders else x % divisor
        )
    return _of_floats(g, modules.Remainder(), "mod", x, divisor)
