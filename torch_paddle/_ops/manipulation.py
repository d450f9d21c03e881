"""cast, and the operators that rearrange a tensor."""

from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
import torch
from torch import Tensor

from torch_paddle._ops import arguments, dtypes
from torch_paddle._ops.library import ops

_Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex]

_cast = ops.cast.default
_unsqueeze = ops.unsqueeze.default
_squeeze = ops.squeeze.default
_stack = ops.stack.default
_unique = ops.unique.default

# An older AOTInductor hands an operator another dtype than the graph holds.
_MAY_MISREAD_DTYPES = torch.__version__ < "2.14"
_INDEX_TYPES = (torch.int32, torch.int64)


def cast(x: Tensor, dtype: dtypes.DTypeLike) -> Tensor:
    """Copy ``x`` into another dtype. The float8 types saturate.

    Args:
        x: Any tensor.
        dtype: A torch dtype, a NumPy dtype or a name. As in Paddle, NumPy's ``uint16`` and the name
            ``"uint16"`` mean bfloat16.
    """
    result: Tensor = _cast(arguments.tensor("cast", "x", x), dtypes.to_torch("cast", dtype))
    return result


def unsqueeze(
    x: Tensor | None = None,
    axis: _Axes | None = None,
    name: str | None = None,
    *,
    input: Tensor | None = None,
    dim: _Axes | None = None,
) -> Tensor:
    """Return a view of ``x`` with dimensions of size 1 inserted.

    Args:
        x: Any tensor.
        axis: Where to insert: an integer, or a list or tensor of them. They apply in turn, so each
            counts the dimensions inserted before it.
        name: Ignored, as in Paddle's eager mode.
        input: Another name for ``x``.
        dim: Another name for ``axis``.
    """
    if input is not None or not isinstance(x, Tensor):
        x = arguments.tensor(
            "unsqueeze", "x", arguments.either("unsqueeze", "x", x, "input", input)
        )
    if dim is not None or axis is None:
        axis = arguments.either("unsqueeze", "axis", axis, "dim", dim)
    result: Tensor = _unsqueeze(x, arguments.axes("unsqueeze", axis))
    return result


def squeeze(
    x: Tensor | None = None,
    axis: _Axes | None = None,
    name: str | None = None,
    *,
    input: Tensor | None = None,
    dim: _Axes | None = None,
) -> Tensor:
    """Return a view of ``x`` without dimensions of size 1.

    Args:
        x: Any tensor.
        axis: Which dimensions to drop if their size is 1: an integer, or a list or tensor of them.
            None or an empty list means all, and an empty tensor none.
        name: Ignored, as in Paddle's eager mode.
        input: Another name for ``x``.
        dim: Another name for ``axis``.
    """
    if input is not None or not isinstance(x, Tensor):
        x = arguments.tensor("squeeze", "x", arguments.either("squeeze", "x", x, "input", input))
    if dim is not None:
        axis = arguments.either("squeeze", "axis", axis, "dim", dim)
    axes = None if axis is None else arguments.axes("squeeze", axis)
    op = _unsqueeze if axes == [] and isinstance(axis, Tensor) else _squeeze
    result: Tensor = op(x, axes)
    return result


def stack(
    x: Sequence[Tensor] | None = None,
    axis: SupportsIndex | None = 0,
    name: str | None = None,
    *,
    tensors: Sequence[Tensor] | None = None,
    dim: SupportsIndex | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Join tensors along a new dimension.

    Args:
        x: Tensors of one shape and dtype.
        axis: Where the new dimension stands in the result.
        name: Ignored, as in Paddle's eager mode.
        tensors: Another name for ``x``.
        dim: Another name for ``axis``.
        out: Receives the result.
    """
    x = arguments.tensors("stack", "x", arguments.either("stack", "x", x, "tensors", tensors))
    if dim is not None:
        axis = arguments.either("stack", "axis", axis or None, "dim", dim)
    result: Tensor = _stack(x, 0 if axis is None else arguments.axis("stack", axis))
    return result if out is None else arguments.write_out("stack", result, out)


def unique(
    x: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: SupportsIndex | None = None,
    dtype: dtypes.DTypeLike = "int64",
    sorted: bool = True,
    name: str | None = None,
) -> Any:  # noqa: ANN401
    """Find the distinct elements or slices of ``x``, in ascending order.

    Each NaN is distinct, and sorts last.

    Args:
        x: Any tensor.
        return_index: Whether to return where each result first occurs in ``x``.
        return_inverse: Whether to return where each element or slice of ``x`` is in the result.
        return_counts: Whether to return how often each result occurs.
        axis: The dimension along which to take slices. By default ``x`` is flattened.
        dtype: int32 or int64, for the indices and counts.
        sorted: Ignored, as in Paddle: the result is always sorted.
        name: Ignored, as in Paddle's eager mode.

    Returns:
        The distinct values, or a tuple of them and the 1-D tensors that were asked for.
    """
    wanted = (return_index, return_inverse, return_counts)
    for part, flag in zip(("index", "inverse", "counts"), wanted, strict=True):
        if not isinstance(flag, (bool, np.bool_)):
            raise TypeError(f"unique: return_{part} must be a bool, but it is {flag!r}")
    index_type = dtypes.to_torch("unique", dtype)
    is_cast = _MAY_MISREAD_DTYPES and torch.compiler.is_exporting() and index_type in _INDEX_TYPES
    results = _unique(
        arguments.tensor("unique", "x", x),
        *wanted,
        None if axis is None else arguments.axis("unique", axis),
        None if is_cast else index_type,
    )
    if is_cast:
        results = (results[0], *(each.to(index_type) for each in results[1:]))
    if not any(wanted):
        return results[0]
    return tuple(results[i] for i, asked in enumerate((True, *wanted)) if asked)
