"""Operators that make boxes."""

from __future__ import annotations

import itertools
import math
from typing import Literal

import torch
from torch import Tensor

from torch_paddle._programs.builder import Builder
from torch_paddle._programs.modules import regions
from torch_paddle._programs.operands import require_rank
from torch_paddle._programs.operators.elementwise import constant_tensor
from torch_paddle._programs.program import require
from torch_paddle._programs.registry import UnsupportedError, translates

_MAX_PRIORS = 1024


def _cells(g: Builder, x: Tensor, dtype: torch.dtype) -> Tensor:
    """Each position's column and row, of shape [height, width, 2]."""
    rows, columns = (
        g.call(torch.arange, x.size(dim), dtype=g.dtype(dtype), device=g.device()) for dim in (2, 3)
    )
    grids = g.call(torch.meshgrid, [rows, columns], indexing="ij")
    return torch.stack([grids[1], grids[0]], -1)


def _extent(g: Builder, x: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.stack([g.full([], x.size(dim), dtype) for dim in (3, 2)])


@translates()
def yolo_box(
    g: Builder,
    x: Tensor,
    image_size: Tensor,
    *,
    anchors: list[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    scale_x_y: float = 1.0,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Tensor, Tensor]:
    require_rank(x, 4)
    require(anchors and len(anchors) % 2 == 0 and downsample_ratio > 0, "lacks an anchor")
    count, dtype = len(anchors) // 2, x.dtype
    # Each anchor's channels hold a centre, a size, a confidence and the classes' scores.
    fields = torch.unflatten(x[:, count:] if iou_aware else x, 1, [count, 5 + class_num]).movedim(
        2, -1
    )
    confidence = fields[..., 4:5].sigmoid()
    if iou_aware:
        overlap = x[:, :count].sigmoid().unsqueeze(-1)
        confidence = confidence ** (1 - iou_aware_factor) * overlap**iou_aware_factor
    pixels = image_size.flip([1]).to(g.dtype(dtype)).reshape([-1, 1, 1, 1, 2])
    cell = pixels / _extent(g, x, dtype)
    shift = fields[..., :2].sigmoid() * scale_x_y - 0.5 * (scale_x_y - 1)
    centre = (_cells(g, x, dtype) + shift) * cell
    priors = g.constant(constant_tensor(list(anchors), [count, 1, 1, 2], dtype))
    half = fields[..., 2:4].exp() * priors * (cell / (2 * downsample_ratio))
    low, high = centre - half, centre + half
    if clip_bbox:
        low, high = low.clamp(min=0.0), torch.minimum(high, pixels - 1)
    is_faint = confidence < conf_thresh
    boxes, scores = torch.cat([low, high], -1), fields[..., 5:].sigmoid() * confidence
    return boxes.masked_fill(is_faint, 0.0).flatten(1, 3), scores.masked_fill(
        is_faint, 0.0
    ).flatten(1, 3)


def _pixels_and_step(
    g: Builder, x: Tensor, image: Tensor, step_w: float, step_h: float
) -> tuple[Tensor, Tensor]:
    pixels = _extent(g, image, x.dtype)
    if step_w and step_h:
        return pixels, g.constant(constant_tensor([step_w, step_h], [2], x.dtype))
    return pixels, pixels / _extent(g, x, x.dtype)


def _with_variances(
    g: Builder, boxes: Tensor, variances: list[float], clip: bool
) -> tuple[Tensor, Tensor]:
    spread = g.constant(constant_tensor(variances, [4], g.result.dtype)).expand_as(boxes).clone()
    return boxes.clamp(0.0, 1.0) if clip else boxes, spread


@translates()
def prior_box(
    g: Builder,
    x: Tensor,
    image: Tensor,
    *,
    min_sizes: list[float],
    variances: list[float],
    max_sizes: list[float] | None = None,
    aspect_ratios: list[float] | None = None,
    flip: bool = True,
    clip: bool = True,
    step_w: float = 0.0,
    step_h: float = 0.0,
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Tensor, Tensor]:
    if len(min_sizes) * (1 + len(aspect_ratios or [])) > _MAX_PRIORS:
        raise UnsupportedError(f"with more than {_MAX_PRIORS} sizes and ratios")
    require_rank(x, 4)
    numbers = [*min_sizes, *(max_sizes or []), *(aspect_ratios or [])]
    require(min_sizes and all(0 < each < math.inf for each in numbers), "has a bad size or ratio")
    require(len(max_sizes or min_sizes) == len(min_sizes), "lacks a size")
    ratios, sides, dtype = [1.0], [], x.dtype
    for ratio in aspect_ratios or []:
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    for index, size in enumerate(min_sizes):
        square, *oblongs = [[size * math.sqrt(r), size / math.sqrt(r)] for r in ratios]
        large = [[math.sqrt(size * max_sizes[index])] * 2] if max_sizes else []
        sides += (
            [square, *large, *oblongs]
            if min_max_aspect_ratios_order
            else [square, *oblongs, *large]
        )
    half = g.constant(
        constant_tensor([side / 2 for pair in sides for side in pair], [-1, 2], dtype)
    )
    pixels, step = _pixels_and_step(g, x, image, step_w, step_h)
    centre = ((_cells(g, x, dtype) + offset) * step).unsqueeze(2)
    boxes = torch.cat([(centre - half) / pixels, (centre + half) / pixels], -1)
    return _with_variances(g, boxes, variances, clip)


@translates()
def density_prior_box(
    g: Builder,
    x: Tensor,
    image: Tensor,
    *,
    fixed_sizes: list[float],
    fixed_ratios: list[float],
    densities: list[int],
    variances: list[float],
    clip: bool = True,
    flatten_to_2d: bool = False,
    step_w: float = 0.0,
    step_h: float = 0.0,
    offset: float = 0.5,
) -> tuple[Tensor, Tensor]:
    """Each size is repeated on a square grid, in whole pixels, within every cell."""
    if len(fixed_ratios) * sum(density**2 for density in densities) > _MAX_PRIORS:
        raise UnsupportedError(f"with more than {_MAX_PRIORS} boxes in a cell")
    require_rank(x, 4)
    numbers, dtype = [*fixed_sizes, *fixed_ratios, *densities], x.dtype
    require(all(0 < each < math.inf for each in numbers), "has a bad size, ratio or density")
    require(fixed_ratios and len(fixed_sizes) == len(densities) > 0, "lacks a size or a ratio")
    priors = [
        (column + 0.5, row + 0.5, size * math.sqrt(ratio) / 2, size / math.sqrt(ratio) / 2, density)
        for size, density in zip(fixed_sizes, densities, strict=True)
        for ratio, row, column in itertools.product(fixed_ratios, range(density), range(density))
    ]
    table = g.constant(constant_tensor([n for prior in priors for n in prior], [-1, 5], dtype))
    pixels, step = _pixels_and_step(g, x, image, step_w, step_h)
    span = step.mean().floor()
    corner = ((_cells(g, x, dtype) + offset) * step - span / 2).unsqueeze(2)
    centre, half = corner + (span / table[:, 4:]).floor() * table[:, :2], table[:, 2:4]
    low, high = (centre - half) / pixels, (centre + half) / pixels
    boxes = torch.cat([low.clamp(min=0.0), high.clamp(max=1.0)], -1)
    return _with_variances(g, boxes.flatten(0, 2) if flatten_to_2d else boxes, variances, clip)


@translates()
def box_coder(
    g: Builder,
    priors: Tensor,
    spreads: Tensor | None,
    targets: Tensor,
    *,
    code_type: Literal["encode_center_size", "decode_center_size"] = "encode_center_size",
    box_normalized: bool = True,
    axis: Literal[0, 1] = 0,
    variance: list[float] | None = None,
) -> Tensor:
    is_encoding, margin = code_type == "encode_center_size", int(not box_normalized)
    require_rank(priors, 2)
    require_rank(targets, 2 if is_encoding else 3)
    priors, targets = g.widened(priors), g.widened(targets)
    if spreads is None:
        spreads = g.constant(constant_tensor(variance or [1.0] * 4, [1, 4], priors.dtype))
    if is_encoding:
        centres, sizes = regions.centres_and_sizes(priors, margin)
        low, high = targets[:, None, :2], targets[:, None, 2:]
        parts = [((low + high) / 2 - centres) / sizes, ((high - low + margin) / sizes).abs().log()]
        return torch.cat(parts, -1) / spreads
    deltas = targets * spreads.unsqueeze(axis)
    return regions.decoded(priors.unsqueeze(axis), deltas[..., :2], deltas[..., 2:], margin)
