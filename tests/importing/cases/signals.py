"""Spectra, volumes, and operators that move patches of pixels."""

import functools
import itertools

import paddle
import paddle.nn.functional as F  # noqa: N812
import torch
from paddle import fft, nn

from importing.cases.case import Case, case, laid_out, named, sizes
from importing.cases.layers import Laid


def _parts(z):
    return [paddle.real(z), paddle.imag(z)]


@case
def spectra(r):
    axis, axes, length = r.randrange(-2, 0), r.sample([1, 2], 2), r.randint(3, 9)
    norm = r.choice(["backward", "forward", "ortho"])

    def z(x):
        return paddle.complex(x, x.cos())

    calls = named("fft ifft", lambda f, x: _parts(f(z(x), None, axis, norm)), fft)
    calls += named("fft rfft ihfft", lambda f, x: _parts(f(x, None, axis, norm)), fft)
    calls += named("irfft hfft", lambda f, x: f(z(x), length, axis, norm), fft)
    calls += named("fftn rfftn", lambda f, x: _parts(f(x, None, axes, norm)), fft)
    calls += [
        lambda x: fft.irfftn(fft.rfftn(x, axes=axes), axes=axes),
        lambda x: fft.rfft(x).abs(),
        lambda x: _parts(z(x) * paddle.to_tensor([1 + 2j], "complex64")),
        lambda x: _parts(z(x) * paddle.conj(z(x * 2))),
        lambda x: [paddle.angle(z(x)), paddle.angle(x)],
        lambda x: paddle.as_real(paddle.as_complex(x[:, :, :2] * 1) * z(x[:, :, 0])),
    ]
    return Case(calls, [torch.randn(sizes(r, 3, 3, 8))], (0,))


@case
def frames(r):
    length, hop, signal = r.randint(2, 4), r.randint(1, 3), paddle.signal
    calls = [
        lambda x: signal.frame(x, length, hop),
        lambda x: signal.frame(x.transpose([2, 0, 1]), length, hop, 0),
        lambda x: signal.overlap_add(x, hop),
        lambda x: signal.overlap_add(x, hop, 0),
        lambda x: signal.stft(x[:, 0], 4, hop).abs(),
    ]
    return Case(calls, [torch.randn(*sizes(r, 2), r.randint(8, 12))], (0,))


def _a_padding(r, dims):
    return r.choice([0, sizes(r, dims, 0, 1), sizes(r, 2 * dims, 0, 1), "SAME", "VALID"])


@case
def volumes(r):
    layers, calls = [], []
    for kind in [nn.Conv3D, nn.Conv3DTranspose] * 3:
        layout = r.choice(["NCDHW", "NCDHW", "NDHWC"])
        options = {"groups": r.choice([1, 2]), "dilation": sizes(r, 3, 1, 2), "data_format": layout}
        layer = kind(2, 4, sizes(r, 3, 1, 3), sizes(r, 3, 1, 2), _a_padding(r, 3), **options)
        layers.append(Laid(layout, layer))
    for _ in range(6):
        layout, padding = r.choice(["NCDHW", "NCDHW", "NDHWC"]), _a_padding(r, 3)
        pool = r.choice([F.max_pool3d, functools.partial(F.avg_pool3d, exclusive=r.random() < 0.5)])
        options = {"kernel_size": sizes(r, 3, 2, 3), "stride": sizes(r, 3, 1, 3)}
        options["ceil_mode"] = padding != "VALID" and r.random() < 0.4
        pool = functools.partial(pool, padding=padding, data_format=layout, **options)
        calls.append(laid_out(layout, pool))
    bins, plain = sizes(r, 3, 1, 4), nn.Conv3D(2, 2, 3)
    calls = [each for pair in zip(layers, calls, strict=True) for each in pair] + [
        lambda x: [F.adaptive_avg_pool3d(x, size) for size in (1, bins)],
        lambda x: F.conv3d_transpose(x[:, :, :2, :2, :2], plain.weight, stride=2, output_size=6),
    ]
    x = torch.randn(2, 2, *sizes(r, 3, 5, 7))
    return Case(calls, [x], (0, 2, 3, 4), [*layers, plain], drawn=12)


@case
def patches(r):
    (h, w), ratio, power = (
        sizes(r, 2, 3, 4),
        r.choice([0.125, 0.25, 0.3]),
        r.choice([1.0, 2.0, 3.0]),
    )
    window = [sizes(r, 2, 1, 3), sizes(r, 2, 1, 2), sizes(r, 4, 0, 2), sizes(r, 2, 1, 2)]
    even = [each[:2] for each in window]
    moves = [
        lambda x, layout: F.pixel_shuffle(x, 2, layout),
        lambda x, layout: F.pixel_unshuffle(x, 2, layout),
        lambda x, layout: F.channel_shuffle(x, 4, layout),
        lambda x, layout: F.temporal_shift(x, 2, ratio, data_format=layout),
        lambda x, layout: F.lp_pool2d(x.abs(), power, 3, 2, 1, layout == "NHWC", layout),
    ]
    calls = [
        laid_out(layout, functools.partial(move, layout=layout))
        for move in moves
        for layout in ("NCHW", "NHWC")
    ]
    calls += [
        lambda x: F.unfold(x, *window),
        lambda x: F.fold(F.unfold(paddle.stack([x[0], x[1]]), *even), [2 * h, 2 * w], *even),
    ]
    for corners in (False, True):
        calls += [
            lambda x, c=corners: F.affine_grid(x[:, 0, :2, :3], paddle.shape(x), c),
            lambda x, c=corners: F.affine_grid(x[:2, 0, :3, :4], [2, 1, h, 2, w], c),
        ]
    return Case(calls, [torch.randn(4, 8, 2 * h, 2 * w)], (0,))


@case
def same_transposed(r):
    """What is cropped depends on the remainder of each side."""
    layers = [
        Laid(layout, nn.Conv2DTranspose(2, 2, sizes(r, 2, 1, 4), s, "SAME", data_format=layout))
        for layout, s in [("NCHW", 2), ("NHWC", [3, 2]), ("NCHW", 1)]
    ]
    h, w = sizes(r, 2, 3)
    others = [[torch.randn(1, 2, h + 1, w + 1)]]
    return Case(list(layers), [torch.randn(2, 2, h, w)], (0, 2, 3), layers, others)


@case
def antialiasing(r):
    amounts = [{"size": sizes(r, 2, 1, 9)}, {"scale_factor": r.choice([0.3, 0.5, 0.7, 1.5])}]
    calls = []
    for mode, amount in itertools.product(["bilinear", "bicubic"], amounts):
        layout, corners = r.choice(["NCHW", "NHWC"]), r.random() < 0.5
        options = {"mode": mode, "align_corners": corners, "data_format": layout, **amount}
        calls.append(laid_out(layout, functools.partial(F.interpolate, antialias=True, **options)))
    return Case(calls, [torch.randn(2, 3, *sizes(r, 2, 7, 12))], (0, 2, 3))
