"""Operators that scatter, search, count and scan."""

import itertools

import paddle
import paddle.nn.functional as F  # noqa: N812
import torch
from paddle import _C_ops

from importing.cases.case import Case, case, named, sizes


def _inputs(r):
    """The indices repeat, and fit every side."""
    shape = sizes(r, 3, 3)
    return [torch.randn(shape), torch.randint(3, shape)]


@case
def scattering(r):
    axis = r.randrange(3)

    def order(x):
        return x.detach().argsort(axis)[:2, :2, :2]

    calls = [
        lambda x, i: paddle.scatter(x, x[:, 0, 0].argsort()[:2], x[:2] * 2),
        lambda x, i: paddle.scatter(x, i[:, 0, 0], x.detach() * 2),
        lambda x, i: paddle.scatter(x, i[:, 0, 0].astype("int32"), x * 2, overwrite=False),
        lambda x, i: paddle.scatter_nd_add(x, i[:, 0, :2], x[:, 0] * 2),
        lambda x, i: paddle.scatter_nd_add(x, i[:, :, :3], x[:, :, 0] * 2),
        lambda x, i: paddle.index_add(x, i.moveaxis(axis, 0)[:, 0, 0], axis, x * 2),
        lambda x, i: paddle.put_along_axis(x, order(x), x[1:3, 1:3, 1:3], axis, broadcast=False),
        lambda x, i: [paddle.take_along_axis(x, order(x) % 3, a, False) for a in range(3)],
        lambda x, i: paddle.put_along_axis(x[0], i[0, :1], 1.5, 0),
    ]
    calls += [
        lambda x, i, o=(name, r.random() < 0.5): paddle.put_along_axis(  # noqa: B008
            x, i, x.cos(), axis, *o, broadcast=False
        )
        for name in ("add", "mul", "mean", "amax", "amin")
    ]
    return Case(calls, _inputs(r), (0,))


@case
def picking(r):
    axis, times = r.randrange(-3, 3), r.randint(1, 3)
    calls = [
        lambda x, i: [paddle.nonzero(i), paddle.nonzero(x[0, 0] > 9)],
        lambda x, i: [paddle.masked_select(x, i > 0), paddle.masked_select(x, i[0] > 1)],
        lambda x, i: paddle.index_sample(x[:, 0], i[:, :, 0]),
        lambda x, i: paddle.multiplex([x, x * 2, x * 3], i[:, 0, :1].astype("int32")),
        lambda x, i: paddle.crop(x, [2, -1, 1], [1, 0, 2]),
        lambda x, i: F.embedding(i, x[0, :3], 1, scale_grad_by_freq=True),
        lambda x, i: paddle.gather_nd(x, i[:, 0, :0]),
        lambda x, i: paddle.unstack(x, 1),
        lambda x, i: x.repeat_interleave(times, axis),
        lambda x, i: x.repeat_interleave(i[:, 0, 0] + (i[:, 0, 0].cumsum() < 3).astype(i.dtype), 0),
        lambda x, i: paddle.shard_index(i[:, 0, :1], 3, 2, times % 2),
    ]
    return Case(calls, _inputs(r), (0,))


@case
def searching(r):
    axis, keep, bins = r.randrange(-3, 3), r.random() < 0.5, r.randint(2, 7)

    def holed(x):
        return x + (x + 1).sqrt().detach() * 0

    calls = [
        lambda x, i: [paddle.searchsorted(i.sort(), i[:, :, 1:], right=f) for f in (False, True)],
        lambda x, i: paddle.bucketize(x, x[:, 0, 0].sort(), out_int32=True),
        lambda x, i: paddle.kthvalue(x, 2, axis, keep),
        lambda x, i: [paddle.median(x), paddle.median(x, axis, keep)],
        lambda x, i: paddle.median(x, axis, keep, "min"),
        lambda x, i: paddle.nanmedian(holed(x), [0, 2], keep),
        lambda x, i: paddle.unique_consecutive(i, True, True),
        lambda x, i: paddle.unique_consecutive(i[:, :1, :2] % 2, True, True, 0, "int32"),
        lambda x, i: paddle.bincount(i.flatten(), minlength=bins),
        lambda x, i: paddle.bincount(i.flatten(), x.flatten()),
        lambda x, i: [paddle.histogram(x, bins), paddle.histogram(i, bins, 1, 9)],
        lambda x, i: paddle.histogram(x, bins, -1, 1, x.abs(), True),
    ]
    return Case(calls, _inputs(r), (0,))


@case
def scans(r):
    axis, keep = r.randrange(-3, 3), r.random() < 0.5
    calls = named("cummax cummin", lambda f, x, i: [f(x, axis), f(i, dtype="int32")])
    calls += [
        lambda x, i: [paddle.cumprod(x, axis), paddle.cumprod(i, axis)],
        lambda x, i: [paddle.logcumsumexp(x, axis), paddle.logcumsumexp(x)],
        lambda x, i: paddle.mode(i, axis, keep),
    ]
    for flags in itertools.product([False, True], repeat=2):
        calls += [
            lambda x, i, f=flags: _C_ops.cumprod(x, axis, *f),
            lambda x, i, f=flags: _C_ops.logcumsumexp(x, axis, False, *f),
        ]
    return Case(calls, _inputs(r), (0, 1))


@case
def pooling_with_indices(r):
    """Paddle's unpooling needs sizes that are known, and so only the batch varies."""
    calls = []
    for dims in (2, 2, 3, 3):
        options = sizes(r, dims, 2, 3), sizes(r, dims, 1, 3), sizes(r, dims, 0, 1), True
        pool, ceil_mode = getattr(F, f"max_pool{dims}d"), len(calls) % 2 == 1
        calls.append(
            lambda x, f=pool, o=options, d=dims, c=ceil_mode: f(x if d == 3 else x[:, 0], *o, c)
        )
    bins, u = sizes(r, 3, 1, 4), r.uniform(0.1, 0.9)
    calls += [
        lambda x: F.adaptive_max_pool2d(x[:, 0], bins[1:], True),
        lambda x: F.adaptive_max_pool3d(x, bins, True),
        lambda x: F.fractional_max_pool2d(x[:, 0], [2, 3], 2, u, True),
        lambda x: F.fractional_max_pool3d(x, bins, None, u, True),
        lambda x: F.max_unpool2d(*F.max_pool2d(x[:, 0], 2, return_mask=True), 2),
        lambda x: F.max_unpool3d(*F.max_pool3d(x, 2, return_mask=True), 2),
    ]
    return Case(calls, [torch.randn(2, 2, *(2 * n for n in sizes(r, 3, 2, 3)))], (0,))
