"""Operators that make, rearrange and index tensors."""

import numpy as np
import paddle
import paddle.nn.functional as F  # noqa: N812
import torch
from paddle import nn

from importing.cases.case import Case, case, sizes


@case
def manipulation(r):
    a, b, c = sizes(r, 3)
    perm, axis, shift = r.sample(range(4), 4), r.randrange(-4, 4), r.randint(-7, 7)
    calls = [
        lambda x: x.reshape([0, -1, 2]),
        lambda x: x.flatten(1, -1),
        lambda x: x.transpose(perm),
        lambda x: x.squeeze([2, -3]),
        lambda x: x.squeeze(),
        lambda x: x.unsqueeze([0, -1, 2]),
        lambda x: x.expand([2, -1, 3, -1, -1]),
        lambda x: x.expand_as(x.tile([3, 1, 1])),
        lambda x: x.tile([2, 1, 1, 1, 2]),
        lambda x: paddle.concat([x, x * 2], axis),
        lambda x: paddle.stack([x, x * 2], axis),
        lambda x: x.split([1, -1, 1], -1),
        lambda x: x.split(2, 3),
        lambda x: x.unbind(2),
        lambda x: paddle.meshgrid(x[0, 0, 0], x[:, 0, 0, 0]),
        lambda x: paddle.broadcast_tensors([x[:, :, :1], x[0, 0, :, :1]]),
        lambda x: x.flip([axis]),
        lambda x: x.roll([shift, 1], [axis, 2]),
        lambda x: x.roll(shift),
        lambda x: x.roll(-13, 0),
        lambda x: x.roll(-paddle.shape(x)[0], 3),
        lambda x: x[-1:].squeeze(0),
        lambda x: x.tril(shift // 3),
        lambda x: x.triu(shift // 3),
        lambda x: x.detach() + paddle.assign(x),
    ]
    return Case(calls, [torch.randn(a, 1, b, 2 * c)], (0,))


@case
def creation(r):
    value, step = r.uniform(-3, 3), r.uniform(0.3, 0.9)

    def rows(x):
        return paddle.shape(x)[0]

    calls = [
        lambda x: paddle.full([2, 3], value),
        lambda x: paddle.full([rows(x), 2], value, "int32"),
        lambda x: paddle.full([rows(x)], float("-inf")),
        lambda x: paddle.full([rows(x)], True, "bool"),
        lambda x: paddle.full([2], x.sum()),
        lambda x: paddle.full([2], rows(x), "int64"),
        lambda x: paddle.full_like(x, value),
        lambda x: paddle.ones_like(x, "int64"),
        lambda x: paddle.arange(rows(x)),
        lambda x: paddle.arange(1, rows(x) * 2, 2, "float32"),
        lambda x: paddle.arange(value, 5, step, "float32"),
        lambda x: paddle.arange(0, rows(x).astype("float32") * 0.3, 0.3, "float32"),
        lambda x: paddle.arange(rows(x), 0, -1),
        lambda x: paddle.arange(5, 0, -2),
        lambda x: paddle.to_tensor([[1.5, float("inf")], [value, 0.1]]),
        lambda x: paddle.to_tensor([True, False]),
        lambda x: (paddle.arange(6).reshape([2, 3]).tile([2, 1]) - 2).astype("float32").exp(),
        lambda x: F.one_hot(x.argmax(1), 17),
        paddle.shape,
        lambda x: 1 / x,
    ]
    # The length of a decimal range depends on how its quotient is rounded.
    for index in range(16):
        start, step_, count = r.randint(-9, 9) / 10, r.choice([1, 3, 7, -3]) / 10, r.randint(1, 30)
        bounds = (0, 2.1, 0.3) if index < 2 else (start, round(start + count * step_, 1), step_)
        calls.append(lambda x, b=bounds, d=["float32", "float64"][index % 2]: paddle.arange(*b, d))
    return Case(calls, [torch.randn(sizes(r, 2))], (0, 1))


@case
def shape_arithmetic(r):
    def with_sizes(call):
        return lambda x: call(x, *(paddle.shape(x)[dim] for dim in (0, 1, -1)))

    calls = [
        lambda x, n, h, w: x.reshape([n * h, w // 2, 2]),
        lambda x, n, h, w: x.reshape(paddle.concat([paddle.shape(x)[1:], paddle.shape(x)[:1]])),
        lambda x, n, h, w: x.reshape([paddle.shape(x).prod()]),
        lambda x, n, h, w: x[:, : h - 1, (w + 1) % 3 :],
        lambda x, n, h, w: x[n - 1].tile([1, h.astype("int32")]),
        lambda x, n, h, w: x / w.astype("float32"),
        lambda x, n, h, w: x[:, :, : (w.astype("float32") * 0.7).astype("int64")],
        lambda x, n, h, w: x.topk(w // 2)[0],
        lambda x, n, h, w: paddle.shape(x) * 2 + 1,
        lambda x, n, h, w: paddle.zeros([-(-w // 7) * 7]),
        lambda x, n, h, w: [(h - 2 * w) // 3, w // -3, (h - 2 * w) % 5, w % -5, (h - 20) // n],
        lambda x, n, h, w: (x * 9).astype(w.dtype) % w,
        lambda x, n, h, w: (x * 9).astype(w.dtype) // w,
        lambda x, n, h, w: [(x * 9).astype(w.dtype) < w, paddle.divide((x * 9).astype(w.dtype), w)],
        lambda x, n, h, w: [x % w.astype("float32"), (x * x) ** h.astype("float32")],
        lambda x, n, h, w: x.clip(max=h.astype("float32") / 4),
        lambda x, n, h, w: x[:, h - 1 :: -1],
        lambda x, n, h, w: x[:, : h - h - 2 : -1] * 1,
    ]
    n, h, w = sizes(r, 3, 3)
    return Case([with_sizes(call) for call in calls], [torch.randn(n, h, 2 * w)], (0, 1, 2))


def an_index(r, shape, with_none=True):
    def item(size):
        bound = lambda: r.choice([None, r.randint(-size - 1, size + 1)])  # noqa: E731
        while True:
            picked = slice(bound(), bound(), r.choice([None, None, 2, -1, -2]))
            if range(size)[picked]:
                return r.choice([picked, picked, r.randrange(-size, size), slice(None)])

    index = [item(size) for size in shape[: r.randint(1, len(shape))]]
    if with_none and r.random() < 0.3:
        index.insert(r.randint(0, len(index)), None)
    return tuple(index)


_BACKWARDS = [np.s_[:, ::-1], np.s_[:, 3::-1], np.s_[:, ::-2], np.s_[::-1, -1::-1, :0:-1]]


@case
def slicing(r):
    shape = sizes(r, 3)
    indices = [*_BACKWARDS, *(an_index(r, shape) for _ in range(25))]
    calls = [lambda x, i=index: x[i] * 1 for index in indices]
    calls += [
        lambda x, s=start, e=end: paddle.strided_slice(x, [1], [s], [e], [-1])
        for start, end in [(-1, -1), (1, -1), (1, -2), (-1, -99), (99, 0)]
    ]
    return Case(calls, [torch.randn(shape)], (0, 1, 2))


@case
def assignment(r):
    x = torch.randn(sizes(r, 3))

    def assign(x, index, value):
        return paddle.static.setitem(x * 2, index, value)

    calls = [lambda x, i=index: assign(x, i, 5.0) for index in _BACKWARDS]
    for _ in range(12):
        index = (slice(None), *an_index(r, x.shape[1:]))
        target = x.numpy()[index].shape[1:]
        shape = [r.choice([1, n, n]) for n in target[r.randint(0, len(target)) :]]
        number, values = r.uniform(-1, 1), np.asarray(torch.randn(shape))
        calls.append(lambda x, i=index, v=number: assign(x, i, v))
        calls.append(lambda x, i=index, v=values: assign(x, i, paddle.to_tensor(v) + x.mean()))
    for index in (an_index(r, x.shape) for _ in range(4)):
        calls.append(lambda x, i=index: assign(x, i, x[i] * 3))
    return Case(calls, [x], (0,))


@case
def gathering(r):
    shape, axis = sizes(r, 3, 3), r.randrange(3)
    calls = [
        lambda x, i: paddle.gather(x, i[0], axis),
        lambda x, i: paddle.gather(x, i[0, 0], axis),
        lambda x, i: paddle.index_select(x, i[0].astype("int32"), axis - 3),
        lambda x, i: paddle.gather_nd(x, i),
        lambda x, i: paddle.gather_nd(x, i[0]),
        lambda x, i: paddle.take_along_axis(x, (x > 0).astype("int64"), axis, broadcast=False),
        lambda x, i: paddle.take_along_axis(x[:, :, 0], i[:1, :1].abs() % 3, axis % 2),
        lambda x, i: paddle.index_put(x, (i[:, 0], i[:, 1]), x[0, 0], accumulate=True),
        lambda x, i: paddle.index_put(x, (i[0, :1],), x[0] * 2),
    ]
    calls = [lambda x, i, call=call: call(x, i) * 1 for call in calls]
    return Case(calls, [torch.randn(shape), torch.randint(-3, 3, (4, 2))], (2,))


class Looping(nn.Layer):
    def __init__(self):
        super().__init__()
        self.step, self.sometimes = nn.Linear(3, 3), nn.Linear(3, 3)

    def forward(self, x):
        i, seen = paddle.zeros([], "int64"), paddle.zeros([4, 3])
        x = self.step(x)
        while i < 4:
            x = paddle.tanh(self.step(x))
            if x.sum() > 0:
                x = self.sometimes(x) - 1
            seen[i] = x[0]
            i += 1
        return x, seen, i


@case
def control_flow(r):
    return Case([], [torch.randn(r.randint(1, 4), 3)], (0,), model=Looping())
