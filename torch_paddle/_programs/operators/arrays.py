"""Tensor arrays, and what counts a loop's rounds."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from torch_paddle._programs.builder import Array, Builder, Integers, Size
from torch_paddle._programs.modules import arrays
from torch_paddle._programs.operators.elementwise import in_dtype
from torch_paddle._programs.registry import sum_of_elements, translates
from torch_paddle._programs.shapes import natural


@translates()
def create_array(g: Builder, *, dtype: torch.dtype | None = None) -> Array:
    return g.layer(arrays.NewArray(), "array")()


@translates()
def array_write(g: Builder, array: Array, x: Tensor, index: Size) -> Array:
    return g.layer(arrays.ArrayWrite(), "array_write")(array, x, index)


@translates("array_read", "slice_array_dense")
def _read(g: Builder, array: Array, index: Size) -> Any:  # noqa: ANN401
    return g.layer(arrays.ArrayRead(), "array_read")(array, index, len(g.result.shape))


@translates()
def array_length(g: Builder, array: Array) -> Integers:
    length = natural(g.layer(arrays.ArrayLength(), "array_length")(array))
    return Integers([length], is_scalar=not g.result.shape)


@translates()
def slice_array(g: Builder, array: Array, start: Size, end: Size) -> Array:
    return g.layer(arrays.ArraySlice(), "slice_array")(array, start, end)


@translates()
def array_to_tensor(
    g: Builder, array: Array, *, axis: int = 0, use_stack: bool = False
) -> tuple[Tensor, Tensor]:
    layer = arrays.ArrayToTensor(axis, use_stack)
    joined = g.layer(layer, "array_to_tensor")(array, len(g.result.shape))
    return joined[0], joined[1]


@translates(fold_size=sum_of_elements)
def increment(x: Tensor, *, value: float = 1.0) -> Tensor:
    return x.add(in_dtype(value, x.dtype))
