"""The six comparisons.

A number or a 0-D tensor is rounded to the dtype of a floating-point tensor, and meets integers by
its exact value.
"""

import math
import sys
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from torch_paddle._ops import arguments
from torch_paddle._ops.library import ops

_Operand: TypeAlias = Tensor | complex
_Call: TypeAlias = Callable[..., Tensor]


def _comparison(op: str, refusal: type[Exception] = ValueError) -> _Call:
    with_tensor, with_number = getattr(ops, op).default, getattr(ops, op).Scalar

    def call(x: object, y: object, input: object, other: object, out: Tensor | None) -> Tensor:
        if input is not None or not isinstance(x, Tensor):
            x = arguments.tensor(op, "x", arguments.either(op, "x", x, "input", input))
        if other is not None or y is None:
            y = arguments.either(op, "y", y, "other", other)
        result: Tensor
        # Two 0-D tensors would be promoted, where a number is rounded.
        if isinstance(y, float) and arguments.varies(y) and isinstance(x, Tensor) and x.dim() > 0:
            y = arguments.as_tensor(y, x, torch.float64)
        if isinstance(y, arguments.TENSORS):
            result = with_tensor(x, y)
        else:
            # torch.compile presents a NumPy scalar as a 0-D array.
            if isinstance(y, (np.generic, np.ndarray)) and y.ndim == 0:
                y = y.item()
            if not isinstance(y, (int, float, complex, torch.SymInt, torch.SymFloat)):
                raise refusal(
                    f"{op}: y must be a tensor or a number, but it is {arguments.type_name(y)}"
                )
            if type(y) is int and not -(2**63) <= y < 2**64:
                y = _to_float(y)
            result = with_number(x, y)
        return result if out is None else arguments.write_out(op, result, out)

    return call


def _to_float(number: int) -> float:
    """The nearest finite float that, like `number`, is beyond the 64-bit integers."""
    largest = int(sys.float_info.max)
    near = float(max(-largest, min(number, largest)))
    return math.nextafter(near, -math.inf) if near == -(2**63) else near


_less_than = _comparison("less_than")
_less_equal = _comparison("less_equal")
_greater_than = _comparison("greater_than")
_greater_equal = _comparison("greater_equal")
_equal = _comparison("equal", refusal=TypeError)
_not_equal = _comparison("not_equal")


def less_than(
    x: Tensor | None = None,
    y: _Operand | None = None,
    name: str | None = None,
    *,
    input: Tensor | None = None,
    other: _Operand | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Elementwise ``x < y``, with broadcasting."""
    return _less_than(x, y, input, other, out)


def less_equal(
    x: Tensor | None = None,
    y: _Operand | None = None,
    name: str | None = None,
    *,
    input: Tensor | None = None,
    other: _Operand | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Elementwise ``x <= y``, with broadcasting."""
    return _less_equal(x, y, input, other, out)


def greater_than(
    x: Tensor | None = None,
    y: _Operand | None = None,
    name: str | None = None,
    *,
    input: Tensor | None = None,
    other: _Operand | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Elementwise ``x > y``, with broadcasting."""
    return _greater_than(x, y, input, other, out)


def greater_equal(
    x: Tensor | None = None,
    y: _Operand | None = None,
    name: str | None = None,
    *,
    input: Tensor | None = None,
    other: _Operand | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Elementwise ``x >= y``, with broadcasting."""
    return _greater_equal(x, y, input, other, out)


def equal(
    x: Tensor | None = None,
    y: _Operand | None = None,
    name: str | None = None,
    *,
    input: Tensor | None = None,
    other: _Operand | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Elementwise ``x == y``, with broadcasting. It is exact, unlike Paddle's."""
    return _equal(x, y, input, other, out)


def not_equal(
    x: Tensor | None = None,
    y: _Operand | None = None,
    name: str | None = None,
    *,
    input: Tensor | None = None,
    other: _Operand | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The negation of :func:`equal`."""
    return _not_equal(x, y, input, other, out)
