"""Two-stage detectors' proposals and regions of interest, and deformable convolution."""

from __future__ import annotations

import math
from types import ModuleType
from typing import Annotated, Any, TypeAlias

import torch
from torch import Tensor

from torch_paddle._programs.builder import Builder
from torch_paddle._programs.modules import regions
from torch_paddle._programs.operands import require_rank
from torch_paddle._programs.operators.convolution import Count, Pair
from torch_paddle._programs.operators.suppression import multiclass_nms3
from torch_paddle._programs.program import require
from torch_paddle._programs.registry import UnsupportedError, translates

_Side: TypeAlias = Annotated[int, lambda side: 0 < side < 2**15]
_Scale: TypeAlias = Annotated[float, lambda scale: 0 < scale < math.inf]


def _vision() -> ModuleType:
    try:
        from torch_paddle._programs.modules import vision
    except (ImportError, RuntimeError):  # The latter comes from one that is for another torch.
        raise UnsupportedError(
            'without a working torchvision: pip install "torch_paddle[vision]"'
        ) from None
    return vision


def _pool(g: Builder, layer: Any, name: str, x: Tensor, boxes: Tensor, counts: object) -> Tensor:  # noqa: ANN401
    """Half precision cannot hold the places of pixels."""
    require_rank(x, 4)
    require_rank(boxes, 2)
    x = g.widened(x)
    pooled: Tensor = g.layer(layer, name)(
        x, g.layer(regions.IndexedBoxes(), "rois")(x, boxes, counts)
    )
    return pooled


@translates(promotes=True)
def roi_align(
    g: Builder,
    x: Tensor,
    boxes: Tensor,
    counts: Tensor | None,
    *,
    pooled_height: _Side = 1,
    pooled_width: _Side = 1,
    spatial_scale: _Scale = 1.0,
    sampling_ratio: Annotated[int, lambda ratio: ratio < 2**10] = -1,
    aligned: bool = False,
) -> Tensor:
    size = pooled_height, pooled_width
    layer = _vision().RoIAlign(size, float(spatial_scale), max(sampling_ratio, 0), aligned)
    return _pool(g, layer, "roi_align", x, boxes, counts)


@translates(promotes=True)
def roi_pool(
    g: Builder,
    x: Tensor,
    boxes: Tensor,
    counts: Tensor | None,
    *,
    pooled_height: _Side = 1,
    pooled_width: _Side = 1,
    spatial_scale: _Scale = 1.0,
) -> Tensor:
    layer = _vision().RoIPool((pooled_height, pooled_width), float(spatial_scale))
    return _pool(g, layer, "roi_pool", x, boxes, counts)


@translates(promotes=True)
def psroi_pool(
    g: Builder,
    x: Tensor,
    boxes: Tensor,
    counts: Tensor | None,
    *,
    pooled_height: _Side = 1,
    pooled_width: _Side = 1,
    output_channels: Count = 1,
    spatial_scale: _Scale = 1.0,
) -> Tensor:
    """The number of channels follows from the input's."""
    layer = regions.PSRoIPool(pooled_height, pooled_width, float(spatial_scale))
    return _pool(g, layer, "psroi_pool", x, boxes, counts)


@translates()
def generate_proposals(
    g: Builder,
    scores: Tensor,
    deltas: Tensor,
    image_sizes: Tensor,
    anchors: Tensor,
    variances: Tensor,
    *,
    pre_nms_top_n: int,
    post_nms_top_n: int,
    nms_thresh: float,
    min_size: float,
    eta: float = 1.0,
    pixel_offset: bool = True,
) -> tuple[Tensor, Tensor, Tensor]:
    require_rank(scores, 4)
    layer = regions.Candidates(pre_nms_top_n, float(min_size), int(pixel_offset))
    found = g.layer(layer)(*map(g.widened, (scores, deltas, image_sizes, anchors, variances)))
    # Without a threshold, Paddle neither suppresses nor limits.
    suppresses = not nms_thresh <= 0
    rows, indices, counts = multiclass_nms3(
        g,
        g.declared(found[0], scores.dtype, (None, None, 4)),
        g.declared(found[2], scores.dtype, (None, 1, None)),
        None,
        score_threshold=0.5,
        nms_top_k=-1,
        keep_top_k=post_nms_top_n if suppresses and post_nms_top_n > 0 else -1,
        nms_threshold=nms_thresh if suppresses else 1.0,
        normalized=not pixel_offset,
        nms_eta=eta if suppresses else 1.0,
        background_label=-1,
    )
    return rows[:, 2:].contiguous(), found[1].flatten()[indices.long()], counts


@translates()
def distribute_fpn_proposals(
    g: Builder,
    boxes: Tensor,
    counts: Tensor | None,
    *,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: Count,
    pixel_offset: bool = True,
) -> tuple[list[Tensor], list[Tensor] | None, Tensor]:
    require_rank(boxes, 2)
    require(0 <= max_level - min_level < g.result_count, "has too few results for its levels")
    levels = range(min_level, max_level + 1)
    layer = regions.ByLevel(levels, refer_level, refer_scale, int(pixel_offset))
    found = g.layer(layer, "distribute_fpn_proposals")(g.widened(boxes), counts)
    rows, totals = ([part[n] for n in range(len(levels))] for part in (found[0], found[1]))
    return rows, None if counts is None else totals, found[2]


@translates()
def deformable_conv(
    g: Builder,
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    mask: Tensor | None,
    *,
    strides: Pair,
    paddings: Annotated[list[int], lambda sides: len(sides) == 2 and min(sides) >= 0],
    dilations: Pair,
    groups: Count = 1,
    deformable_groups: Count = 1,
    im2col_step: int = 64,
) -> Tensor:
    """torchvision tells both kinds of groups from the shapes."""
    require_rank(x, 4)
    layer = _vision().DeformConv2d(strides, paddings, dilations)
    out: Tensor = g.layer(layer, "deform_conv2d")(x, offset, weight, mask)
    return out


@translates()
def nms(g: Builder, boxes: Tensor, *, threshold: float = 1.0) -> Tensor:
    require_rank(boxes, 2)
    # torchvision compares in float64, where an overlap of exactly 0.3 would exceed 0.3.
    layer = _vision().Nms(float(torch.tensor(threshold, dtype=torch.float32, device="cpu")))
    kept: Tensor = g.layer(layer)(g.widened(boxes))
    return kept
