import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.parity import DTYPES, FLOAT8, assert_same, inputs, shapes

import torch_paddle as tp

NAN = math.nan


@pytest.fixture(params=["cpu", "sorting", pytest.param("cuda", marks=pytest.mark.cuda)])
def unique(request):
    """All four results. "sorting" is the CUDA kernel, made of ATen calls, on CPU tensors."""

    def on_device(x, axis=None):
        return [r.cpu() for r in tp.unique(x.to(request.param), True, True, True, axis)]

    def by_sorting(x, axis=None):
        keys = torch.DispatchKeySet(torch.DispatchKey.CUDA)
        return torch.ops.torch_paddle.unique.default.redispatch(keys, x, True, True, True, axis)

    return by_sorting if request.param == "sorting" else on_device


def model(x, axis):
    """The first index, the inverse and the counts, by the definition."""
    slices = x.reshape(-1, 1) if axis is None else x.transpose(0, axis)
    slices = torch.view_as_real(slices) if x.is_complex() else slices
    rows = (slices.double() if slices.is_floating_point() else slices).reshape(len(slices), -1)
    groups = {}
    for index, row in enumerate(rows.tolist()):
        order = tuple((1, 0) if math.isnan(value) else (0, value) for value in row)
        groups.setdefault((order, index if (1, 0) in order else -1), []).append(index)
    members = [groups[key] for key in sorted(groups)]
    inverse = {index: group for group, indices in enumerate(members) for index in indices}
    return [m[0] for m in members], [inverse[i] for i in range(len(rows))], list(map(len, members))


def assert_follows_model(unique, x, axis):
    values, *rest = unique(x, axis)
    first, inverse, counts = model(x, axis)
    assert [r.tolist() for r in rest] == [first, inverse, counts]
    source = x.flatten() if axis is None else x
    slices = [source.narrow(axis or 0, index, 1) for index in first]
    assert_same(values, torch.cat(slices, axis or 0))


@given(
    data=st.data(),
    dtype=st.sampled_from([*DTYPES, *FLOAT8, torch.uint16, torch.uint32, torch.uint64]),
    shape=shapes().filter(all),
    rows=st.sampled_from([[], [7], [70]]),
)
def test_every_dtype_and_axis(unique, data, dtype, shape, rows):
    x = data.draw(inputs(dtype, rows + shape)).build(lambda t: t)
    assert_follows_model(unique, x, data.draw(st.sampled_from([None, *range(-x.dim(), x.dim())])))


N = 40_000  # Enough for several threads.
GOLDEN_INVERSE = pow(0x9E3779B97F4A7C15, -1, 2**64)
PATTERNS = {
    "few": lambda: torch.randint(-50, 50, (N,)),
    "few and scattered": lambda: torch.randint(-(2**63), 2**63 - 1, (900,))[
        torch.randint(900, (N,))
    ],
    "few, then many": lambda: torch.cat([torch.randint(9, (N,)), torch.randint(N, (N,))]),
    "each about twice": lambda: torch.randint(N // 2, (N,)),
    "distinct": lambda: torch.randint(-(2**63), 2**63 - 1, (N,)),
    "ascending": lambda: torch.arange(N) // 3,
    "descending": lambda: -torch.arange(N),
    "constant": lambda: torch.full((N,), 2**63 - 1),
    "outliers": lambda: torch.randint(N, (N,)).index_fill(0, torch.tensor([5, 77]), -(2**62)),
    "every magnitude": lambda: torch.randint(2**62, (N,)) >> torch.randint(62, (N,)),
    "one hash slot": lambda: torch.randint(1500, (N,)) * (GOLDEN_INVERSE - 2**64),
}


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.float32, torch.float64], ids=str)
def test_long_inputs_match_numpy(unique, pattern, dtype):
    x = PATTERNS[pattern]().to(dtype)
    for ours, theirs in zip(unique(x), np.unique(x.numpy(), True, True, True), strict=True):
        assert np.array_equal(ours, theirs)


@pytest.mark.parametrize("distinct", [3, 3000])
@pytest.mark.parametrize("width", [1, 2, 3, 70])
@pytest.mark.parametrize("kind", ["narrow", "wide", "with NaN", "mostly NaN"])
def test_many_rows(unique, distinct, width, kind):
    pool = torch.randint(-2, 2, (distinct, width)).double()
    pool[:, -1] = torch.randint(distinct, (distinct,))
    if kind == "narrow":
        pool = pool.long()
    elif kind == "wide":
        pool = pool.long() << 50
    else:
        share = 0.001 if kind == "with NaN" else 0.7
        pool = (
            pool.masked_fill(torch.rand(pool.shape) < share, NAN) * torch.randn(pool.shape).sign()
        )
    assert_follows_model(unique, pool[torch.randint(distinct, (17_000 if width < 70 else 900,))], 0)


def test_nan_does_not_break_the_order(unique):
    x = torch.tensor([3, NAN, 1, 3, -NAN, 1, 2, 3])
    for axis in [None, 0]:
        values, first, inverse, counts = unique(x, axis)
        assert_same(values, torch.tensor([1, 2, 3, NAN, NAN]))
        assert (first.tolist(), counts.tolist()) == ([2, 6, 0, 1, 4], [2, 1, 3, 1, 1])
        assert inverse.tolist() == [2, 3, 0, 2, 4, 0, 1, 2]


def test_returns_only_what_was_asked_for(device):
    x = torch.tensor([[5.0, 2], [5, 5]], device=device, requires_grad=True)
    assert tp.unique(x).tolist() == [2, 5]
    assert not tp.unique(x).requires_grad
    _, counts = tp.unique(x, return_counts=True, dtype=np.int32)
    assert (counts.dtype, counts.tolist()) == (torch.int32, [1, 3])
    _, *rest = torch.ops.torch_paddle.unique(x, return_inverse=True)
    assert [r.tolist() for r in rest] == [[], [1, 0, 1, 1], []]


@pytest.mark.parametrize(
    ("x", "options", "error", "message"),
    [
        (torch.ones(2, 3), {"axis": -3}, ValueError, r"\[2, 3\] .* between -2 and 1, but it is -3"),
        (torch.ones(()), {"axis": 0}, ValueError, "0-D x takes no axis"),
        (torch.ones(2), {"axis": [0]}, TypeError, "must be an integer, but one is list"),
        (torch.ones(2), {"dtype": "int16"}, NotImplementedError, "int32 or int64, but it is int16"),
        (torch.ones(1).expand(2**31), {"dtype": "int32"}, ValueError, "cannot count 2147483648"),
    ],
)
def test_bad_arguments(x, options, error, message):
    with pytest.raises(error, match=message):
        tp.unique(x, **options)


@pytest.mark.parametrize(
    ("shape", "axis"), [((), None), ((0, 3), 1), ((6, 4), None), ((6, 4), 0), ((2, 3, 4), -2)]
)
@pytest.mark.parametrize("wanted", [False, True])
def test_opcheck(shape, axis, wanted, device):
    x = torch.randint(2, shape, device=device).float().requires_grad_()
    args = (x, wanted, wanted, not wanted, axis, torch.int32)
    torch.library.opcheck(torch.ops.torch_paddle.unique.default, args)


class Deduplicate(torch.nn.Module):
    def forward(self, x):
        values, inverse, counts = tp.unique(x, return_inverse=True, return_counts=True, axis=0)
        return values * counts[:, None], values[inverse]


@pytest.mark.parametrize("conversion", ["compile", "export"])
def test_one_graph_serves_any_number_of_distinct_rows(conversion, device):
    torch._dynamo.reset()
    first, *others = (torch.randint(n, (5 * n, 2), device=device) for n in (2, 1, 30))
    if conversion == "compile":
        converted = torch.compile(Deduplicate(), fullgraph=True, dynamic=True)
    else:
        sizes = [{0: torch.export.Dim.DYNAMIC}]
        converted = torch.export.export(Deduplicate(), (first,), dynamic_shapes=sizes).module()
    with torch._dynamo.config.patch(error_on_recompile=True):
        for x in [first, *others]:
            torch.testing.assert_close(converted(x), Deduplicate()(x))


def test_a_compiled_input_of_unknown_size_may_be_empty_unless_that_changes_a_rank():
    def select(x, axis):
        return tp.unique(x[x[:, 0] > 0], return_inverse=True, axis=axis)

    torch._dynamo.reset()
    compiled = torch.compile(select, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(torch.zeros(3, 4), 0), select(torch.zeros(3, 4), 0))
    for axis in [None, 1]:
        torch.testing.assert_close(compiled(torch.ones(3, 4), axis), select(torch.ones(3, 4), axis))
        with pytest.raises(RuntimeError, match="assertion failed"):
            compiled(torch.zeros(3, 4), axis)
