"""Resizing, padding and sampling on a grid."""

from __future__ import annotations

import math
from typing import Literal

import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor

from torch_paddle._programs import modules, precision
from torch_paddle._programs.builder import Builder, Sizes, is_known
from torch_paddle._programs.operands import require_rank
from torch_paddle._programs.operators.convolution import channels_first, last_first, restore
from torch_paddle._programs.program import require
from torch_paddle._programs.registry import UnsupportedError, translates


@translates(
    *(f"{mode}_interp" for mode in ("nearest", "linear", "bilinear", "trilinear", "bicubic"))
)
def interpolate(
    g: Builder,
    x: Tensor,
    out_size: Sizes | None,
    size_tensors: Sizes | None,
    scale_tensor: list[float] | None,
    *,
    interp_method: Literal["nearest", "linear", "bilinear", "trilinear", "bicubic"],
    data_format: Literal["NCW", "NWC", "NCHW", "NHWC", "NCDHW", "NDHWC"] = "NCHW",
    out_d: int = 0,
    out_h: int = 0,
    out_w: int = 0,
    scale: list[float] | None = None,
    align_corners: bool = True,
    align_mode: Literal[0, 1] = 1,
) -> Tensor:
    mode, dims, is_float = interp_method, x.ndim - 2, x.dtype.is_floating_point
    require_rank(x, *{"nearest": (4, 5), "linear": (3,), "trilinear": (5,)}.get(mode, (4,)))
    x = channels_first(x, data_format)
    scales = [] if size_tensors else [float(s) for s in scale_tensor or scale or [] if s > 0]
    scales *= dims if len(scales) == 1 else 1
    if scales and out_size:
        raise UnsupportedError("with both out_size and scale")
    sizes = [] if scales else size_tensors or out_size or [out_d, out_h, out_w][-dims:]
    is_sound = min(filter(is_known, sizes), default=1) > 0 and max(scales, default=1) < 2**31
    require(len(scales or sizes) == dims and is_sound, "lacks a size or a scale")
    # Every precision holds such a scale, and its product with a size.
    is_rounded = g.writer.has_float32_scales and not all((64 * s).is_integer() for s in scales)
    from_origin = mode.endswith("linear") and align_mode == 1 and not align_corners
    from_start = dims == 2 or g.writer.takes_single_pixels_from_the_start
    may_be_single = not align_corners and not all(is_known(side) and side > 1 for side in sizes)
    if mode == "nearest":
        # Only at a power of two does every runtime pick the same pixels.
        are_powers = all(s >= 1 and math.frexp(s)[0] == 0.5 for s in scales)
        is_torchs = bool(scales) and are_powers and not align_corners
    else:
        is_torchs = not from_origin and all(s.is_integer() for s in scales)
    if is_torchs and is_float and not (from_start and may_be_single):
        corners = None if mode == "nearest" else align_corners
        out = F.interpolate(x, sizes or None, scales or None, mode, corners)
    elif is_torchs and is_float and mode != "bicubic":
        out = g.layer(modules.Bilinear())(x, sizes)
    else:
        layer = modules.Resize(mode, scales, align_corners, from_origin, from_start, is_rounded)
        out = g.layer(layer, "interpolate")(x, sizes)
    return restore(out, data_format)


@translates()
def interp_antialias(
    g: Builder,
    x: Tensor,
    out_size: Sizes | None,
    size_tensors: Sizes | None,
    scale_tensor: None,
    *,
    interp_method: Literal["bilinear", "bicubic"],
    data_format: Literal["NCHW", "NHWC"] = "NCHW",
    out_d: int = 0,
    out_h: int = 0,
    out_w: int = 0,
    scale: list[float] | None = None,
    align_corners: bool = False,
    align_mode: Literal[0] = 0,
) -> Tensor:
    require_rank(x, 4)
    sizes = size_tensors or out_size or (None if scale else [out_h, out_w])
    images = channels_first(g.widened(x), data_format)  # The CPU has no half-precision kernel.
    scales = None if sizes else scale
    out = F.interpolate(images, sizes, scales, interp_method, align_corners, antialias=True)
    return restore(out, data_format)


@translates()
def affine_grid(g: Builder, theta: Tensor, shape: Sizes, *, align_corners: bool = True) -> Tensor:
    """torch's own needs opset 20 in ONNX."""
    require(len(shape) in (4, 5), "has a shape that is no image's or volume's")
    require_rank(theta, 3)
    wide, sides = g.widened(theta), shape[2:]
    columns = wide.reshape([theta.size(0), *[1] * len(sides), len(sides), len(sides) + 1])
    grid: Tensor = columns.select(-1, len(sides))
    for dim, side in enumerate(reversed(sides)):
        pixels = g.call(torch.arange, side, device=g.device()).type_as(wide)
        span = wide.new_full([], side)
        steps = 2 * pixels / (span - 1).clamp(min=1) if align_corners else (2 * pixels + 1) / span
        grid = grid + columns.select(-1, dim) * (steps - 1).reshape([-1] + [1] * (dim + 1))
    return grid


@translates()
def grid_sample(
    g: Builder,
    x: Tensor,
    grid: Tensor,
    *,
    mode: Literal["bilinear", "nearest"] = "bilinear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
    align_corners: bool = True,
) -> Tensor:
    require_rank(x, 4, 5)
    if mode == "nearest" and g.writer.rounds_grids_away_from_zero:
        layer = modules.NearestGrid(padding_mode, align_corners)
        sampled: Tensor = g.layer(layer, "grid_sample")(x, grid)
        return sampled
    return F.grid_sample(x, grid, mode, padding_mode, align_corners)


@translates()
def pad3d(
    g: Builder,
    x: Tensor,
    paddings: Sizes,
    *,
    mode: Literal["constant", "reflect", "replicate", "circular"] = "constant",
    pad_value: float = 0.0,
    data_format: Literal["NCDHW", "NDHWC"] = "NCDHW",
) -> Tensor:
    require_rank(x, 5)
    require(len(paddings) == 6, "lacks a padding")
    x = channels_first(x, data_format)
    if mode != "circular":
        value = float(pad_value) if mode == "constant" else None
        return restore(F.pad(x, paddings, mode, value), data_format)
    # torch's own wraps around only once.
    for dim, before, after in zip((4, 3, 2), paddings[::2], paddings[1::2], strict=True):
        if not (is_known(before) and is_known(after) and before == after == 0):
            places = g.call(torch.arange, -before, x.size(dim) + after, device=g.device())
            x = x.index_select(dim, places % g.full([], x.size(dim), torch.int64))
    return restore(x, data_format)


@translates()
def pad(g: Builder, x: Tensor, value: float, *, paddings: list[int]) -> Tensor:
    """Paddle starts at the first dimension, and torch at the last."""
    require(len(paddings) == 2 * x.ndim, "lacks a padding")
    x = g.widened(x) if precision.is_beyond_half(value) else x
    return F.pad(x, last_first(paddings), value=float(value))
