"""Paddle's linear algebra."""

from collections.abc import Sequence
from typing import SupportsFloat

import torch
from torch import Tensor

from torch_paddle import _arguments
from torch_paddle._library import ops

__all__ = ["matrix_rank", "multi_dot"]

_matrix_rank = ops.matrix_rank.default
_multi_dot = ops.multi_dot.default


def matrix_rank(
    x: Tensor,
    tol: SupportsFloat | None = None,
    hermitian: bool = False,
    atol: SupportsFloat | None = None,
    rtol: SupportsFloat | None = None,
    name: str | None = None,
) -> Tensor:
    """Count the singular values of each matrix that are above a threshold.

    Each tolerance is a number, or a tensor that broadcasts with the batch dimensions of ``x``.

    Args:
        x: Finite, real or complex matrices, of shape ``[..., m, n]``.
        tol: The threshold. It cannot be combined with ``atol`` or ``rtol``.
        hermitian: Whether to take ``x`` as Hermitian, from its lower triangle.
        atol: The threshold is ``max(atol, rtol * largest singular value)``. By default, 0.
        rtol: By default, ``eps * max(m, n)`` where ``atol`` is 0, and 0 elsewhere.
        name: Ignored, as in Paddle's eager mode.

    Returns:
        int64 ranks, in the shape of the batch. For one matrix that is 0-D.
    """
    if not isinstance(x, Tensor):
        x = _arguments.tensor("matrix_rank", "x", x)
    result: Tensor
    if tol is None and atol is None and rtol is None:
        result = _matrix_rank(x, None, hermitian)
        return result
    tol, atol, rtol = _tolerance("tol", tol), _tolerance("atol", atol), _tolerance("rtol", rtol)
    if isinstance(tol, Tensor) or isinstance(atol, Tensor) or isinstance(rtol, Tensor):
        tol, atol, rtol = _as_tensor(tol), _as_tensor(atol), _as_tensor(rtol)
        result = ops.matrix_rank.Tensor(x, tol, hermitian, atol, rtol)
    else:
        result = _matrix_rank(x, tol, hermitian, atol, rtol)
    return result


def _tolerance(name: str, value: SupportsFloat | None) -> Tensor | float | None:
    if value is None or isinstance(value, Tensor):
        return value
    return _arguments.number("matrix_rank", name, value, float)


def _as_tensor(value: Tensor | float | None) -> Tensor | None:
    if value is None or isinstance(value, Tensor):
        return value
    return torch.scalar_tensor(value, dtype=torch.float64, device="cpu")


def multi_dot(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Multiply a chain of matrices, in the cheapest order.

    Args:
        x: From 2 to 2,048 matrices of one floating-point or complex dtype. The first may be a 1-D
            row, and the last a 1-D column.
        name: Ignored, as in Paddle's eager mode.

    Returns:
        The product, without the dimensions that a 1-D end lacks. With two such ends it is 0-D.
    """
    result: Tensor = _multi_dot(_arguments.tensors("multi_dot", "x", x))
    return result
