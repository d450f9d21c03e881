"""Operators that make and filter boxes."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from torch_paddle._ops import library
from torch_paddle._programs.builder import Builder, may_be
from torch_paddle._programs.modules import portable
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
    pixels = _extent(g, image, dtype)
    if step_w and step_h:
        step = g.constant(constant_tensor([step_w, step_h], [2], dtype))
    else:
        step = pixels / _extent(g, x, dtype)
    centre = ((_cells(g, x, dtype) + offset) * step).unsqueeze(2)
    boxes = torch.cat([(centre - half) / pixels, (centre + half) / pixels], -1)
    spread = g.constant(constant_tensor(variances, [4], dtype)).expand_as(boxes).clone()
    return boxes.clamp(0.0, 1.0) if clip else boxes, spread


@translates()
def multiclass_nms3(
    g: Builder,
    boxes: Tensor,
    scores: Tensor,
    rois_num: Tensor | None,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    require_rank(boxes, 3)
    require_rank(scores, *((3,) if rois_num is None else (2, 3)))
    if not may_be(boxes.shape[2], 4):
        raise UnsupportedError(f"with {boxes.shape[2]} coordinates for a box")
    require(not any(map(math.isnan, [score_threshold, nms_threshold, nms_eta])), "has a NaN")
    options = (
        float(score_threshold),
        nms_top_k,
        keep_top_k,
        float(nms_threshold),
        normalized,
        float(nms_eta),
        background_label,
    )
    if library.is_loaded:
        found = g.call(library.ops.multiclass_nms3, boxes, scores, rois_num, *options)
    else:
        layer = portable.MulticlassNms3(*options)
        found = g.layer(layer, "multiclass_nms3")(boxes, scores, rois_num)
    return found[0], found[1], found[2]
