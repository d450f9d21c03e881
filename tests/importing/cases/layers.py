"""Convolution, pooling, normalisation, recurrence, resizing and detection."""

import functools
import itertools

import paddle
import paddle.nn.functional as F  # noqa: N812
import torch
from paddle import nn

from importing.cases.case import Case, case, laid_out, sizes


def a_padding(r, most):
    return r.choice([0, sizes(r, 2, 0, most), sizes(r, 4, 0, most), "SAME", "VALID"])


class Laid(nn.Layer):
    def __init__(self, layout, layer):
        super().__init__()
        self.layer, self.call = layer, paddle.jit.not_to_static(laid_out(layout, layer))

    def forward(self, x):
        return self.call(x)


@case
def convolutions(r):
    layers = []
    for kind in [nn.Conv2D] * 12 + [nn.Conv2DTranspose] * 8:
        layout, strides, padding = (
            r.choice(["NCHW", "NCHW", "NHWC"]),
            sizes(r, 2, 1, 3),
            a_padding(r, 2),
        )
        options = {
            "groups": r.choice([1, 2, 4]),
            "dilation": sizes(r, 2, 1, 2),
            "bias_attr": r.choice([None, False]),
        }
        if kind is nn.Conv2DTranspose:
            padding = 1 if padding == "SAME" else padding
            options["output_padding"] = [r.randrange(stride) for stride in strides]
        layer = kind(
            4, r.choice([4, 8]), sizes(r, 2, 1, 4), strides, padding, data_format=layout, **options
        )
        layers.append(Laid(layout, layer))
    plain, (h, w) = nn.Conv2D(4, 4, 3), sizes(r, 2, 8, 12)
    along_rows = nn.Conv1D(4, 4, 3, groups=4)
    calls = [
        *layers,
        lambda x: F.conv2d_transpose(x, plain.weight[:, :1], stride=2, groups=4),
        lambda x: F.conv2d(x, plain.weight * 2, plain.bias, 2),
        lambda x: F.conv2d_transpose(
            x[:, :, :h, :w], plain.weight, plain.bias, 2, 1, output_size=[2 * h, 2 * w - 1]
        ),
        lambda x: along_rows(x[:, :, 0]),
    ]
    others = [[torch.randn(1, 4, h + 1, w + 3)]]
    return Case(calls, [torch.randn(2, 4, h, w)], (0, 2, 3), [*layers, plain, along_rows], others)


@case
def pooling(r):
    calls, (h, w) = [], sizes(r, 2, 4, 9)
    for _ in range(40):
        layout = r.choice(["NCHW", "NCHW", "NHWC"])
        options = {
            "kernel_size": sizes(r, 2, 1, 4),
            "stride": sizes(r, 2, 1, 3),
            "padding": a_padding(r, 2),
        }
        options |= {
            "ceil_mode": options["padding"] != "VALID" and r.random() < 0.4,
            "data_format": layout,
        }
        average = functools.partial(F.avg_pool2d, exclusive=r.random() < 0.5)
        calls.append(
            laid_out(layout, functools.partial(r.choice([F.max_pool2d, average]), **options))
        )
    for pool, size in itertools.product(
        [F.adaptive_avg_pool2d, F.adaptive_max_pool2d], [1, sizes(r, 2, 1, 5)]
    ):
        calls.append(functools.partial(pool, output_size=size))
    calls += [
        lambda x, e=e: F.avg_pool2d(x, [h + 1, 2], [3, 2], exclusive=e) for e in (False, True)
    ]
    calls += [
        lambda x, e=e: F.avg_pool2d(x, 1, 1, [2, 3, 0, 2], exclusive=e) for e in (False, True)
    ]
    calls += [
        lambda x: F.max_pool2d(x, 2, return_mask=True),
        lambda x: F.max_pool2d(x, 3, 2, 1, return_mask=True),
        lambda x: F.adaptive_avg_pool2d(x, 3),
        # At the smallest size, these get one row.
        lambda x: F.max_pool2d(x.tile([4, 1])[:, :, 15:], 2),
        lambda x: F.avg_pool2d(x.tile([4, 1])[:, :, 15:], 2, exclusive=False),
        lambda x: F.adaptive_avg_pool2d(x, [1, 11]),
    ]
    others = [[torch.randn(1, 3, 4, 5)], [torch.randn(2, 3, 26, 33)]]
    return Case(calls, [torch.randn(2, 3, h, w)], (0, 2, 3), others=others, drawn=40)


@case
def normalisation(r):
    h, w = sizes(r, 2)
    epsilon = r.uniform(1e-4, 1e-3)
    layers = [
        nn.BatchNorm2D(4, epsilon=epsilon),
        nn.BatchNorm2D(4, weight_attr=False, bias_attr=False),
        # From a .pdmodel, Paddle cannot run a layer on the batch's own statistics.
        nn.BatchNorm2D(4, use_global_stats=not paddle.framework.use_pir_api()),
        nn.BatchNorm(4),
        Laid("NHWC", nn.BatchNorm2D(4, data_format="NHWC")),
        nn.Sequential(nn.Flatten(2), nn.BatchNorm1D(4)),
        nn.Sequential(nn.Flatten(), nn.BatchNorm1D(4 * h * w)),
        nn.LayerNorm(w, epsilon),
        nn.LayerNorm([h, w]),
        nn.LayerNorm(w, bias_attr=False),
        nn.LayerNorm(w, weight_attr=False),
        nn.GroupNorm(2, 4, epsilon),
        Laid("NHWC", nn.GroupNorm(2, 4, weight_attr=False, bias_attr=False, data_format="NHWC")),
        nn.InstanceNorm2D(4, epsilon),
        nn.PReLU(),
        nn.PReLU(4),
        Laid("NHWC", nn.PReLU(4, data_format="NHWC")),
        nn.Dropout(0.3),
        nn.Dropout(0.3, mode="downscale_in_infer"),
    ]
    return Case(list(layers), [torch.randn(3, 4, h, w)], (0,), layers)


def _recurrent_layers(r):
    kinds = (
        nn.LSTM,
        nn.LSTM,
        nn.GRU,
        nn.SimpleRNN,
        functools.partial(nn.SimpleRNN, activation="relu"),
    )
    directions = ["forward", "bidirect"]
    return [
        kind(3, r.randint(2, 5), r.randint(1, 3), r.choice(directions), r.random() < 0.5)
        for kind in kinds
    ]


@case
def recurrence(r):
    layers = _recurrent_layers(r)
    calls = [lambda x, f=f: f(x.transpose([1, 0, 2]) if f.time_major else x) for f in layers]
    return Case(calls, [torch.randn(4, 3, 3)], (0,), layers)


@case
def recurrence_with_lengths(r):
    layers = _recurrent_layers(r)
    calls = [lambda x, lengths, f=f: f(x, sequence_length=lengths) for f in layers]
    inputs = [torch.randn(4, 4, 3), torch.tensor([2, 3, 0, 3], dtype=torch.int32)]
    return Case(calls, inputs, (), layers)


@case
def resizing(r):
    calls = []
    modes = [
        ("nearest", 2),
        ("bilinear", 2),
        ("bicubic", 2),
        ("linear", 1),
        ("trilinear", 3),
        ("nearest", 3),
    ]
    for (mode, dims), _ in itertools.product(modes, range(6)):
        layout = r.choice([f"NC{'DHW'[-dims:]}", f"N{'DHW'[-dims:]}C"])
        amount = r.choice(
            [
                {"size": sizes(r, dims, 1, 9)},
                {"scale_factor": r.choice([2, 3, 0.5, 1.5, 1.3, 0.7, 1.7])},
            ]
        )
        resize = functools.partial(
            F.interpolate,
            mode=mode,
            align_corners=mode != "nearest" and r.random() < 0.3,
            align_mode=r.randrange(2),
            data_format=layout,
            **amount,
        )
        calls.append(
            lambda x, f=resize, o=layout, d=dims: laid_out(o, f)(
                [x[:, :, 0, 0], x[:, :, 0], x][d - 1]
            )
        )
    calls += [
        lambda x, m=m, cut=cut: F.interpolate(x[:, :, 0], paddle.shape(x[:, :, :cut])[2:4], mode=m)
        for m in ("nearest", "bilinear")
        for cut in (1, 3)
    ]
    calls += [
        lambda x, m=m, size=size, a=a: F.interpolate(
            x, size, mode=m, align_corners=a, data_format="NCDHW"
        )
        for m, a in [("trilinear", False), ("trilinear", True), ("nearest", False)]
        for size in ([1, 4, 1], [3, 1, 5])
    ]
    others = [[torch.randn(1, 3, 2, 2, 3)]]
    return Case(
        calls, [torch.randn(2, 3, *sizes(r, 3, 3, 7))], (0, 2, 3, 4), others=others, drawn=36
    )


@case
def pixel_positions(r):
    """At these sizes, the rounding of a position decides which pixel is taken."""
    amounts = [{"size": size} for size in ([64, 46], [82, 47], [13, 11], sizes(r, 2, 20, 99))]
    amounts += [{"scale_factor": s} for s in (1.7, 1.1, 0.3, 0.9, 2.3, 1.01, [1.4, 3.0], [41, 1])]
    calls = [functools.partial(F.interpolate, **amount) for amount in amounts]
    calls += [
        functools.partial(F.interpolate, scale_factor=scale, mode=mode, align_mode=align_mode)
        for scale in (1.7, 1.01)
        for mode, align_mode in [("bilinear", 0), ("bilinear", 1), ("bicubic", 0)]
    ]
    # Half way between pixels, with the corners aligned and without.
    halves = torch.cartesian_prod(*[torch.arange(-10, 11) / 8] * 2).reshape(1, 21, 21, 2).numpy()
    for options in itertools.product(["zeros", "border", "reflection"], [False, True]):
        calls.append(
            lambda x, o=options: F.grid_sample(
                x[:, :, : 4 + o[1], : 4 + o[1]], paddle.to_tensor(halves), "nearest", *o
            )
        )
    # Whole numbers make the stored results small.
    x, other = (torch.arange(h * w).reshape(1, 1, h, w) % 97.0 for h, w in [(23, 14), (26, 33)])
    return Case(calls, [x], (2, 3), others=[[other], [other[:, :, :10, :30]]])


@case
def padding_and_grids(r):
    calls, everywhere = [], sizes(r, 8, 0, 2)
    for mode, layout in itertools.product(
        ["constant", "reflect", "replicate", "circular"], ["NCHW", "NHWC"]
    ):
        pad = functools.partial(
            F.pad, pad=sizes(r, 4, 0, 2), mode=mode, value=1.5, data_format=layout
        )
        calls.append(lambda x, grid, f=pad: f(x))
    calls.append(lambda x, grid: F.pixel_shuffle(x.tile([1, 4, 1, 1]), 2))
    calls.append(lambda x, grid: F.pad(x, everywhere, value=-2.0))
    for options in itertools.product(
        ["bilinear", "nearest"], ["zeros", "border", "reflection"], [False, True]
    ):
        calls.append(lambda x, grid, o=options: F.grid_sample(x, grid, *o))
    return Case(calls, [torch.randn(2, *sizes(r, 3, 3)), torch.randn(2, 3, 4, 2)], (0, 2))


def _detector_inputs(r):
    side, image_size = r.randint(2, 5), torch.randint(50, 200, (2, 2), dtype=torch.int32)
    return [torch.randn(2, 24, side, side), image_size, torch.zeros(2, 3, 40, 56)]


@case
def boxes(r):
    flip, clip, order = (r.random() < 0.5 for _ in range(3))
    anchors, sides, ratios = sizes(r, 6, 5, 60), sorted(sizes(r, 4, 4, 30)), [1.0, 2.0, 0.5, 3.0]
    ops, options = paddle.vision.ops, {"flip": flip, "clip": clip}
    calls = [
        lambda x, size, _: ops.yolo_box(x[:, 3:], size, anchors, 2, 0.3, 16),
        lambda x, size, _: ops.yolo_box(x, size, anchors, 2, 0.4, 8, False, None, 1.1, True, 0.3),
        lambda x, size, _: ops.yolo_box(x[:, 3:, 1:], size, anchors, 2, 0.3, 16),
        lambda x, _, image: ops.prior_box(
            x, image, sides[:2], sides[2:], ratios, min_max_aspect_ratios_order=order, **options
        ),
        lambda x, _, image: ops.prior_box(x, image, sides[:1], steps=[4.0, 6.0], offset=0.3),
    ]
    return Case(calls, _detector_inputs(r), (0, 2, 3))


@case
def suppression(r):
    anchors, options = sizes(r, 6, 5, 60), (0.2, 20, 15, 0.4, r.random() < 0.5, 1.0, -1)

    def call(x, size, _):
        corners, scores = paddle.vision.ops.yolo_box(x[:, 3:], size, anchors, 2, 0.3, 16)
        return paddle._C_ops.multiclass_nms3(corners, scores.transpose([0, 2, 1]), None, *options)

    return Case([call], _detector_inputs(r), (0,))
