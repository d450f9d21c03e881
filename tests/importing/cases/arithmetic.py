"""Elementwise operators, reductions and products."""

import functools
import itertools

import paddle
import paddle.nn.functional as F  # noqa: N812
import torch
from paddle import nn

from importing.cases.case import Case, case, sizes

BINARY = """add subtract multiply divide floor_divide remainder maximum minimum equal not_equal
    less_than less_equal greater_than greater_equal"""


@case
def unary(r):
    names = "abs ceil cos erf exp floor isnan reciprocal sign sin square tanh"
    activations = "gelu hardsigmoid hardswish hardtanh mish relu relu6 sigmoid silu softplus swish"
    a, b = r.uniform(0.1, 0.9), r.uniform(1, 3)
    calls = [getattr(paddle, n) for n in names.split()]
    calls += [getattr(F, n) for n in activations.split()]
    calls += [lambda x, f=f: f(x.abs()) for f in (paddle.log, paddle.sqrt, paddle.rsqrt)]
    calls += [
        lambda x: F.hardsigmoid(x, a, 0.3),
        lambda x: F.gelu(x, True),
        lambda x: F.leaky_relu(x, a),
        lambda x: F.elu(x, b),
        lambda x: F.softplus(x, b, 2.0),
        lambda x: paddle.pow(x.abs(), b),
        lambda x: paddle.scale(x, a, b),
        lambda x: paddle.scale(x, a, b, bias_after_scale=False),
        lambda x: paddle.scale(x, x.mean(), b),
        lambda x: paddle.scale(x.astype("int64"), 2.0, 1.0),
        lambda x: x.clip(-a, b),
        lambda x: x.clip(min=a),
        lambda x: (x * 1e9).clip(-1e9, 2e9),
        lambda x: x.masked_fill(x[0] > 0, -1e9),
        lambda x: F.normalize(x, axis=1),
        lambda x: paddle.linalg.vector_norm(x, 3, keepdim=True),
        lambda x: x.std(1),
        lambda x: x.clip(x.min() / 2, b),
        lambda x: x.astype("int32").clip(max=2),
        lambda x: x.astype("float64") * a,
        lambda x: x.astype("bool"),
        lambda x: paddle.add_n([x, x * x, x]),
    ]
    return Case(calls, [torch.randn(sizes(r, 3)) * 4], (0, 2))


@case
def binary(r):
    shape = sizes(r, 3)
    x = torch.randn(shape) * 5
    y = torch.randn([shape[0], *(r.choice([1, n]) for n in shape[1:])]) * 5
    pairs = [
        lambda x, y, i, j: (x, y),
        lambda x, y, i, j: (y[0], x),
        lambda x, y, i, j: (i, j),
        lambda x, y, i, j: (x, paddle.full([], 0.7)),
        lambda x, y, i, j: (i, paddle.full([1], -3, "int64")),
    ]
    calls = [
        lambda *given, name=name, pair=pair: getattr(paddle, name)(*pair(*given))
        for name, pair in itertools.product(BINARY.split(), pairs)
    ]
    calls += [
        lambda x, y, i, j, name=f"{kind}_{name}": getattr(paddle, name)(x > 0, y > 0)
        for kind, name in itertools.product(["logical", "bitwise"], ["and", "or", "xor"])
    ]
    calls += [
        lambda x, y, i, j: paddle.bitwise_and(i, j),
        lambda x, y, i, j: paddle.bitwise_not(i),
        lambda x, y, i, j: paddle.logical_not(x > 0),
        lambda x, y, i, j: paddle.pow(x.abs(), y / 5),
        lambda x, y, i, j: paddle.where(x > y, x, x * y),
        lambda x, y, i, j: x + paddle.full([], float("-inf")),
    ]
    return Case(calls, [x, y, x.long(), y.long() * 2 + 1], (0,))


@case
def reductions(r):
    calls = []
    for name, _ in itertools.product(["sum", "mean", "max", "min", "prod", "all", "any"], range(4)):
        axes = [d - r.choice([0, 3]) for d in r.sample(range(3), r.randint(0, 3))] or None
        reduce = functools.partial(getattr(paddle, name), axis=axes, keepdim=r.random() < 0.5)
        calls.append(lambda x, f=reduce, name=name: f(x > 0 if name in ("all", "any") else x))
    for axis in (r.randrange(3), -r.randint(1, 3)):
        flag = r.random() < 0.5
        calls += [
            lambda x, a=axis, f=flag: x.argmax(a, f),
            lambda x, a=axis, f=flag: x.argmin(a, f, "int32"),
            lambda x, a=axis, f=flag: x.argsort(a, f),
            lambda x, a=axis, f=flag: x.sort(a, f),
            lambda x, a=axis, f=flag: x.topk(2, a, f),
            lambda x, a=axis: x.cumsum(a),
            lambda x, a=axis: F.softmax(x, a),
            lambda x, a=axis: F.log_softmax(x, a),
        ]
    calls += [
        paddle.argmax,
        paddle.cumsum,
        lambda x: x.argmax(keepdim=True),
        lambda x: x.sum().sum(),
        lambda x: (x > 0).sum(1),
        lambda x: x.astype("int32").sum(),
        lambda x: x.sum(dtype="float64"),
    ]
    calls += [
        lambda x, e=e, v=v: paddle._C_ops.cumsum(x, 1, False, e, v)
        for e, v in [(True, False), (False, True), (True, True)]
    ]
    return Case(calls, [torch.randn(sizes(r, 3))], (0, 1))


@case
def products(r):
    a, b, c = sizes(r, 3)
    first, second, table = nn.Linear(c, c), nn.Linear(c, a, bias_attr=False), nn.Embedding(9, c, 2)
    plain, tied, copied = nn.Embedding(9, c), nn.Embedding(9, c, -1), nn.Embedding(9, c)
    normed = nn.utils.weight_norm(nn.Linear(c, 3), dim=r.choice([0, 1, None]))
    conv = nn.utils.weight_norm(nn.Conv2D(1, 2, 2))

    def through_a_copy(x, ids):
        weight = copied.weight.clone()
        return [F.embedding(ids, weight, 4), paddle.matmul(x, weight, transpose_y=True)]

    calls = [
        lambda x, ids: first(first(x)),
        lambda x, ids: second(x) + second.weight.sum(),
        lambda x, ids: normed(x),
        lambda x, ids: conv(x.unsqueeze(1)),
        lambda x, ids: table(ids) + plain(ids),
        lambda x, ids: paddle.matmul(tied(ids), tied.weight, transpose_y=True),
        through_a_copy,
        lambda x, ids: [paddle.matmul(x, x, flag, not flag) for flag in (False, True)],
        lambda x, ids: paddle.matmul(x, x[0, 0], transpose_y=True),
        lambda x, ids: paddle.bmm(x, x.transpose([0, 2, 1])),
        lambda x, ids: paddle.linalg.multi_dot([x[0], x[1].t(), x[0]]),
        lambda x, ids: paddle.unique(ids, True, True, True),
        lambda x, ids: paddle.unique(ids % 2, axis=0),
        lambda x, ids: paddle.bernoulli((x > 0).astype("float32")),
        lambda x, ids: paddle.multinomial(F.one_hot(ids[0], 9)),
    ]
    layers = [first, second, table, plain, tied, copied, normed, conv]
    return Case(calls, [torch.randn(a, b, c), torch.randperm(9).reshape(3, 3)], (0,), layers)


@case
def ranks_and_stable_sorts(r):
    calls = [
        lambda x: paddle.linalg.matrix_rank(x),
        lambda x: paddle.linalg.matrix_rank(x, 0.9),
        lambda x: paddle.linalg.matrix_rank(x, atol=0.1, rtol=0.5),
        lambda x: paddle.linalg.matrix_rank(x, x.abs().mean([1, 2])),
        lambda x: (x > 0).astype("int32").argsort(1, True, stable=True),
    ]
    return Case(calls, [torch.randn(sizes(r, 3))], (0,))
