"""Every operator against live Paddle: values, dtype, shape, gradient and class of error.

What the strategies leave out is a row of docs/reference/differences.md, and of test_differences.py.
"""

import inspect
import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import strategies as st
from support.parity import (
    COMPLEX,
    DTYPES,
    FLOAT8,
    FLOATS,
    SPECIAL,
    Input,
    assert_agree,
    assert_generated_calls_agree,
    assert_same,
    function_in,
    inputs,
    name_of,
    our_results,
    paddle_results,
    shapes,
)
from support.spectra import rank_bounds

import torch_paddle as tp

COMPARISONS = ["less_than", "less_equal", "greater_than", "greater_equal", "equal", "not_equal"]
OURS_ALONE = {
    *["distributions", "jit", "linalg", "nn", "onnx", "testing", "transformers"],
    *["kept_mask", "log_prob", "multiclass_nms3", "penalize_", "sample", "top_logprobs"],
    *["fold_in", "key", "paddle_generator", "pause_replay", "replay"],
    *["cmake_prefix_path", "load", "load_state_dict"],
}
SMALL = [0, 1, -1, 2, 3]
FULL_FLOATS = [torch.float32, torch.float64]
one_of = st.sampled_from
rarely = one_of([False] * 7 + [True])
FILLED = (1, 2, 3)


@pytest.fixture(params=[True, False], ids=["valid", "invalid"])
def valid(request):
    return request.param


@pytest.fixture
def generated(valid):
    """A decorator that runs its function on drawn calls."""
    return lambda check: assert_generated_calls_agree(check, valid)


def fault_among(draw, valid, *faults):
    """One at most, because which of two faults is reported is not promised."""
    return None if valid else draw(one_of(faults))


def same_dtype_and_shape(ours, theirs):
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)


def same_but_for_signed_zeros(ours, theirs):
    assert_same(ours + 0, theirs + 0)


@pytest.mark.parametrize("name", sorted({*tp.__all__, "batch_norm", "dropout"} - OURS_ALONE))
def test_takes_paddles_parameters(name, paddle):
    theirs = inspect.signature(function_in(paddle, name))
    ours = inspect.signature(function_in(tp, name)).parameters
    for position, parameter in enumerate(theirs.parameters.values()):
        assert ours[parameter.name].kind == parameter.kind
        assert parameter.kind == parameter.KEYWORD_ONLY or list(ours)[position] == parameter.name
        assert parameter.default in (parameter.empty, ours[parameter.name].default)


def test_cast(paddle, valid, generated):
    @generated
    def check(draw):
        source, target = draw(one_of(DTYPES + FLOAT8)), draw(one_of(DTYPES + FLOAT8))
        is_whole = not (target.is_floating_point or target.is_complex)
        # Casting a float that an integer cannot hold is unspecified.
        unspecified = is_whole and target != torch.bool and source not in DTYPES[:6]
        values = [0.0, 0.9, 1.5, 100.0] if unspecified or target in FLOAT8 else None
        differentiable = not is_whole and not {source, target} & {*FLOAT8}
        x = draw(inputs(source, draw(shapes()), values, differentiable))
        dtype = name_of(target) if valid else draw(one_of(["uint32", "uint64", "nope", 3]))
        return assert_agree(paddle, "cast", x._replace(layout="") if source in FLOAT8 else x, dtype)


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


def apart(dtype):
    """Values that Paddle tells apart: it takes any within 1e-15 of each other for equal."""
    return [v for v in SPECIAL if not 0 < abs(v) < 1e-15] if dtype in FLOATS + COMPLEX else None


@pytest.mark.parametrize("name", COMPARISONS)
def test_comparisons(paddle, name, valid, generated):
    @generated
    def check(draw):
        fault = fault_among(draw, valid, "shapes", "dtypes")
        first, shape = draw(one_of(DTYPES)), draw(shapes())
        other = draw(one_of([shape, shape[1:], [], [*shape[:-1], 1], [2, *shape]]))
        second = draw(one_of([first, draw(one_of(DTYPES))]))
        if shape and other and not {first, second} & {*COMPLEX} and {first, second} - {*FLOATS}:
            second = first
        if fault == "shapes":
            second, shape, other = first, [*shape, draw(one_of([2, 0]))], [*other, 3]
        elif fault == "dtypes":
            first = draw(one_of(DTYPES[:6]))
            second = draw(one_of([t for t in DTYPES[:-2] if t != first]))
            shape = other = draw(shapes(1))
        # Paddle wraps or rounds what the common dtype cannot hold. test_compare.py has the rest.
        values = (
            (apart(first) if name in ("equal", "not_equal") else None)
            if first == second or (shape and other and second in FLOATS and first in FLOATS)
            else [0, 1, 2, 3, 100]
        )
        x, y = draw(inputs(first, shape, values)), draw(inputs(second, other, values))
        pair = draw(st.permutations([x, y]))
        return assert_agree(paddle, name, *pair)


def test_equal_with_a_number(paddle, valid, generated):
    @generated
    def check(draw):
        dtype = draw(one_of(DTYPES))
        # Paddle converts the number to the dtype even if that cannot hold it.
        numbers = [True, 0, 1.0, 1 + 2j] + [2, 127] * (dtype != torch.bool)
        if dtype not in DTYPES[:6]:
            numbers += [y for y in apart(dtype) if not torch.finfo(dtype).max < abs(y) < math.inf]
        y = draw(one_of(numbers if valid else ["1", [1]]))
        return assert_agree(paddle, "equal", draw(inputs(dtype, draw(shapes()), apart(dtype))), y)


def spellings(axes):
    # Paddle's squeeze fails on a 1-D tensor of one axis.
    forms = [axes, tuple(axes), Input(torch.tensor(axes, dtype=torch.int64).squeeze())]
    if axes:
        forms += [axes[0], np.int64(axes[0]), [Input(torch.tensor(axes[0])), *axes[1:]]]
    return one_of(forms)


def axes_among(places):
    return st.integers(-places, places - 1)


def axes_beyond(places):
    return one_of([-places - 2, -places - 1, places, places + 1])


@pytest.mark.parametrize("name", ["unsqueeze", "squeeze"])
def test_views(paddle, name, valid, generated):
    @generated
    def check(draw):
        fault = fault_among(draw, valid, "range", "range", "type")
        shape = draw(shapes())
        x = draw(inputs(draw(one_of(DTYPES)), shape, requires_grad=True))
        axes = []
        for inserted in range(draw(st.integers(int(fault == "range"), 3))):
            places = len(shape) + inserted + 1 if name == "unsqueeze" else max(len(shape), 1)
            axes.append(draw((axes_beyond if fault == "range" else axes_among)(places)))
        axis = draw(one_of([1.0, [1.0], "0", True]) if fault == "type" else spellings(axes))
        if valid and name == "squeeze" and draw(rarely):
            axis = None
        names = draw(one_of([{"x": x, "axis": axis}, {"input": x, "dim": axis}]))
        return assert_agree(paddle, name, **names)


def test_stack(paddle, valid, generated):
    @generated
    def check(draw):
        fault = fault_among(draw, valid, "shape", "dtype", "range", "type", "no tensor")
        dtype, shape = draw(one_of(DTYPES)), draw(shapes())
        x = [
            draw(inputs(dtype, shape, None, 0 not in shape and draw(st.booleans())))
            for _ in range(0 if fault == "no tensor" else draw(st.integers(1, 6)))
        ]
        if fault == "shape":
            x.append(draw(inputs(dtype, draw(shapes().filter(lambda other: other != shape)))))
        elif fault == "dtype":
            others = [
                t for t in (FLOATS[:3] + COMPLEX if dtype.is_complex else DTYPES) if t != dtype
            ]
            x.append(draw(inputs(draw(one_of(others)), shape)))
        axes = {"range": axes_beyond(len(shape) + 1), "type": st.just(1.0)}
        axis = draw(axes.get(fault, axes_among(len(shape) + 1) | st.none()))
        return assert_agree(paddle, "stack", x, axis)


def test_unique(paddle, valid, generated):
    @generated
    def check(draw):
        dtype = draw(one_of([torch.int32, torch.int64, *FULL_FLOATS]))
        shape = draw(shapes() if valid else shapes(sizes=FILLED))
        x = draw(inputs(dtype, shape, SPECIAL[:-1] if dtype.is_floating_point else None))
        wanted = [draw(st.booleans()) for _ in range(3)]
        rank = len(shape)
        axis = draw(one_of([None, *range(-min(rank, 1), rank)] if valid else [-5, rank, rank + 1]))
        return assert_agree(paddle, "unique", x, *wanted, axis, draw(one_of(["int64", "int32"])))


def test_multi_dot(paddle, valid, generated):
    @generated
    def check(draw):
        fault = fault_among(draw, valid, "shape", "shape", "mixed", "integers", "one operand")
        dtype = torch.int64 if fault == "integers" else draw(one_of(FULL_FLOATS))
        lengths = (2, 2) if fault == "one operand" else (3, 6)
        extents = draw(shapes(*lengths, sizes=[1, 2, 3, 4, 33] + [0] * (fault in (None, "shape"))))
        sizes = [extents[i : i + 2] for i in range(len(extents) - 1)]
        for end in {0, len(sizes) - 1}:
            if draw(st.booleans()):
                del sizes[end][0 if end == 0 else 1]
        if fault == "shape":
            sizes[draw(st.integers(0, len(sizes) - 1))] = draw(shapes(max_dims=3))
        # Small whole numbers keep every sum exact, in any order.
        x = [draw(inputs(dtype, size, [0, 1, -1], requires_grad=True)) for size in sizes]
        if fault == "mixed":
            (other,) = {*FULL_FLOATS} - {dtype}
            x[-1] = draw(inputs(other, sizes[-1], [0, 1], requires_grad=True))
        return assert_agree(paddle, "multi_dot", x, same=same_but_for_signed_zeros)


@pytest.mark.parametrize("extents", [[5, 7, 3], [2, 40, 3, 50, 6], [8] * 11], ids=str)
@pytest.mark.parametrize("dtype", FULL_FLOATS, ids=str)
def test_multi_dot_of_inexact_values(paddle, extents, dtype):
    x = [torch.randn(m, n, dtype=dtype) / m**0.5 for m, n in itertools.pairwise(extents)]
    tp.testing.assert_parity(paddle.linalg.multi_dot, tp.multi_dot, x, check_grad=True)


def may_be_zero(tolerances):
    values = [v.values if isinstance(v, Input) else torch.tensor(v) for v in tolerances.values()]
    return values and all((value <= 0).any() for value in values)


@st.composite
def tolerances(draw, shape):
    values = [0.0, 1e-3, 0.37, 1.7, -1.0, 1e30]
    if shape is None:
        return draw(one_of(values))
    return draw(inputs(draw(one_of(FULL_FLOATS)), shape, values))


def test_matrix_rank(paddle, valid, generated):
    @generated
    def check(draw):
        fault = fault_among(draw, valid, "vector", "not square", "tol and rtol", "broadcast")
        hermitian = fault == "not square" or draw(st.booleans())
        *batch, rows, columns = draw(shapes(2, 4) if valid else shapes(2, 4, FILLED))
        if hermitian:
            columns = rows + (fault == "not square")
        batch += [2] * (fault == "broadcast")
        shape = [rows] if fault == "vector" else [*batch, rows, columns]
        x = draw(inputs(draw(one_of(FULL_FLOATS + COMPLEX)), shape, SMALL))
        choices = [["tol"], ["atol"], ["rtol"], ["atol", "rtol"]] + [[]] * (fault != "broadcast")
        names = ["tol", "rtol"] if fault == "tol and rtol" else draw(one_of(choices))
        tensors = [batch, batch[1:], [], [2, *batch], [*batch[:-1], 1]] * (0 not in shape)
        sizes = one_of([[3], [1, 3]] if fault == "broadcast" else [None, None, *tensors])
        options = {name: draw(tolerances(draw(sizes))) for name in names}

        def same_unless_singular(ours, theirs):
            """Against a threshold of 0, a zero singular value counts or not as rounding has it."""
            same_dtype_and_shape(ours, theirs)
            settled = torch.ones_like(ours, dtype=torch.bool)
            if ours.numel() > 0 and x.values.numel() > 0 and may_be_zero(options):
                lower = x.values.tril(-1)
                full = lower + lower.mH + x.values.real.triu().tril() if hermitian else x.values
                settled &= rank_bounds(full)[0] == min(shape[-2:])
            assert torch.equal(ours[settled], theirs[settled])

        return assert_agree(
            paddle, "matrix_rank", x, hermitian=hermitian, same=same_unless_singular, **options
        )


def test_multinomial(paddle, valid, generated):
    @generated
    def check(draw):
        fault = fault_among(draw, valid, "rank", "count", "weight", "zeros", "few", "integers")
        dtype = torch.int64 if fault == "integers" else draw(one_of(FULL_FLOATS))
        shape = [*draw(shapes(0, 1) if valid else shapes(0, 1, FILLED)), draw(st.integers(1, 40))]
        if fault == "rank":
            shape = draw(one_of([[], [1, 2, *shape]]))
        x = draw(inputs(dtype, shape, [1, 2, 3, 0] if fault != "zeros" else [0]))
        if shape and fault != "zeros":
            bad = draw(one_of([-1, math.nan])) if fault == "weight" else 5
            x.values[..., draw(st.integers(0, shape[-1] - 1))] = bad
        replacement = fault != "few" and draw(st.booleans())
        positive = min(x.values.gt(0).sum(-1).flatten().tolist(), default=1)
        count = draw(st.integers(1, 50 if replacement else max(positive, 1)))
        count = {"count": draw(one_of([0, -1])), "few": positive + 1}.get(fault, count)
        options = {"generator": tp.paddle_generator(count)}

        def same(ours, theirs):
            same_dtype_and_shape(ours, theirs)
            assert x.values.gather(-1, ours).gt(0).all()
            assert torch.equal(tp.multinomial(x.values, count, replacement, **options), theirs)

        paddle.seed(count % 2**32)
        return assert_agree(paddle, "multinomial", x, count, replacement, same=same)


def test_bernoulli(paddle, valid, generated):
    @generated
    def check(draw):
        fault = fault_among(draw, valid, "x", "x", "p", "integers")
        dtype = torch.int64 if fault == "integers" else draw(one_of(FULL_FLOATS))
        x = draw(inputs(dtype, draw(shapes() if valid else shapes(sizes=FILLED)), [0, 1]))
        if fault == "x":
            x.values.view(-1)[-1] = draw(one_of([2, -1, math.nan]))
        p = draw(one_of({"p": [1.5, -0.5], "x": [None]}.get(fault, [None, None, 0, 1.0])))
        return assert_agree(paddle, "bernoulli", x, p)


def test_the_comparison_of_results_can_fail(paddle):
    x = Input(torch.tensor([0.0, 1.0]), requires_grad=True)
    value, gradient = paddle_results(paddle, "cast", x, "float64")
    assert_same(our_results("cast", x, "float64")[1], gradient)
    for wrong in [value.float(), value[None], value * torch.tensor([-1, 1]), value + 1e-15]:
        with pytest.raises(AssertionError):
            assert_same(wrong, value)


def test_calls_that_are_mostly_refused_do_not_count_as_valid():
    with pytest.raises(AssertionError):
        assert_generated_calls_agree(lambda draw: draw(st.integers()) % 2 == 0, valid=True)
