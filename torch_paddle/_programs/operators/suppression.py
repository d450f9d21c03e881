"""Non-maximum suppression over classes."""

from __future__ import annotations

import math
from typing import Annotated

from torch import Tensor

from torch_paddle._ops import library
from torch_paddle._programs.builder import Builder, may_be
from torch_paddle._programs.modules import portable, suppression
from torch_paddle._programs.operands import require_rank
from torch_paddle._programs.program import require
from torch_paddle._programs.registry import UnsupportedError, translates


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
    require_rank(scores, 2, 3)
    if scores.ndim == 2 and rois_num is None:
        raise UnsupportedError("on sequences with LoD")
    is_polygon = not may_be(boxes.shape[2], 4)
    if is_polygon and (boxes.shape[2] not in (8, 16, 24, 32) or scores.ndim == 2):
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
    if library.is_loaded and not is_polygon:
        found = g.call(library.ops.multiclass_nms3, boxes, scores, rois_num, *options)
    else:
        layer = (suppression.PolygonNms if is_polygon else portable.MulticlassNms3)(*options)
        found = g.layer(layer, "multiclass_nms3")(boxes, scores, rois_num)
    return found[0], found[1], found[2]


@translates()
def mark_empty(g: Builder, rows: Tensor) -> Tensor:
    marked: Tensor = g.layer(suppression.MarkEmpty(), "mark_empty")(rows)
    return marked


@translates()
def matrix_nms(
    g: Builder,
    boxes: Tensor,
    scores: Tensor,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    post_threshold: float = 0.0,
    use_gaussian: bool = False,
    gaussian_sigma: Annotated[float, lambda sigma: sigma >= 0] = 2.0,
    background_label: int = 0,
    normalized: bool = True,
) -> tuple[Tensor, Tensor, Tensor]:
    require_rank(boxes, 3)
    require_rank(scores, 3)
    if not may_be(boxes.shape[2], 4):
        raise UnsupportedError(f"with {boxes.shape[2]} coordinates for a box")
    thresholds = float(score_threshold), float(post_threshold)
    sigma = float(gaussian_sigma) if use_gaussian else None
    layer = suppression.MatrixNms(
        *thresholds, nms_top_k, keep_top_k, sigma, normalized, background_label
    )
    found = g.layer(layer, "matrix_nms")(g.widened(boxes), g.widened(scores))
    return found[0], found[1], found[2]
