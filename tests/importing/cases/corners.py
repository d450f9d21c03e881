"""Large integers, bools, empty tensors and single values."""

import paddle
import paddle.nn.functional as F  # noqa: N812
import torch
from paddle import _C_ops, nn

from importing.cases.case import Case, case


def _signed(low, high, dtype=torch.int64):
    return (torch.randint(low, high, (3, 4)) * (torch.randint(2, (3, 4)) * 2 - 1)).to(dtype)


@case
def large_numbers(r):
    """float32 holds none of the int32 values, and float64 none of the int64 ones."""
    names = "add subtract divide floor_divide remainder maximum minimum equal less_than"
    calls = [
        lambda *x, name=name, k=k: getattr(paddle, name)(x[k], x[k + 1])
        for name in names.split()
        for k in (0, 2)
    ]
    calls += [
        lambda *x, f=f, k=k: f(x[k])
        for f in (
            lambda x: x // paddle.full([], 1000, x.dtype),
            lambda x: x % paddle.full([], -1000, x.dtype),
            lambda x: x.sum(1),
            lambda x: x.cumsum(1),
            lambda x: [x.max(0), x.min(1), x.argmax(1)],
            lambda x: x.topk(2),
            lambda x: [x.abs(), x.sign(), x.clip(min=0)],
        )
        for k in (0, 2)
    ]
    calls += [
        lambda *x: (x[3].astype("int64") * 15).prod(1),
        lambda *x: [x[0].floor(), x[0].ceil(), x[0].isnan()],
        lambda *x: x[3].astype("int64") ** 4,
        lambda *x: paddle.scale(x[2], (x[3][0, :1] * 0).astype("float32") + 1.5),
        lambda *x: x[2].astype("float32") % paddle.full([], 3.0),
        lambda *x: x[2].astype("float32") % x[3].astype("float32"),
        lambda *x: x[3].astype("float32") // paddle.full([], 0.1),
    ]
    small = _signed(2**25, 2**28, torch.int32), _signed(2**8, 2**11, torch.int32)
    small[0][0, 0] = 19999999
    return Case(calls, [_signed(2**55, 2**59), _signed(2**31, 2**33), *small], (0,))


@case
def bools(r):
    calls = [
        getattr(_C_ops, name)
        for name in ["add", "multiply", "equal", "less_than", "greater_equal", "logical_xor"]
    ]
    calls += [
        lambda a, b: [a.sum(0), a.any(1), a.all()],
        lambda a, b: [paddle.where(a, b, ~b), _C_ops.scale(a, 1.0, 1.0, True)],
        lambda a, b: [a.flip([0]), a.roll(1, 1), a.tril(), paddle.concat([a, b])],
        lambda a, b: paddle.static.setitem(a.clone(), (slice(None), 0), True),
        lambda a, b: paddle.broadcast_tensors([a, b[:1]]),
    ]
    return Case(calls, [torch.rand(3, 4) < 0.5, torch.rand(3, 4) < 0.5], (0,))


@case
def empty_batches(r):
    linear = nn.Linear(4, 2)
    calls = [
        lambda x: [paddle.any(x > 0.5), paddle.all(x > 0.5), (x > 0).any(0), (x > 0).all(1)],
        lambda x: [x.sum(), x.sum(0), x.sum(1), x.prod(0), x.mean(1), x.max(1), x.argmax(1)],
        lambda x: x.mean(0),
        lambda x: [x.cumsum(0), F.softmax(x)],
        lambda x: [x.reshape([0, -1, 2]), x.reshape([-1, 2]), x.flatten(), x.unsqueeze(1)],
        lambda x: [*x.split(2, 1), *x.unbind(1), x[:, 1:] * 1, x.flip([0]), x.roll(1, 0)],
        lambda x: [paddle.concat([x, x]), paddle.stack([x, x]), x.tile([2, 1])],
        lambda x: [paddle.arange(paddle.shape(x)[0]), paddle.ones([paddle.shape(x)[0], 2])],
        linear,
    ]
    others = [[torch.randn(0, 4)], [torch.randn(1, 4)]]
    return Case(calls, [torch.randn(3, 4)], (0,), [linear], others)


@case
def what_torch_refuses(r):
    """Paddle runs each of these, and torch's nearest call raises."""
    groups, instances = nn.GroupNorm(4, 4), nn.InstanceNorm2D(4)
    calls = [
        lambda x: groups(x[:1, :, :1, :1]),
        lambda x: F.group_norm(x[:1, :, :1, :1], 4),
        lambda x: instances(x[:, :, :1, :1] * 99),
        lambda x: F.instance_norm(x[:, :, 0, 0]),
        lambda x: _C_ops.mean((x * 9).astype("int64"), [1], False),
        lambda x: _C_ops.mean((x * 9).astype("int32"), [], True),
        lambda x: [paddle.arange(5, 3), paddle.arange(3.0, 5.0, -0.5)],
        lambda x: paddle.arange(paddle.shape(x)[0], 3),
        lambda x: paddle.arange(x[0, 0, 0, 0] * 0 + 5, 3, 1, "float32"),
        lambda x: paddle.arange(0, (x[0, 0, 0, 0] * 0 + 5).astype("int64"), 2),
        lambda x: F.pad(x, [7, 8, 9, 0], "circular"),
        lambda x: F.pad(x, [1, -1, -1, 2], "circular"),
        lambda x: F.interpolate((x * 9).astype("int64"), [7, 7]),
        lambda x: paddle.take_along_axis(x, (x > 0).astype("int64") - 1, 1, broadcast=False),
        lambda x: [paddle.sign(x.log()), x.log().max(1), x.log().min([2, 3])],
        lambda x: F.instance_norm(x[:, :, 0, :1] * 999),
    ]
    return Case(calls, [torch.randn(2, 4, 5, 5)], (0, 2, 3), [groups, instances])
