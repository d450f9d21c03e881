import itertools
import math
import operator

import numpy as np
import pytest
import torch
from support.parity import COMPLEX, DTYPES, FLOAT8, SPECIAL, name_of
from torch.fx.experimental.proxy_tensor import make_fx

import torch_paddle as tp

ORDERINGS = {
    "less_than": operator.lt,
    "less_equal": operator.le,
    "greater_than": operator.gt,
    "greater_equal": operator.ge,
}
UNSIGNED = [torch.uint16, torch.uint32, torch.uint64]
NUMBERS = [
    *[True, 0, 1, -1, 200, 300, 65505, 2**24 + 1, 2**53 + 1, 2**63 - 1, -(2**63), 2**63],
    *[2**70 + 1, -(2**70) - 1, 2**70, 10**400, -(10**400), 2.0**63, 0.5, 1e-320, *SPECIAL],
]


RELATIONS = ORDERINGS | {"equal": operator.eq, "not_equal": operator.ne}
REAL = [t for t in DTYPES + FLOAT8 + UNSIGNED if t not in COMPLEX]


def edge_values(dtype):
    if dtype.is_floating_point:
        near = [float(n) for n in NUMBERS if abs(n) != 10**400] + [torch.finfo(dtype).max]
        return torch.tensor(near, dtype=torch.float64).to(dtype)
    near = [n + step for n in NUMBERS if isinstance(n, int) for step in (-1, 0, 1)]
    return torch.tensor([n for n in near if -(2**63) <= n < 2**63]).to(dtype)


def assert_follows_python(results, name, x, y):
    """Python compares an int with a float exactly, so it is the oracle."""
    if x.is_floating_point() and abs(y) <= torch.finfo(x.dtype).max:
        y = torch.tensor(float(y), dtype=torch.float64).to(x.dtype).item()
    for result, value in zip(results.tolist(), x.tolist(), strict=True):
        if abs(y) != 10**400 or abs(value) != torch.finfo(torch.float64).max:
            assert result == RELATIONS[name](value, y), (name, value, y)


@pytest.mark.parametrize("dtype", REAL, ids=name_of)
def test_a_number_is_rounded_to_floats_and_meets_integers_by_its_value(dtype, device):
    x = edge_values(dtype)
    for name, y in itertools.product(RELATIONS, NUMBERS):
        assert_follows_python(getattr(tp, name)(x.to(device), y), name, x, y)


@pytest.mark.parametrize("dtype", REAL, ids=name_of)
def test_a_0d_tensor_counts_as_a_number(dtype, device):
    """A vmap over the 0-D tensors hides their values, as a graph or another device does."""
    x = edge_values(dtype)
    others = {torch.bool, torch.int8, torch.int64, torch.uint64, torch.float16, torch.float64}
    for other, name in itertools.product(others - {dtype}, ["less_than", "less_equal", "equal"]):
        function, ys = getattr(tp, name), edge_values(other)
        hidden = torch.vmap(function, (None, 0))(x.to(device), ys.to(device))
        for y, results in zip(ys, hidden, strict=True):
            assert_follows_python(results, name, x, y.item())
            assert torch.equal(function(x.to(device), y), results)
    assert torch.equal(tp.greater_than(torch.tensor(300), x), tp.less_than(x, 300))


def test_two_0d_tensors_and_complex_ones_keep_an_integers_value():
    odd, even = torch.tensor(2**24 + 1), torch.tensor(2.0**24)
    assert tp.greater_than(odd, even)
    assert tp.less_than(even, odd)
    assert not tp.equal(odd[None], even[None] + 0j)
    assert not tp.equal(odd, 2**24 + 0j)


@pytest.mark.parametrize("dtype", DTYPES + FLOAT8, ids=name_of)
def test_not_equal_negates_equal(dtype, device):
    x = torch.tensor(SPECIAL if dtype not in DTYPES[:6] else [0, 1, 44], device=device).to(dtype)
    for y in [*NUMBERS, 1 + 0j, x, x[:, None]]:
        assert torch.equal(tp.not_equal(x, y), ~tp.equal(x, y))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64, *COMPLEX], ids=str)
def test_tiny_numbers_that_differ_are_not_equal(dtype, device):
    """A vmap takes the path of graphs and of other devices."""
    x, y = (torch.tensor([value], dtype=dtype, device=device) for value in (3e-17, 5e-17))
    for name, relation in RELATIONS.items():
        function = getattr(tp, name)
        results = [function(x, y), function(x, 5e-17), torch.vmap(function)(x, y)]
        assert [each.item() for each in results] == [relation(3, 5)] * 3, name
    assert not tp.equal(x * 1j if dtype.is_complex else x, 0)


def test_a_number_that_no_integer_holds_equals_none(device):
    x = torch.tensor([0, -(2**63), 2**63 - 1], device=device)
    for y in [math.nan, math.inf, 1e30, 2**63, -(2**70)]:
        assert not tp.equal(x, y).any()
    assert not tp.equal(x, -(2**63) - 1).any()
    assert tp.equal(x.to(torch.uint64), 2**63).tolist() == [False, True, False]


def test_complex_numbers_and_other_spellings(device):
    x = torch.tensor([1, 2], device=device)
    assert tp.less_than(x, 1 + 1j).tolist() == [True, False]
    assert tp.greater_than(x + 1j, 1).tolist() == [True, True]
    assert tp.less_equal(input=x, other=np.float32(1.5), name="a").tolist() == [True, False]
    assert tp.equal(x, torch.tensor(2)).tolist() == [False, True]
    out = torch.empty(0, device=device)
    assert tp.not_equal(x, 2, out=out) is out
    assert (out.dtype, out.tolist()) == (torch.bool, [True, False])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int32, torch.int64], ids=str)
def test_the_cpu_kernel_matches_the_aten_path(dtype, device):
    """A vmap over one item takes the path that other devices take."""
    values = torch.tensor(
        SPECIAL if dtype.is_floating_point else [0, 1, -1, 2**31 - 1], dtype=dtype
    )
    x, y = values[torch.randint(len(values), (2, 301, 257))]
    pairs = [(x, y), (x, y[0]), (x[:, :1], y), (x.t(), y.t()), (x[:257], y[:257].t())]
    pairs += [(x[:, ::2], y[:, ::2]), (x, y[0, 0]), (torch._neg_view(x), y)]
    for name, (a, b) in itertools.product(RELATIONS, pairs):
        function = getattr(tp, name)
        expected = torch.vmap(function)(a[None], b[None])[0]
        assert torch.equal(function(a.to(device), b.to(device)).cpu(), expected)
        assert torch.equal(expected, RELATIONS[name](a, b))


def test_errors_name_their_cause():
    x = torch.ones(2, 3, dtype=torch.int32)
    with pytest.raises(TypeError, match=r"less_than: x is int32 and y is int64; .* cast one"):
        tp.less_than(x, x.long())
    with pytest.raises(ValueError, match=r"equal: x of shape \[2, 3\] and y of shape \[2\] do not"):
        tp.equal(x, x[0, :2])
    with pytest.raises(ValueError, match="y must be a tensor or a number, but it is list"):
        tp.greater_than(x, [1])


def test_a_size_as_the_number_does_not_recompile(device):
    def masks(x):
        return tp.less_than(x, x.shape[0]), tp.equal(x, x.shape[0])

    torch._dynamo.reset()
    compiled = torch.compile(masks, fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for size in [7, 100, 300]:
            x = (2 * torch.arange(size, device=device)).to(torch.uint8)
            torch.testing.assert_close(compiled(x), masks(x))


def test_a_changing_float_does_not_recompile(device):
    def masks(x, y):
        return [
            tp.less_than(x, y),
            tp.less_equal(x, y),
            tp.greater_than(x, y),
            tp.greater_equal(x, y),
        ]

    torch._dynamo.reset()
    compiled = torch.compile(masks, fullgraph=True, dynamic=True, backend="aot_eager")
    x = torch.tensor([0.1, 0.3, 0.7], device=device)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for y in [0.1, 0.3, 0.7]:
            torch.testing.assert_close(compiled(x, y), masks(x, y))


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.uint8, torch.bfloat16, torch.float32, *COMPLEX], ids=str
)
def test_the_cpu_kernel_agrees_with_the_aten_calls_of_a_graph(dtype):
    values = torch.tensor(SPECIAL, dtype=torch.float64)
    if dtype.is_complex:
        values = torch.complex(*torch.cartesian_prod(values, values).T)
    x = (
        values.to(dtype)
        if dtype.is_floating_point or dtype.is_complex
        else torch.arange(9).to(dtype)
    )
    for function in [tp.equal, tp.not_equal, tp.less_than, tp.greater_equal]:
        for pair in [(x[:, None], x), (x[:, None], x[:3]), (x.conj(), x.roll(1))]:
            assert torch.equal(
                function(*pair),
                make_fx(getattr(torch.ops.torch_paddle, function.__name__).default)(*pair)(*pair),
            )
