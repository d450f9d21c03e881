"""Products, norms, diagonals and decompositions."""

import paddle
import paddle.nn.functional as F  # noqa: N812
import torch
from paddle import linalg

from importing.cases.case import Case, case, named, sizes


@case
def contractions(r):
    alpha, beta = r.uniform(-2, 2), r.uniform(-2, 2)
    equations = ["bij,bkj->bik", "...j,...j", "bij, bkj -> kb", "Bij,Bij->", "...ij,...kj->...ki"]

    def weight(x):
        return paddle.stack([x[0].t(), x[1].t()])

    calls = [lambda x, y, e=e: paddle.einsum(e, x, y) for e in equations]
    calls += [
        lambda x, y: paddle.einsum("bii->ib", x[:, :2, :2]),
        lambda x, y: paddle.einsum("bij,bkj,bkl->bil", x, y, x),
        lambda x, y: [paddle.dot(x[0], y[0]), paddle.dot(x[:, 0, 0], y[:, 0, 0])],
        lambda x, y: paddle.mv(x[:, 0], y[0, 0]),
        lambda x, y: paddle.addmm(x[:, 0, :1], x[:, 0], y[0].t(), beta, alpha),
        lambda x, y: paddle.baddbmm(x[:, :, :1], x, y.transpose([0, 2, 1]), beta, alpha),
        lambda x, y: F.bilinear(x[:, 0], y[:, :, 0], weight(x), y[0, 0, :2].reshape([1, 2])),
        lambda x, y: [paddle.kron(x[:, 0], y[0]), paddle.kron(x[0, 0], y[0])],
        lambda x, y: [paddle.cross(x, y, -1), paddle.cross(x[0, :2].reshape([2, 3]), y[0, :2])],
    ]
    shape = [*sizes(r, 2), 3]
    return Case(calls, [torch.randn(shape), torch.randn(shape)], (0,))


@case
def norms(r):
    axis, keep, power = r.randrange(-3, 3), r.random() < 0.5, r.choice([1.0, 2.0, 3.5])
    axes = r.sample(range(3), 2)
    calls = named("amax amin logsumexp", lambda f, x: [f(x), f(x, axes, keepdim=keep)])
    calls += [
        lambda x: paddle.amax(x.trunc().detach() + x * 0, axis),
        lambda x: linalg.norm(x, "fro", axes, keep),
        lambda x: linalg.norm(x, power, axis, keep),
        lambda x: [paddle.dist(x, x[:1] * 2, p) for p in (power, 0, float("inf"))],
        lambda x: paddle.renorm(x, power, axis, 3.0),
        lambda x: paddle.reduce_as(x, x[0, :, :1]),
        lambda x: paddle.numel(x),
    ]
    return Case(calls, [torch.randn(sizes(r, 3))], (0, 1))


@case
def diagonals(r):
    offset, (first, second) = r.choice([-1, 1]), r.sample(range(3), 2)
    calls = named("diagonal trace", lambda f, x: f(x, offset, first, second - 3))
    calls += [
        lambda x: paddle.diag(x[0], offset),
        lambda x: [paddle.diag(x[:, 0, 0], offset), paddle.diag(x[:, 0, 0], offset, 2.5)],
        lambda x: paddle.diag_embed(x, offset, first, second),
        lambda x: paddle.diagonal_scatter(
            x, x.diagonal(offset, first, second).detach() * 2, offset, first, second
        ),
    ]
    return Case(calls, [torch.randn(sizes(r, 3, 3))], (0, 1))


def _definite(x):
    return paddle.matmul(x, x, transpose_y=True) / 4 + paddle.eye(x.shape[-2], dtype=x.dtype)


@case
def decompositions(r):
    """Vectors have no certain sign, so they are squared."""
    upper, transpose, unit = (r.random() < 0.5 for _ in range(3))
    power, triangle = r.randint(-2, 3), r.choice("LU")

    def square(x):
        return x[:, :, :3] / 4 + 2 * paddle.eye(3, dtype=x.dtype)

    def spectrum(x):
        return square(x) + paddle.diag(paddle.arange(3, dtype=x.dtype) * 3)

    calls = named("det inv slogdet", lambda f, x: f(square(x)), linalg)
    calls += [
        lambda x: paddle.compat.slogdet(square(x))[:],
        lambda x: linalg.matrix_power(square(x)[0], power),
        lambda x: linalg.cholesky(_definite(x), upper),
        lambda x: linalg.cholesky_solve(x, linalg.cholesky(_definite(x), upper), upper),
        lambda x: linalg.solve(square(x), x),
        lambda x: linalg.triangular_solve(square(x), x, upper, transpose, unit),
        lambda x: [each * each for each in linalg.svd(x)],
        lambda x: linalg.svdvals(x),
        lambda x: [each * each for each in linalg.qr(x)],
        lambda x: [each * each for each in linalg.eigh(_definite(x), triangle)],
        lambda x: linalg.eigvalsh(_definite(x), triangle),
        lambda x: [each.abs() for each in linalg.eig(spectrum(x))],
        lambda x: linalg.eigvals(spectrum(x)).abs(),
        lambda x: linalg.lu(x, get_infos=True),
        lambda x: linalg.lu_unpack(*linalg.lu(x)),
        lambda x: linalg.lu_solve(x, *linalg.lu(square(x)), "T" if transpose else "N"),
    ]
    return Case(calls, [torch.randn(r.randint(2, 4), 3, r.randint(3, 5))], (0,))
