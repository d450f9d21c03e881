"""Elementary and special functions, activations, rounding and random numbers."""

import paddle
import paddle.nn.functional as F  # noqa: N812
import torch

from importing.cases.case import Case, case, named, sizes


def _odd(x):
    """Has NaN and both infinities among its numbers."""
    return x / x.trunc() * (x + 1).trunc() / (x + 1).trunc()


@case
def elementary(r):
    weight, eps = r.uniform(-1, 2), r.uniform(0.1, 0.3)
    calls = named("asinh atan cosh expm1 sinh tan", lambda f, x, y: f(x))
    calls += named("acos asin atanh log10 log1p log2 logit", lambda f, x, y: f(F.sigmoid(x)))
    calls += named("atan2 copysign fmax fmin heaviside", lambda f, x, y: f(x, y))
    calls += [
        lambda x, y: paddle.acosh(x.abs() + 1.1),
        lambda x, y: paddle.logit(F.sigmoid(x), eps),
        lambda x, y: paddle.lerp(x, y, weight),
        lambda x, y: paddle.lerp(x, y, x * y),
    ]
    shape = sizes(r, 3)
    return Case(calls, [torch.randn(shape), torch.randn(shape[0], 1, shape[2])], (0,))


@case
def numbers(r):
    """Halves, zeros of both signs, NaN and infinities."""
    decimals = r.choice([-1, 1, 2])
    calls = named("isfinite isinf isnan", lambda f, x, y: [f(_odd(x)), f(x.astype("int32"))])
    calls += named("fmax fmin", lambda f, x, y: f(_odd(x), _odd(y)))
    calls += named("atan2 copysign heaviside", lambda f, x, y: f(x.trunc(), y.trunc()))
    calls += named("round trunc", lambda f, x, y: [f(x), f((x * 4).floor() / 2)])
    calls += named(
        "allclose isclose",
        lambda f, x, y: [f(x, y, 0.5, 0.1), f(x, x), f(_odd(x), _odd(x), equal_nan=True)],
    )
    calls += [
        lambda x, y: paddle.round(x * 30, decimals),
        lambda x, y: [paddle.equal_all(x, other) for other in (x * 1, y, x[1:])],
        lambda x, y: paddle.is_empty(x),
        lambda x, y: [f(x * 1e-8, y * 1e-8) for f in (paddle.equal, paddle.not_equal)],
        lambda x, y: paddle.equal_all(x * 1e-10, y * 1e-10),
        lambda x, y: paddle.divide(x, y, rounding_mode="trunc"),
        lambda x, y: paddle.divide(
            (x * 9).astype("int64"), y.astype("int64") * 2 + 1, rounding_mode="trunc"
        ),
        lambda x, y: paddle.bucketize(_odd(x), paddle.arange(-2.0, 3.0)),
        lambda x, y: x.cpu() * y,
    ]
    shape = sizes(r, 2, 4)
    return Case(calls, [torch.randn(shape) * 2, torch.randn(shape) * 2], (0, 1))


@case
def special_functions(r):
    order = r.randint(1, 3)
    calls = named("digamma gammaln i0 i0e i1 i1e lgamma", lambda f, x, i: f(x + 0.5))
    calls += named(
        "bitwise_left_shift bitwise_right_shift",
        lambda f, x, i: [
            f(i, i % 9),
            f(i, i % 9, False),
            f(i.astype("int64"), i.astype("int64") % 70),
        ],
    )
    calls += [
        lambda x, i: paddle.erfinv(x / 2),
        lambda x, i: paddle.polygamma(x + 0.5, order),
        lambda x, i: paddle.gammaincc(i.abs().astype("float32") / 50 + 0.1, x + 0.1),
        lambda x, i: (paddle.nextafter(x, x * 3 - 1) - x).detach(),
    ]
    shape = sizes(r, 2)
    return Case(calls, [torch.rand(shape), torch.randint(-99, 99, shape).int()], (0, 1))


@case
def activations(r):
    a, b, groups = r.uniform(0.1, 0.9), r.uniform(1.1, 3), r.choice([2, 3])
    names = "celu hardshrink log_sigmoid selu softshrink softsign tanhshrink thresholded_relu"
    calls = named(names, lambda f, x: f(x), F)
    calls += named("celu hardshrink softshrink thresholded_relu", lambda f, x: f(x, a), F)
    calls += [
        lambda x: F.celu(x, -b),
        lambda x: F.selu(x, b, a),
        lambda x: F.hardtanh(x, -a, b),
        lambda x: F.thresholded_relu(x, a, b),
        lambda x: paddle.stanh(x, a, b),
        lambda x: F.rrelu(x, a / 2, a, training=False),
        lambda x: F.maxout(x, groups),
        lambda x: F.maxout(x, 2, -1),
        lambda x: F.label_smooth(x, epsilon=a),
        lambda x: F.label_smooth(x, x[0, 0, :1].detach(), a),
        lambda x: F.swiglu(x),
        lambda x: F.swiglu(x, x + 1),
    ]
    return Case(calls, [torch.randn(r.randint(2, 4), 6, r.randint(2, 4), 4) * 2], (0, 2))


@case
def spacing(r):
    first, last, count = r.uniform(-3, 3), r.uniform(-3, 3), r.randint(2, 9)

    def rows(x):
        return paddle.shape(x)[0].astype("int32")

    calls = [
        lambda x: [paddle.linspace(first, last, n) for n in (1, count)],
        lambda x: paddle.linspace(-17, 30, count, "int32"),
        lambda x: paddle.linspace(x.min().detach(), x.max().detach(), rows(x)),
        lambda x: paddle.logspace(first, last, count, 1.5),
        lambda x: paddle.range(1, count, 2),
        lambda x: [paddle.eye(count), paddle.eye(rows(x), 3, "int64")],
        lambda x: paddle.shape(paddle.empty([rows(x), 2])),
        lambda x: paddle.shape(paddle._C_ops.empty_like(x, x.dtype, paddle.CPUPlace())),
        lambda x: F.sequence_mask((x * 3).astype("int64"), count),
        lambda x: F.sequence_mask((x * 3).astype("int64").abs() + 1, dtype="float32"),
        lambda x: [paddle.tril_indices(count, 4, -1), paddle.triu_indices(4, count, 1)],
    ]
    return Case(calls, [torch.randn(sizes(r, 2))], (0, 1))


def _moments(x):
    """The mean and the deviation, so coarsely that they are the same for any generator."""
    x = x.astype("float32")
    return [paddle.shape(x), (x.mean() + 0.5).floor(), (x.std() + 0.5).floor()]


@case
def noise(r):
    mean, spread = r.randint(-5, 5), r.randint(1, 4)
    low, high = mean - 3**0.5 * spread, mean + 3**0.5 * spread
    calls = [
        lambda x: _moments(paddle.normal(float(mean), float(spread), paddle.shape(x))),
        lambda x: _moments(paddle.uniform(paddle.shape(x), min=low, max=high)),
        lambda x: _moments(paddle.randint(mean - 3, mean + 4, paddle.shape(x))),
        lambda x: _moments((x * 0).detach().exponential_(1 / spread)),
        lambda x: paddle.randperm(spread + 3).sort(),
        lambda x: _moments(F.rrelu(x * 0 - 20, 0.1, 0.3)),
        lambda x: _moments(F.gumbel_softmax(x * 0, hard=True)[:, 0] * 2),
        lambda x: F.gumbel_softmax(x, 2.0).sum(1).detach(),
    ]
    return Case(calls, [torch.randn(r.randint(4000, 5000), 2)], (0,))


@case
def counts(r):
    rate = r.randint(1, 3) ** 2
    calls = [
        lambda x: _moments(paddle.poisson(x * 0 + rate)),
        lambda x: _moments(paddle.standard_gamma(x * 0 + rate)),
    ]
    return Case(calls, [torch.zeros(r.randint(4000, 5000))], (0,))


@case
def beyond_export(r):
    """torch.export cannot find the shapes of their results."""
    count = 4 * r.randint(1, 3) ** 2
    calls = [
        lambda x: _moments(paddle.binomial(x * 0 + count, x * 0 + 0.5)),
        lambda x: paddle.linalg.lstsq(x[:9, :2], x[:9, 2:], driver="gelsd")[0],
    ]
    return Case(calls, [torch.randn(r.randint(1000, 1200), 4)], (0,))
