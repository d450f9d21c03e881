"""Arithmetic and comparisons."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from torch_paddle._programs import operands, precision
from torch_paddle._programs.builder import Builder, Integers, Scalar, Setting, Value
from torch_paddle._programs.program import require
from torch_paddle._programs.registry import UnsupportedError, broadcast, sum_of_elements, translates

_ALIKE = "abs bitwise_not logical_not reciprocal"
_ALIKE_OF_TWO = (
    "bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor maximum minimum"
)
# These take a Python number on the right.
_INFIX = {
    "subtract": operator.sub,
    "less_than": operator.lt,
    "less_equal": operator.le,
    "greater_than": operator.gt,
    "greater_equal": operator.ge,
}


def translate_unary(functions: dict[str, Callable[[Tensor], Tensor]]) -> None:
    """Registers operators that are one call of torch, and have no attributes."""
    for name, function in functions.items():
        translates(name, fold_size=sum_of_elements)(_unary(function))


def _unary(function: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    def translation(g: Builder, x: Tensor) -> Tensor:
        # This spares the search for proxies, which takes most of a small operation's time.
        result: Tensor = g.call(function, x)
        return result

    return translation


def _binary(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def translation(x: Tensor, y: Tensor) -> Tensor:
        return function(x, y)

    return translation


def _infix(function: Any) -> Callable[..., Tensor]:  # noqa: ANN401
    def translation(g: Builder, x: Tensor, y: Value) -> Tensor:
        result: Tensor = function(x, right(g, x, y))
        return result

    return translation


def right(g: Builder, x: Tensor, y: Value) -> Scalar:
    """The second operand, as a number where it is one."""
    is_number = set(y.shape) <= {1} and len(y.shape) <= x.ndim and y.variable.dtype == x.dtype
    if is_number and x.dtype in (torch.float32, torch.int32, torch.int64):
        match operands.numbers(y):
            case [number] if not isinstance(number, float) or math.isfinite(number):
                return operands.shortest_float32(g, number)  # type: ignore[no-any-return]
    tensor: Tensor = g.tensor(y)
    return tensor


translate_unary({name: getattr(torch, name) for name in _ALIKE.split()})
for _name in _ALIKE_OF_TWO.split():
    translates(_name, fold_size=broadcast, promotes=True)(_binary(getattr(torch, _name)))
for _name, _function in _INFIX.items():
    translates(_name, fold_size=broadcast, promotes=True)(_infix(_function))


def is_integer(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex or dtype == torch.bool)


def in_dtype(value: Any, dtype: torch.dtype) -> Any:  # noqa: ANN401
    """Paddle converts a scalar to the tensor's dtype, where torch would promote the tensor."""
    if dtype.is_floating_point or dtype.is_complex or not isinstance(value, int | float):
        return value
    if dtype == torch.bool:
        return bool(value)
    # The largest int64 is stored as a double, which rounds it up.
    if not -(2**63) <= value <= 2**63:
        raise UnsupportedError(f"of integers, with the number {value}")
    return min(int(value), 2**63 - 1)


def constant_tensor(values: Sequence[complex], shape: list[int], dtype: torch.dtype) -> Tensor:
    items = [in_dtype(value, dtype) for value in values]
    require(dtype.is_complex or complex not in map(type, items), "has a complex value")
    require(shape.count(-1) == 1 or math.prod(shape) == len(items), "has too few or many values")
    require(min(shape, default=0) >= -1, "has a negative size")
    wide = torch.int64 if is_integer(dtype) else dtype
    return torch.tensor(items, dtype=wide, device="cpu").to(dtype).reshape(shape)


def fits_any_dtype(g: Builder, value: float, dtype: torch.dtype) -> bool:
    """After .half(), torch refuses a number beyond float16, so it goes into a buffer."""
    g.is_wide |= precision.needs_float32(value)
    return not dtype.is_floating_point or abs(value) <= precision.LARGEST_HALF


@translates(fold_size=broadcast, promotes=True)
def add(g: Builder, x: Tensor, y: Value) -> Tensor:
    """ONNX adds no bools."""
    return x | g.tensor(y) if x.dtype == torch.bool else x + right(g, x, y)


@translates(fold_size=broadcast, promotes=True)
def equal(g: Builder, x: Tensor, y: Value) -> Tensor:
    other = right(g, x, y)
    return (x == other) | ((x - other).abs() < gap) if (gap := equal_gap(g, x)) else x == other


@translates(fold_size=broadcast, promotes=True)
def not_equal(g: Builder, x: Tensor, y: Value) -> Tensor:
    return ~equal(g, x, y) if equal_gap(g, x) else x != right(g, x, y)


def equal_gap(g: Builder, x: Tensor) -> float:
    """Numbers that differ by less count as equal."""
    return 1e-8 if x.dtype.is_floating_point and g.writer.takes_close_floats_for_equal else 0.0


@translates(fold_size=broadcast, promotes=True)
def multiply(g: Builder, x: Value, y: Value) -> Tensor:
    left: Tensor = g.tensor(x)
    return (g.widened(left) if x is y else left) * right(g, left, y)


@translates(fold_size=sum_of_elements)
def square(g: Builder, x: Tensor) -> Tensor:
    """Squares overflow float16 from 256 on, and Paddle does not save the cast that guards them."""
    return torch.square(g.widened(x))


@translates(fold_size=sum_of_elements)
def pow_(g: Builder, x: Tensor, *, y: float) -> Tensor:
    return _power(g, x, in_dtype(y, x.dtype))


@translates(fold_size=broadcast, promotes=True)
def elementwise_pow(g: Builder, x: Tensor, y: Value) -> Tensor:
    return _power(g, x, g.tensor(y) if isinstance(y.content, Integers) else right(g, x, y))


def _power(g: Builder, x: Tensor, exponent: Scalar) -> Tensor:
    is_number = isinstance(exponent, int | float)
    if is_number and exponent < 0 and is_integer(x.dtype):
        raise UnsupportedError("of integers, with a negative exponent")
    return (g.widened(x) if is_number and exponent >= 2 else x) ** exponent


@translates(fold_size=sum_of_elements)
def sign(x: Tensor) -> Tensor:
    if x.dtype.is_complex:
        return torch.sgn(x)
    return torch.where(x.isnan(), x, torch.sign(x)) if x.dtype.is_floating_point else torch.sign(x)


@translates(promotes=True)
def add_n(x: list[Tensor]) -> Tensor:
    return functools.reduce(operator.add, x)


@translates(fold_size=sum_of_elements)
def scale(
    x: Tensor, factor: Setting, *, bias: float = 0.0, bias_after_scale: bool = True
) -> Tensor:
    factor, offset = in_dtype(factor, x.dtype), in_dtype(bias, x.dtype)
    if x.dtype == torch.bool and offset:
        return torch.ones_like(x) if bias_after_scale else torch.ones_like(x) * factor
    if offset and not bias_after_scale:
        x = x + offset
    if not (isinstance(factor, int | float) and factor == 1):
        x = x * factor
    return x + offset if offset and bias_after_scale else x


@translates(fold_size=sum_of_elements)
def clip(g: Builder, x: Tensor, low: Setting, high: Setting) -> Tensor:
    """Paddle spells a missing bound as the largest float32, which half precision does not hold."""
    dtype = x.dtype
    bounds: dict[str, Any] = {
        side: in_dtype(bound, dtype)
        for side, bound, sign in [("min", low, -1), ("max", high, 1)]
        if not (isinstance(bound, int | float) and bound * sign >= _largest(dtype))
    }
    for side, bound in bounds.items():
        if isinstance(bound, int | float) and not fits_any_dtype(g, bound, dtype):
            bounds[side] = g.constant(constant_tensor([bound], [], dtype))
    if all(isinstance(bound, int | float) for bound in bounds.values()):
        return x.clamp(**bounds) if bounds else x
    for side, bound in bounds.items():
        x = x.clamp(**{side: bound})
    return x


def _largest(dtype: torch.dtype) -> float:
    if dtype == torch.bool or dtype.is_complex:
        raise UnsupportedError(f"of {dtype}")
    return min(
        precision.LARGEST_FLOAT32,
        (torch.finfo if dtype.is_floating_point else torch.iinfo)(dtype).max,
    )


@translates(fold_size=sum_of_elements)
def cast(g: Builder, x: Tensor, *, dtype: torch.dtype) -> Tensor:
    g.is_wide = True
    wide: Tensor = g.widened(x) if x.dtype == dtype else x.to(g.dtype(dtype, is_wide=True))
    return wide


@translates(fold_size=broadcast, promotes=True)
def where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    if x.dtype == torch.bool:  # onnxruntime selects no bools.
        return (condition & x) | (~condition & y)
    return torch.where(condition, x, y)


@translates(fold_size=broadcast, promotes=True)
def masked_fill(x: Tensor, mask: Tensor, value: Tensor) -> Tensor:
    if value.dtype == x.dtype:
        return where(mask, value, x)
    return torch.where(mask, value.type_as(x), x)
