"""Operators that move pixels between places, channels and frames."""

from __future__ import annotations

from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor

from torch_paddle._programs import modules
from torch_paddle._programs.builder import Builder, is_known
from torch_paddle._programs.operands import require_rank, unflatten
from torch_paddle._programs.operators.convolution import Count, Pair, channels_first, restore
from torch_paddle._programs.registry import translates

_Layout: TypeAlias = Literal["NCHW", "NHWC"]
# Top, left, bottom and right.
_Margins: TypeAlias = Annotated[list[int], lambda sides: len(sides) == 4 and min(sides) >= 0]


@translates()
def pixel_shuffle(x: Tensor, *, upscale_factor: Count = 1, data_format: _Layout = "NCHW") -> Tensor:
    return restore(F.pixel_shuffle(channels_first(x, data_format), upscale_factor), data_format)


@translates()
def pixel_unshuffle(
    x: Tensor, *, downscale_factor: Count = 1, data_format: _Layout = "NCHW"
) -> Tensor:
    return restore(F.pixel_unshuffle(channels_first(x, data_format), downscale_factor), data_format)


@translates()
def channel_shuffle(x: Tensor, *, groups: Count, data_format: _Layout = "NCHW") -> Tensor:
    require_rank(x, 4)
    dim = data_format.index("C")
    table = unflatten(x, dim, [groups, x.shape[dim] // groups])
    return table.transpose(dim, dim + 1).flatten(dim, dim + 1)


@translates()
def temporal_shift(
    g: Builder,
    x: Tensor,
    *,
    seg_num: Count,
    shift_ratio: Annotated[float, lambda ratio: 0 <= ratio <= 0.5] = 0.25,
    data_format: _Layout = "NCHW",
) -> Tensor:
    """The first channels come from the frame before, and as many more from the one after."""
    require_rank(x, 4)
    dim = data_format.index("C")
    if is_known(channels := x.shape[dim]):
        first, second = (int(np.float32(n * channels) * np.float32(shift_ratio)) for n in (1, 2))
    else:
        share = g.full([], channels, torch.int64).float() * shift_ratio
        first, second = (g.layer(modules.Item())(share * n) for n in (1, 2))
    clips = unflatten(x, 0, [x.shape[0] // seg_num, seg_num])
    parts = clips.split_with_sizes([first, second - first, channels - second], dim + 1)
    earlier, later = F.pad(parts[0], [0] * 6 + [1, -1]), F.pad(parts[1], [0] * 6 + [-1, 1])
    return torch.cat([earlier, later, parts[2]], dim + 1).flatten(0, 1)


@translates()
def unfold(
    x: Tensor, *, kernel_sizes: Pair, strides: Pair, paddings: _Margins, dilations: Pair
) -> Tensor:
    require_rank(x, 4)
    top, left, bottom, right = paddings
    if (top, left) != (bottom, right):
        x, top, left = F.pad(x, [left, right, top, bottom]), 0, 0
    settings: Any = kernel_sizes, dilations, [top, left], strides
    return F.unfold(x, *settings)


@translates()
def fold(
    x: Tensor,
    *,
    output_sizes: Pair,
    kernel_sizes: Pair,
    strides: Pair,
    paddings: _Margins,
    dilations: Pair,
) -> Tensor:
    require_rank(x, 3)
    (top, left, bottom, right), (height, width) = paddings, output_sizes
    sizes = [top + height + bottom, left + width + right]
    settings: Any = sizes, kernel_sizes, dilations, [0, 0], strides
    image = F.fold(x, *settings)
    return image[:, :, top : top + height, left : left + width] if any(paddings) else image
