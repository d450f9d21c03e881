"""Two-stage detectors' operators, and the other kinds of suppression."""

import paddle
import torch
from paddle.vision import ops

from importing.cases.case import Case, case, sizes


def _boxes(raw, side=30.0):
    """Makes boxes of numbers from 0 to 1. Some reach beyond the image."""
    low, extent = paddle.split(raw, 2, -1)
    return paddle.concat([low * side - 3, (low + extent / 2) * side - 2], -1)


def _rois(raw):
    """Gives the rows of all images, of which the first has one less and the last one more."""
    images, count = paddle.arange(paddle.shape(raw)[0]), raw.shape[1]
    moved = (images == images.max()).astype("int32") - (images == 0).astype("int32")
    return _boxes(raw).reshape([-1, 4]), moved + count


@case
def regions(r):
    size, scale = tuple(sizes(r, 2, 2, 3)), r.uniform(0.2, 0.5)
    calls = [
        lambda x, raw: ops.roi_align(x, *_rois(raw), size, scale),
        lambda x, raw: ops.roi_align(x, *_rois(raw), size, scale, 2, aligned=False),
        lambda x, raw: ops.roi_pool(x, *_rois(raw), size, scale),
    ]
    inputs = [torch.randn(2, 3, *sizes(r, 2, 7, 11)), torch.rand(2, 3, 4)]
    return Case(calls, inputs, (0, 3))


@case
def position_sensitive_regions(r):
    height, width = sizes(r, 2, 2, 3)
    calls = [lambda x, raw: ops.psroi_pool(x, *_rois(raw), (height, width), 0.4)]
    return Case(calls, [torch.randn(2, 2 * height * width, 9, 8), torch.rand(2, 3, 4)], (0, 3))


@case
def proposals(r):
    offset, anchors = r.random() < 0.5, torch.rand(4, 5, 3, 4).numpy()

    def propose(*settings):
        def call(scores, deltas, image_sizes, _):
            boxes = _boxes(paddle.to_tensor(anchors))
            spreads = paddle.to_tensor(anchors) / 2
            return ops.generate_proposals(
                scores, deltas, image_sizes * 9 + 20, boxes, spreads, *settings, offset, True
            )

        return call

    def distribute(*inputs):
        boxes, counts = _rois(inputs[-1])
        return ops.distribute_fpn_proposals(boxes, 2, 5, 4, 8, offset, counts)

    # The second leaves no box, and so gives one of zeros.
    calls = [propose(40, 9, 0.5, 2.0, 1.0), propose(-1, -1, 0.7, 99.0, 1.0), distribute]
    inputs = [torch.rand(2, 3, 4, 5), torch.randn(2, 12, 4, 5), torch.rand(2, 2)]
    return Case(calls, [*inputs, torch.rand(2, 5, 4)], (0,))


@case
def box_codes(r):
    normalized, spreads = r.random() < 0.5, [0.1, 0.2, 0.3, 0.4]
    options = {"code_type": "decode_center_size", "box_normalized": normalized}
    calls = [
        lambda p, d: ops.box_coder(_boxes(p), p + 1, _boxes(d[:, 0].abs()), box_normalized=False),
        lambda p, d: ops.box_coder(_boxes(p), spreads, d, axis=1, **options),
        lambda p, d: ops.box_coder(_boxes(p), p, d.transpose([1, 0, 2]), **options),
    ]
    return Case(calls, [torch.rand(3, 4), torch.randn(3, r.randint(1, 5), 4)], (0,))


@case
def deformable_convolution(r):
    groups, offsets, stride = r.choice([1, 2]), r.choice([1, 2]), r.choice([1, 2])
    layer = ops.DeformConv2D(4, 6, (3, 2), stride, 1, (1, 2), offsets, groups)

    def call(x, maps):
        shifts, mask = paddle.split(
            maps[:, : 18 * offsets, ::stride, ::stride], [12 * offsets, -1], 1
        )
        return [layer(x, shifts, mask), layer(x, shifts)]

    return Case([call], [torch.randn(2, 4, 5, 6), torch.randn(2, 36, 5, 6)], (0, 2, 3), [layer])


@case
def matrix_suppression(r):
    normalized = r.random() < 0.5

    def suppress(*settings):
        return lambda raw, scores: ops.matrix_nms(
            _boxes(raw), scores.transpose([0, 2, 1]), *settings, normalized, True
        )

    calls = [
        suppress(0.1, 0.2, -1, 25, False, 2.0, -1),
        suppress(0.3, 0.0, 9, -1, True, r.uniform(1, 3), 1),
        suppress(9.0, 0.0, 9, 9, False, 2.0, 0),
        lambda raw, scores: ops.nms(_boxes(raw[0]), 0.2),
    ]
    # More than 256 candidates take several blocks.
    return Case(calls, [torch.rand(2, 60, 4), torch.rand(2, 60, 3)], (0, 1))


@case
def polygons(r):
    """Random corners make polygons that are concave, and that cross themselves."""
    options = (0.1, 30, r.choice([-1, 20]), 0.1, False, r.choice([1.0, 0.9]), -1)

    def suppress(count):
        return lambda raw, scores: paddle._C_ops.multiclass_nms3(
            raw[..., :count] * 9 + raw[..., -1:] * 9, scores.transpose([0, 2, 1]), None, *options
        )

    return Case([suppress(8), suppress(16)], [torch.rand(2, 20, 17), torch.rand(2, 20, 2)], (0, 1))
