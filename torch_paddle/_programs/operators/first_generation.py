"""The operators of Paddle 1 that have no successor with their meaning."""

from __future__ import annotations

import math
from typing import Annotated, Literal

import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor

from torch_paddle._programs import modules
from torch_paddle._programs.builder import Builder, Size, Sizes, Value
from torch_paddle._programs.operands import dim_of, require_rank
from torch_paddle._programs.operators.convolution import Layout, channels_first, restore
from torch_paddle._programs.operators.resampling import interpolate
from torch_paddle._programs.program import require
from torch_paddle._programs.registry import sum_of_elements, translates


@translates()
def affine_channel(
    x: Tensor, scale: Tensor, bias: Tensor, *, data_layout: Layout = "NCHW"
) -> Tensor:
    """Its kernel takes any layout but NCHW for one with channels last."""
    shape = [-1] + [1] * (x.ndim - 2) * (data_layout == "NCHW")
    return x * scale.reshape(shape) + bias.reshape(shape)


@translates(fold_size=sum_of_elements)
def flatten2(x: Tensor, *, axis: int = 1) -> Tensor:
    require(0 <= axis <= x.ndim, f"has the axis {axis} for a tensor of {x.ndim} dimensions")
    return x.unsqueeze(-1).flatten(axis).unsqueeze(0).flatten(0, -2)


@translates()
def cross_entropy_with_softmax(
    logits: Tensor,
    labels: Value,
    *,
    axis: int = -1,
    use_softmax: Literal[True] = True,
    soft_label: bool = False,
    numeric_stable_mode: bool = True,
    ignore_index: int = -100,
) -> tuple[Tensor, str]:
    """Classifiers take their probabilities from it. The other attributes are the loss's."""
    return logits.softmax(dim_of(logits, axis)), "cross_entropy_with_softmax"


@translates()
def tile_as(x: Tensor, like: Tensor) -> Tensor:
    require_rank(like, x.ndim)
    return x.repeat([like.size(dim) // x.size(dim) for dim in range(x.ndim)])


@translates()
def pad2d(
    x: Tensor,
    paddings: Sizes,
    *,
    mode: Literal["constant", "reflect", "edge"] = "constant",
    pad_value: float = 0.0,
    data_format: Layout = "NCHW",
) -> Tensor:
    require_rank(x, 4)
    require(len(paddings) == 4, "lacks a padding")
    value = float(pad_value) if mode == "constant" else None
    sides, mode_name = [*paddings[2:], *paddings[:2]], mode.replace("edge", "replicate")
    return restore(F.pad(channels_first(x, data_format), sides, mode_name, value), data_format)


@translates()
def lrn(
    g: Builder,
    x: Tensor,
    *,
    n: Annotated[int, lambda n: n > 0 and n % 2 == 1] = 5,
    k: float = 2.0,
    alpha: float = 1e-4,
    beta: float = 0.75,
    data_format: Layout = "NCHW",
) -> Tensor:
    """Paddle weighs the sum of the squares, and torch their mean."""
    require_rank(x, 4)
    x = channels_first(g.widened(x), data_format)
    means = F.avg_pool3d(F.pad((x * x).unsqueeze(1), [0, 0, 0, 0, n // 2, n // 2]), [n, 1, 1], 1)
    return restore(x * (means[:, 0] * (alpha * n) + k).pow(-beta), data_format)


@translates()
def norm(g: Builder, x: Tensor, *, axis: int, epsilon: float = 1e-10) -> Tensor:
    wide: Tensor = g.widened(x)
    return wide.div((wide * wide).sum(dim_of(x, axis), True).add(epsilon).sqrt())


def _scaled(g: Builder, side: Size, scale: float) -> Size:
    if (64 * scale).is_integer():
        return side * int(64 * scale) // 64
    scaled: Size = g.layer(modules.Item())(g.full([], side, torch.float32, True) * scale)
    return scaled


@translates()
def interp_v1(
    g: Builder,
    x: Tensor,
    out_size: Sizes | None,
    size_tensors: Sizes | None,
    scale: float | None,
    *,
    interp_method: Literal["nearest", "bilinear", "trilinear"] = "bilinear",
    data_layout: Literal["NCHW", "NHWC"] = "NCHW",
    out_d: int = 0,
    out_h: int = 0,
    out_w: int = 0,
    align_corners: bool = True,
    align_mode: Literal[0, 1] = 1,
) -> Tensor:
    """A scale only gives the size here. Later, it also spaces the pixels."""
    require_rank(x, 4, 5)
    require(scale is None or scale < 2**31, "lacks a size or a scale")
    sizes, scales = size_tensors or out_size, None
    if not sizes and scale and scale > 0:
        if scale >= 2 and math.frexp(scale)[0] == 0.5:
            scales = [float(scale)]
        else:
            sides = x.shape[2:] if data_layout == "NCHW" else x.shape[1:-1]
            sizes = [_scaled(g, side, float(scale)) for side in sides]
    return interpolate(
        g,
        x,
        sizes,
        None,
        scales,
        interp_method=interp_method,
        data_format=data_layout,
        out_d=out_d,
        out_h=out_h,
        out_w=out_w,
        align_corners=align_corners,
        align_mode=align_mode,
    )
