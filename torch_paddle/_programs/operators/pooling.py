"""Pooling of images and volumes."""

from __future__ import annotations

import math
from typing import Annotated, Any, Literal

import torch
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
    Steps,
    channels_first,
    require_sides,
    restore,
    sides_of,
)
from torch_paddle._programs.registry import UnsupportedError, translates


@translates("pool2d", "pool3d")
def _pool(
    g: Builder,
    x: Tensor,
    window: Sizes | None = None,
    *,
    kernel_size: list[int] | None = None,
    strides: Steps,
    paddings: Paddings,
    pooling_type: Literal["max", "avg"],
    ceil_mode: bool = False,
    exclusive: bool = True,
    global_pooling: bool = False,
    adaptive: bool = False,
    padding_algorithm: Algorithm = "EXPLICIT",
    data_format: Layout = "NCHW",
) -> Tensor:
    """The window is an operand for images, and an attribute for volumes."""
    dims, is_max = x.ndim - 2, pooling_type == "max"
    window = [1] * dims if global_pooling else window or kernel_size or []
    require_sides(x, window, strides)
    sizes = x.shape[1:-1] if data_format.endswith("C") else x.shape[2:]
    x = channels_first(x, data_format)
    if any(is_known(side) and side < 1 for side in window):
        raise UnsupportedError("with a side that was not known when it was saved")
    if global_pooling or adaptive:
        return restore(_adaptive(g, x, window, is_max), data_format)
    if not all(map(is_known, window)):
        raise UnsupportedError("with a window that is computed at run time")
    if ceil_mode and not (is_max or exclusive) and g.writer.is_paddle_1:
        raise UnsupportedError("with ceil_mode and exclusive=False, as Paddle 1 computes them")
    sides = [] if padding_algorithm == "SAME" else sides_of(paddings, padding_algorithm, dims)
    kind = modules.Pool2d if dims == 2 else modules.Pool3d
    layer: nn.Module = kind(is_max, window, strides, sides, ceil_mode, exclusive)
    if layer.is_plain and all(
        (n if is_known(n) else 1) + 2 * p >= k
        for n, p, k in zip(sizes, sides[::2], window, strict=True)
    ):
        settings: tuple[Any, Any, Any] = tuple(window), tuple(strides), tuple(sides[::2])
        if is_max:
            layer = (nn.MaxPool2d if dims == 2 else nn.MaxPool3d)(*settings)
        elif dims == 2:  # torch's own for volumes has no half precision on a CPU.
            layer = nn.AvgPool2d(*settings, False, not exclusive)
    return restore(g.layer(layer)(x), data_format)


@translates()
def lp_pool2d(
    g: Builder,
    x: Tensor,
    *,
    kernel_size: Pair,
    strides: Pair,
    paddings: Paddings,
    norm_type: Annotated[float, lambda power: 0 < abs(power) < math.inf],
    pooling_type: Literal["lp"] = "lp",
    ceil_mode: bool = False,
    exclusive: bool = True,
    global_pooling: Literal[False] = False,
    adaptive: Literal[False] = False,
    padding_algorithm: Algorithm = "EXPLICIT",
    data_format: Layout = "NCHW",
) -> Tensor:
    """A sum is the same whether `exclusive` counts the padding or not."""
    require_rank(x, 4)
    sides = [] if padding_algorithm == "SAME" else sides_of(paddings, padding_algorithm, 2)
    layer = modules.SumPool(False, kernel_size, strides, sides, ceil_mode, exclusive)
    sums = g.layer(layer)(channels_first(g.widened(x), data_format) ** norm_type)
    return restore(sums ** (1 / norm_type), data_format)


@translates("max_pool2d_with_index", "max_pool3d_with_index")
def _pool_with_index(
    g: Builder,
    x: Tensor,
    *,
    kernel_size: Steps,
    strides: Steps,
    paddings: Paddings,
    adaptive: bool = False,
    global_pooling: bool = False,
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    """Paddle exports AdaptiveMaxPool2D as this, and then the window's settings do not apply."""
    require_sides(x, kernel_size, strides)
    dims = len(strides)
    if adaptive or global_pooling:
        size = [1] * dims if global_pooling else kernel_size
        indices = g.layer(modules.AdaptiveIndices(), "indices")(x, size)
        return _adaptive(g, x, size, is_max=True), indices.int()
    if len(paddings) != dims:
        raise UnsupportedError("with uneven padding")
    sides = sides_of(paddings, "EXPLICIT", dims)
    layer = modules.IndexedMaxPool(True, kernel_size, strides, sides, ceil_mode, True)
    if layer.is_plain:
        function = F.max_pool2d if dims == 2 else F.max_pool3d
        found = function(x, kernel_size, strides, paddings, return_indices=True)
    else:
        found = g.layer(layer, "max_pool")(x)
    return found[0], found[1].int()


@translates("fractional_max_pool2d", "fractional_max_pool3d")
def _fractional(
    g: Builder,
    x: Tensor,
    *,
    output_size: Steps,
    kernel_size: Paddings,
    random_u: Annotated[float, lambda u: 0 <= u < 1] = 0.0,
    return_mask: bool = True,
) -> tuple[Tensor, Tensor]:
    """A `random_u` of 0 is drawn for each call. Paddle finds the mask in any case."""
    require_sides(x, output_size, kernel_size)
    u = x.new_full([], random_u, dtype=torch.float32)
    layer = g.layer(modules.FractionalMaxPool(output_size, kernel_size))
    found = layer(x, u if random_u else torch.rand_like(u))
    return found[0], found[1].int()


def _adaptive(g: Builder, x: Tensor, size: Sizes, is_max: bool) -> Tensor:
    dims = len(size)
    if all(is_known(side) and side == 1 for side in size):
        if is_max:
            return x.amax([*range(2, dims + 2)], True)
        return F.adaptive_avg_pool2d(x, size) if dims == 2 else x.mean([2, 3, 4], True)  # type: ignore[arg-type]
    name = f"adaptive_{'max' if is_max else 'avg'}_pool{dims}d"
    kind = modules.AdaptivePool2d if dims == 2 else modules.AdaptivePool3d
    pooled: Tensor = g.layer(kind(is_max), name)(x, size)
    return pooled
