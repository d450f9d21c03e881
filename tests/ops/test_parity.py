"""Every operator against live Paddle: values, dtype, shape, gradient and class of error.

What the strategies leave out is a row of docs/differences.md, and of test_differences.py.
"""

import inspect
import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from support.parity import (
    COMPLEX,
    DTYPES,
    FLOAT8,
    FLOATS,
    SPECIAL,
    Input,
    assert_agree,
    assert_same,
    inputs,
    name_of,
    our_results,
    paddle_results,
    shapes,
)
from support.spectra import rank_bounds

import torch_paddle as tp

COMPARISONS = ["less_than", "less_equal", "greater_than", "greater_equal", "equal", "not_equal"]
OURS_ALONE = {"cmake_prefix_path", "key", "linalg", "onnx", "paddle_generator", "replay", "testing"}
SMALL = [0, 1, -1, 2, 3]
FULL_FLOATS = [torch.float32, torch.float64]
one_of = st.sampled_from
rarely = one_of([False] * 7 + [True])


def same_dtype_and_shape(ours, theirs):
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)


def same_but_for_signed_zeros(ours, theirs):
    assert_same(ours + 0, theirs + 0)


@pytest.mark.parametrize("name", sorted(set(tp.__all__) - OURS_ALONE - {"greater_than"}))
def test_takes_paddles_parameters(name, paddle):
    theirs = inspect.signature(getattr(paddle, name, None) or getattr(paddle.linalg, name))
    ours = inspect.signature(getattr(tp, name)).parameters
    for position, parameter in enumerate(theirs.parameters.values()):
        assert ours[parameter.name].kind == parameter.kind
        assert parameter.kind == parameter.KEYWORD_ONLY or list(ours)[position] == parameter.name
        assert parameter.default in (parameter.empty, ours[parameter.name].default)


@given(data=st.data(), source=one_of(DTYPES + FLOAT8), target=one_of(DTYPES + FLOAT8))
def test_cast(paddle, data, source, target):
    is_whole = not (target.is_floating_point or target.is_complex)
    # Casting a float that an integer cannot hold is unspecified.
    unspecified = is_whole and target != torch.bool and source not in DTYPES[:6]
    values = [0.0, 0.9, 1.5, 100.0] if unspecified else None
    differentiable = not is_whole and not {source, target} & {*FLOAT8}
    x = data.draw(inputs(source, data.draw(shapes()), values, differentiable))
    assert_agree(paddle, "cast", x._replace(layout="") if source in FLOAT8 else x, name_of(target))


@pytest.mark.parametrize(
    "dtype",
    [
        *["uint16", " Float32", "float", "int", "half", "f4", "uint32", "nope", 3],
        *[
            np.uint16,
            np.int8,
            np.bool_,
            np.dtype("complex64"),
            np.uint64,
            float,
            int,
            bool,
            complex,
        ],
    ],
    ids=str,
)
def test_spellings_of_a_dtype(paddle, dtype):
    assert_agree(paddle, "cast", Input(torch.tensor([1.005])), dtype)


@pytest.mark.parametrize("name", COMPARISONS)
@given(data=st.data(), first=one_of(DTYPES), shape=shapes())
def test_comparisons(paddle, name, data, first, shape):
    second = data.draw(one_of([first, data.draw(one_of(DTYPES))]))
    other = data.draw(one_of([shape, shape[1:], [], [*shape[:-1], 1], data.draw(shapes())]))
    pair = data.draw(
        st.permutations([data.draw(inputs(first, shape)), data.draw(inputs(second, other))])
    )
    assert_agree(paddle, name, *pair)


@given(data=st.data(), dtype=one_of(DTYPES), shape=shapes())
def test_equal_with_a_number(paddle, data, dtype, shape):
    numbers = [True, 2, -1, 300, 2**53 + 1, 1.5, 0.1, 1 + 2j, "1", [1]]
    y = data.draw(one_of(numbers + (SPECIAL if dtype not in DTYPES[1:6] else [])))
    assert_agree(paddle, "equal", data.draw(inputs(dtype, shape)), y)


@st.composite
def axis_lists(draw):
    if draw(rarely):
        return draw(one_of([1.0, [1.0], "0", True]))
    axes = draw(st.lists(st.integers(-4, 3), max_size=3))
    # Paddle's squeeze fails on a 1-D tensor of one axis.
    forms = [axes, tuple(axes), Input(torch.tensor(axes, dtype=torch.int64).squeeze())]
    if axes:
        forms += [axes[0], np.int64(axes[0]), [Input(torch.tensor(axes[0])), *axes[1:]]]
    return draw(one_of(forms))


@pytest.mark.parametrize("name", ["unsqueeze", "squeeze"])
@given(data=st.data(), dtype=one_of(DTYPES), shape=shapes(), axis=axis_lists())
def test_views(paddle, name, data, dtype, shape, axis):
    x = data.draw(inputs(dtype, shape, requires_grad=True))
    if name == "squeeze" and data.draw(rarely):
        axis = None
    assert_agree(
        paddle, name, **data.draw(one_of([{"x": x, "axis": axis}, {"input": x, "dim": axis}]))
    )


@given(data=st.data(), dtype=one_of(DTYPES), shape=shapes(), count=st.integers(0, 6))
def test_stack(paddle, data, dtype, shape, count):
    x = [
        data.draw(inputs(dtype, shape, None, 0 not in shape and data.draw(st.booleans())))
        for _ in range(count)
    ]
    if data.draw(rarely):
        x.append(data.draw(inputs(dtype, data.draw(shapes()))))
    elif data.draw(rarely):
        x.append(data.draw(inputs(data.draw(one_of(DTYPES)), shape)))
    axis = data.draw(one_of([*range(-len(shape) - 2, len(shape) + 2), None, 1.0]))
    assume(x or not isinstance(axis, float))
    assert_agree(paddle, "stack", x, axis)


@given(
    data=st.data(),
    dtype=one_of([torch.int32, torch.int64, *FULL_FLOATS]),
    shape=shapes(),
    wanted=st.tuples(st.booleans(), st.booleans(), st.booleans()),
    axis=one_of([None, None, -5, -1, 0, 1, 2, 3]),
    index_type=one_of(["int64", "int32"]),
)
def test_unique(paddle, data, dtype, shape, wanted, axis, index_type):
    x = data.draw(inputs(dtype, shape, SPECIAL[:-1] if dtype.is_floating_point else None))
    assert_agree(paddle, "unique", x, *wanted, axis, index_type)


@given(data=st.data(), dtype=one_of([*FULL_FLOATS, *FULL_FLOATS, torch.int64]))
def test_multi_dot(paddle, data, dtype):
    extents = data.draw(st.lists(one_of([1, 2, 3, 4, 33, 0]), min_size=2, max_size=6))
    sizes = [extents[i : i + 2] for i in range(len(extents) - 1)]
    for end in {0, len(sizes) - 1}:
        if data.draw(st.booleans()):
            del sizes[end][0 if end == 0 else 1]
    if data.draw(rarely):
        sizes[data.draw(st.integers(0, len(sizes) - 1))] = data.draw(shapes(max_dims=3))
    # Small whole numbers keep every sum exact, in any order.
    x = [data.draw(inputs(dtype, size, [0, 1, -1], requires_grad=True)) for size in sizes]
    if data.draw(rarely) and all(t.values.numel() for t in x):
        x[-1] = data.draw(inputs(torch.float64, sizes[-1], [0, 1], requires_grad=True))
    # Which of two faults is reported is not promised.
    assume(dtype != torch.int64 or (len(x) > 1 and all(t.values.shape == (2, 2) for t in x)))
    assert_agree(paddle, "multi_dot", x, same=same_but_for_signed_zeros)


@pytest.mark.parametrize("extents", [[5, 7, 3], [2, 40, 3, 50, 6], [8] * 11], ids=str)
@pytest.mark.parametrize("dtype", FULL_FLOATS, ids=str)
def test_multi_dot_of_inexact_values(paddle, extents, dtype):
    x = [torch.randn(m, n, dtype=dtype) / m**0.5 for m, n in itertools.pairwise(extents)]
    tp.testing.assert_parity(paddle.linalg.multi_dot, tp.multi_dot, x, check_grad=True)


def may_be_zero(tolerances):
    values = [v.values if isinstance(v, Input) else torch.tensor(v) for v in tolerances.values()]
    return values and all((value <= 0).any() for value in values)


@st.composite
def tolerances(draw):
    values = [0.0, 1e-3, 0.37, 1.7, -1.0, 1e30]
    if draw(st.booleans()):
        return draw(one_of(values))
    return draw(inputs(draw(one_of(FULL_FLOATS)), draw(shapes(max_dims=2)), values))


@given(
    data=st.data(),
    dtype=one_of(FULL_FLOATS + COMPLEX),
    shape=shapes(1, 4),
    hermitian=st.booleans(),
    names=one_of([[], ["tol"], ["atol"], ["rtol"], ["atol", "rtol"], ["tol", "rtol"]]),
)
def test_matrix_rank(paddle, data, dtype, shape, hermitian, names):
    if hermitian and not data.draw(rarely):
        shape = shape + shape[-1:]
    x = data.draw(inputs(dtype, shape, SMALL))
    options = {name: data.draw(tolerances()) for name in names}
    if x.values.numel() == 0:
        options = {name: value for name, value in options.items() if isinstance(value, float)}

    def same_unless_singular(ours, theirs):
        """Against a threshold of 0, a zero singular value counts or not as rounding has it."""
        same_dtype_and_shape(ours, theirs)
        settled = torch.ones_like(ours, dtype=torch.bool)
        if ours.numel() > 0 and x.values.numel() > 0 and may_be_zero(options):
            lower = x.values.tril(-1)
            full = lower + lower.mH + x.values.real.triu().tril() if hermitian else x.values
            settled &= rank_bounds(full)[0] == min(shape[-2:])
        assert torch.equal(ours[settled], theirs[settled])

    assert_agree(
        paddle, "matrix_rank", x, hermitian=hermitian, same=same_unless_singular, **options
    )


@given(
    data=st.data(),
    dtype=one_of([*FULL_FLOATS, *FULL_FLOATS, torch.int64]),
    shape=shapes(0, 3),
    count=st.integers(-1, 4),
    replacement=st.booleans(),
)
def test_multinomial(paddle, data, dtype, shape, count, replacement):
    values = [1, 2, 3, 0, -1] + ([math.nan] if dtype.is_floating_point else [])
    x = data.draw(inputs(dtype, shape, values))
    assert_agree(paddle, "multinomial", x, count, replacement, same=same_dtype_and_shape)


@given(data=st.data(), dtype=one_of([*FULL_FLOATS, torch.int64]), shape=shapes())
def test_bernoulli(paddle, data, dtype, shape):
    x = data.draw(inputs(dtype, shape, [0, 1, 2, -1] + ([math.nan] if dtype in FLOATS else [])))
    assert_agree(paddle, "bernoulli", x, data.draw(one_of([None, None, 0, 1.0, 1.5])))


def test_the_comparison_of_results_can_fail(paddle):
    x = Input(torch.tensor([0.0, 1.0]), requires_grad=True)
    value, gradient = paddle_results(paddle, "cast", x, "float64")
    assert_same(our_results("cast", x, "float64")[1], gradient)
    for wrong in [value.float(), value[None], value * torch.tensor([-1, 1]), value + 1e-15]:
        with pytest.raises(AssertionError):
            assert_same(wrong, value)
