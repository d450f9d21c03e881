"""The samplers against real Paddle: dtype, shape, class of error and distribution."""

import math

import numpy as np
import pytest
import torch
from support.goodness_of_fit import SIGNIFICANCE

import torch_paddle as tp


def outcome(module, to_tensor, name, args, kwargs):
    def convert(value):
        return to_tensor(value) if isinstance(value, np.ndarray) else value

    try:
        result = getattr(module, name)(
            *map(convert, args), **{key: convert(value) for key, value in kwargs.items()}
        ).numpy()
    except Exception as error:
        return type(error)
    return result.dtype, result.shape


def floats(values):
    return np.array(values, np.float32)


W = floats([1, 2, 3])
CALLS = [
    *(
        ("multinomial", (np.ones(shape, kind), count, replacement), {})
        for shape in [(), (0,), (3,), (2, 3), (0, 3), (2, 0), (0, 0), (1, 1, 3)]
        for kind in ["float32", "float64"]
        for count in [-1, 0, 1, 3, 4]
        for replacement in [False, True]
    ),
    *(("multinomial", (np.ones(3, kind),), {}) for kind in ["int64", "bool", "complex64"]),
    *(("multinomial", (floats([1, value]), 2), {}) for value in [-1, math.nan, 0, -0.0]),
    *(
        ("multinomial", (W, count), {})
        for count in [2.7, True, None, np.int32(2), np.array(2), floats([[2.5]]), np.array([1, 2])]
    ),
    ("multinomial", (floats([[1, 1], [0, 0]]), 5, True), {}),
    ("multinomial", ([1.0, 2.0],), {}),
    ("multinomial", (), {}),
    ("multinomial", (), {"input": W, "num_samples": 2, "name": "a"}),
    ("multinomial", (), {"input": W, "x": W}),
    ("multinomial", (W, 2), {"out": np.zeros(5, np.float32)}),
    *(
        ("bernoulli", (np.full(shape, value, kind), p), {})
        for shape in [(), (0, 2), (2, 1, 3)]
        for kind in ["float32", "float64"]
        for value in [0.5, -1, 2, math.nan]
        for p in [None, 0.5, 1.5]
    ),
    *(("bernoulli", (W, p), {}) for p in [1, True, math.nan, floats([0.5]), floats([0, 1, 0])]),
    *(("bernoulli", (np.ones(3, kind), p), {}) for kind in ["int64", "bool"] for p in [None, 0.5]),
    ("bernoulli", ([0.5],), {}),
    ("bernoulli", (), {"input": W / 4}),
]


def test_dtype_shape_and_error_class(paddle):
    for call in CALLS:
        assert outcome(tp, torch.tensor, *call) == outcome(paddle, paddle.to_tensor, *call), call


def same_distribution(a, b):
    """The chi-square test of homogeneity, for two equally large samples of outcomes."""
    size = int(max(a.max(), b.max())) + 1
    a, b = (np.bincount(sample.ravel(), minlength=size) for sample in (a, b))
    seen = a + b > 0
    statistic = ((a - b)[seen] ** 2 / (a + b)[seen]).sum()
    tail = torch.special.gammaincc(torch.tensor((seen.sum() - 1) / 2), torch.tensor(statistic / 2))
    return tail > SIGNIFICANCE


@pytest.mark.parametrize(("count", "replacement"), [(2, True), (2, False), (6, False)])
def test_multinomial_pairs_have_paddles_distribution(count, replacement, paddle):
    paddle.seed(1)
    x = np.tile(floats([1, 2, 0, 3, 4, 8, 2, 5]), (100_000, 1))
    theirs = paddle.multinomial(paddle.to_tensor(x), count, replacement).numpy()[:, -2:] @ [8, 1]
    ours = tp.multinomial(torch.tensor(x), count, replacement).numpy()[:, -2:] @ [8, 1]
    biased = tp.multinomial(torch.tensor(x**0.9), count, replacement).numpy()[:, -2:] @ [8, 1]
    assert same_distribution(ours, theirs)
    assert not same_distribution(biased, theirs)


def test_bernoulli_has_paddles_distribution(paddle):
    paddle.seed(1)
    x = np.tile(floats([0.1, 0.5, 0.8, 1]), (100_000, 1))
    theirs = paddle.bernoulli(paddle.to_tensor(x)).numpy().astype(int) @ [1, 2, 4, 8]
    ours = tp.bernoulli(torch.tensor(x)).numpy().astype(int) @ [1, 2, 4, 8]
    assert same_distribution(ours, theirs)
