"""multiclass_nms3 in ONNX, with Paddle's arithmetic.

NonMaxSuppression has other rules for boxes in pixels, without area or with swapped corners, and a
detector that clips its boxes makes all of those. It also cannot give each class its own boxes.
"""

# onnxscript reads these functions' source, and would take an annotation for an attribute.
# mypy: disable-error-code="no-untyped-def, untyped-decorator, no-untyped-call"
# ruff: noqa: ANN001, ANN202, ANN401

from typing import Any

import torch
from onnxscript import FLOAT, INT64, script
from onnxscript import opset18 as op
from torch import Tensor

from torch_paddle._exporting.onnx.emitter import Emitter, Type, as_tensor
from torch_paddle._programs.modules.portable import MulticlassNms3


@script()
def _areas(left, top, right, bottom, margin):
    area = (right - left + margin) * (bottom - top + margin)
    return op.Where((right < left) | (bottom < top), op.CastLike(0.0, area), area)


@script()
def _suppresses(rows, columns, margin, threshold):
    """Whether each box of `rows` overlaps each of `columns` too much. NaN does."""
    left, top, right, bottom = op.Split(rows, axis=1, num_outputs=4)
    x0, y0, x1, y1 = op.Split(op.Transpose(columns), axis=0, num_outputs=4)
    width = op.Min(right, x1) - op.Max(left, x0) + margin
    common = width * (op.Min(bottom, y1) - op.Max(top, y0) + margin)
    areas = _areas(left, top, right, bottom, margin) + _areas(x0, y0, x1, y1, margin)
    are_apart = (left > x1) | (right < x0) | (top > y1) | (bottom < y0)
    share = op.Where(are_apart, op.CastLike(0.0, common), common / (areas - common))
    return op.Not(share <= threshold)


@script()
def _kept(boxes, labels, most, margin, threshold):
    """The first `most` survivors of boxes that are sorted by falling score.

    A block of boxes is compared with itself and with those kept. In it, a box survives if no
    earlier survivor suppresses it, and repeating that rule reaches the greedy result.
    """
    places = op.Range(0, op.Size(labels), 1)
    kept = op.Slice(places, [0], [0])
    start = op.Constant(value_ints=[0])
    goes_on = op.Size(labels) > 0
    while goes_on:
        block = op.Slice(places, start, start + 128)
        rivals = op.Concat(kept, block, axis=0)
        overlap = _suppresses(op.Gather(boxes, rivals), op.Gather(boxes, block), margin, threshold)
        is_same = op.Unsqueeze(op.Gather(labels, rivals), [1]) == op.Gather(labels, block)
        beats = op.Cast(overlap & is_same & (op.Unsqueeze(rivals, [1]) < block), to=FLOAT.dtype)
        alive = op.Expand(1.0, op.Shape(rivals))
        changes = op.Size(block) > 0
        while changes:
            survives = op.Cast(op.MatMul(alive, beats) == 0.0, to=FLOAT.dtype)
            updated = op.Concat(op.Expand(1.0, op.Shape(kept)), survives, axis=0)
            changes = op.ReduceSum(op.Abs(updated - alive), keepdims=0) > 0.0
            alive = updated
        kept = op.Compress(rivals, alive > 0.0)
        start = start + 128
        goes_on = (op.Squeeze(start) < op.Size(labels)) & (op.Size(kept) < most)
    return op.Slice(kept, [0], op.Reshape(most, [1]))


@script()
def _selected(boxes, scores, counts, strides, limits, margin, threshold):
    """Each detection's label and box, by image and by falling score, and each image's count.

    `scores` is [classes, boxes of all images], with minus infinity for what is no candidate.
    `strides` lead from a label and a box to a row of `boxes`.
    """
    each_class, each_image = op.Gather(limits, 0), op.Gather(limits, 1)
    labels = op.Slice(counts, [0], [0])
    places = op.Identity(labels)
    found = op.Identity(labels)
    start = op.Constant(value_ints=[0])
    for image in range(op.Size(counts)):
        end = start + op.Gather(counts, image)
        # A last column without a candidate keeps every size above 0.
        own = op.Slice(scores, start, end, [1])
        lowest = op.Log(op.CastLike(0.0, scores))
        table = op.Pad(own, [0, 0, 0, 1], lowest)
        needed = op.ReduceMax(op.ReduceSum(op.Cast(table > lowest, to=INT64.dtype), [1]))
        depth = op.Reshape(op.Max(op.Min(needed, each_class), 1), [1])
        # TopK is stable, so a tie goes to the lower class, and then to the lower box.
        best, columns = op.TopK(table, depth)
        flat = op.Reshape(best, [-1])
        candidates = op.Reshape(op.NonZero(flat > lowest), [-1])
        _, order = op.TopK(op.Gather(flat, candidates), op.Shape(candidates))
        ordered = op.Gather(candidates, order)
        label = ordered / depth
        box = op.Gather(op.Reshape(columns, [-1]), ordered) + start
        rows = label * op.Gather(strides, 0) + box * op.Gather(strides, 1)
        kept = _kept(op.Gather(boxes, rows), label, each_image, margin, threshold)
        labels = op.Concat(labels, op.Gather(label, kept), axis=0)
        places = op.Concat(places, op.Gather(box, kept), axis=0)
        found = op.Concat(found, op.Shape(kept), axis=0)
        start = end
    return labels, places, found


def _ordered(keys):
    return op.TopK(keys, op.Shape(keys), largest=0)[1]


def suppress(
    emit: Emitter, layer: MulticlassNms3, boxes: Tensor, scores: Tensor, rois_num: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    if layer.nms_eta < 1 and layer.nms_threshold > 0.5:
        raise NotImplementedError("its threshold adapts, with an nms_eta below 1")
    if boxes.size(2) != 4:
        raise NotImplementedError("its boxes are polygons")
    dtype = torch.promote_types(torch.promote_types(boxes.dtype, scores.dtype), torch.float32)
    classes, in_runs = scores.size(1), scores.dim() == 2
    if in_runs:
        assert rois_num is not None
        table, counts, strides = scores.t(), rois_num.long(), (1, classes)
    else:
        table, strides = scores.transpose(0, 1).flatten(1), (0, 1)
        counts = as_tensor(scores.size(2)).expand(scores.size(0))
    table, corners = table.to(dtype), boxes.flatten(0, 1).to(dtype)
    is_object = torch.arange(classes).unsqueeze(1) != layer.background_label
    limits = [2**31 if most < 0 else most for most in (layer.nms_top_k, layer.keep_top_k)]
    is_candidate = (table > layer.score_threshold) & is_object & as_tensor(min(limits)).bool()
    rows = Type(torch.int64, ("rows",))
    label, box, found = emit(
        _selected,
        [
            corners,
            table.masked_fill(~is_candidate, -torch.inf),
            counts,
            *(torch.stack(list(map(as_tensor, pair))) for pair in (strides, limits)),
            *(torch.full([], x, dtype=dtype) for x in (layer.margin, layer.nms_threshold)),
        ],
        rows,
        rows,
        Type(torch.int64, (counts.size(0),)),
    )
    # Paddle lists an image's rows by class, and then by falling score or, in runs, by box.
    key = (box.unsqueeze(1) >= counts.cumsum(0)).sum(1) * classes + label
    key = key * table.size(1) + box if in_runs else key
    (order,) = emit(_ordered, [key], Type(torch.int64, (key.size(0),)))
    label, box = label[order], box[order]
    index = label * strides[0] + box * strides[1]
    columns = [label.to(dtype).unsqueeze(1), table[label, box].unsqueeze(1), corners[index]]
    return torch.cat(columns, 1), index.int().unsqueeze(1), found.int()


def suppress_natively(
    emit: Emitter, boxes: Tensor, scores: Tensor, rois_num: Tensor | None, *options: Any
) -> tuple[Tensor, Tensor, Tensor]:
    return suppress(emit, MulticlassNms3(*options), boxes, scores, rois_num)
