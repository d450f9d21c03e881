"""Pooling of images."""

from __future__ import annotations

from typing import Any, Literal

import torch.nn.functional as F  # noqa: N812
from torch import Tensor, nn

from torch_paddle._programs import modules
from torch_paddle._programs.builder import Builder, Sizes, is_known
from torch_paddle._programs.operands import require_rank
from torch_paddle._programs.operators.convolution import (
    Algorithm,
    Layout,
    Paddings,
    Pair,
    channels_first,
    restore,
    sides_of,
)
from torch_paddle._programs.program import require
from torch_paddle._programs.registry import UnsupportedError, translates


@translates()
def pool2d(
    g: Builder,
    x: Tensor,
    window: Sizes,
    *,
    strides: Pair,
    paddings: Paddings,
    pooling_type: Literal["max", "avg"],
    ceil_mode: bool = False,
    exclusive: bool = True,
    global_pooling: bool = False,
    adaptive: bool = False,
    padding_algorithm: Algorithm = "EXPLICIT",
    data_format: Layout = "NCHW",
) -> Tensor:
    require_rank(x, 4)
    sizes = x.shape[1:3] if data_format == "NHWC" else x.shape[2:]
    x, is_max = channels_first(x, data_format), pooling_type == "max"
    window = [1, 1] if global_pooling else window
    require(len(window) == 2, "has no window")
    if any(is_known(side) and side < 1 for side in window):
        raise UnsupportedError("with a side that was not known when it was saved")
    if global_pooling or adaptive:
        return restore(_adaptive(g, x, window, is_max), data_format)
    if not all(map(is_known, window)):
        raise UnsupportedError("with a window that is computed at run time")
    sides = [] if padding_algorithm == "SAME" else sides_of(paddings, padding_algorithm)
    layer: nn.Module = modules.Pool2d(is_max, window, strides, sides, ceil_mode, exclusive)
    if layer.is_plain and all(
        (n if is_known(n) else 1) + 2 * p >= k
        for n, p, k in zip(sizes, sides[::2], window, strict=True)
    ):
        settings: tuple[Any, Any, Any] = tuple(window), tuple(strides), tuple(sides[::2])
        layer = nn.MaxPool2d(*settings) if is_max else nn.AvgPool2d(*settings, False, not exclusive)
    return restore(g.layer(layer)(x), data_format)


@translates()
def max_pool2d_with_index(
    g: Builder,
    x: Tensor,
    *,
    kernel_size: Pair,
    strides: Pair,
    paddings: Paddings,
    adaptive: bool = False,
    global_pooling: Literal[False] = False,
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    """Paddle exports AdaptiveMaxPool2D as this, and then the window's settings do not apply."""
    require_rank(x, 4)
    if adaptive:
        indices = F.adaptive_max_pool2d(x, kernel_size, return_indices=True)[1]
        return _adaptive(g, x, kernel_size, is_max=True), indices.int()
    is_narrow = all(2 * side <= size for side, size in zip(paddings, kernel_size, strict=False))
    if ceil_mode or len(paddings) != 2 or not is_narrow:
        raise UnsupportedError("with ceil_mode, or with padding that is uneven or wide")
    found = F.max_pool2d(x, kernel_size, strides, paddings, return_indices=True)
    return found[0], found[1].int()


def _adaptive(g: Builder, x: Tensor, size: Sizes, is_max: bool) -> Tensor:
    if all(is_known(side) and side == 1 for side in size):
        return x.amax([2, 3], True) if is_max else F.adaptive_avg_pool2d(x, size)  # type: ignore[arg-type]
    name = f"adaptive_{'max' if is_max else 'avg'}_pool2d"
    pooled: Tensor = g.layer(modules.AdaptivePool2d(is_max), name)(x, size)
    return pooled
