"""Arguments, layouts and errors of multinomial."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import REGIMES, fixed_weights

import torch_paddle as tp

KEY = tp.key(3, 4)


def layouts(x):
    """`x` in other memory layouts, with bad values in the gaps."""
    rows, columns = x.shape
    padded = x.new_full((2 * rows, 3 * columns + 1), math.nan)
    yield padded.clone()[::2, 1 : columns + 1].copy_(x)
    yield padded.clone()[:rows, 1::3].copy_(x)
    yield x.t().contiguous().t()
    yield torch._neg_view(-x)


@pytest.mark.parametrize("regime", REGIMES, ids=str)
def test_layout_does_not_matter_and_input_is_untouched(regime, dtype, device):
    x = fixed_weights(3, regime.categories, dtype=dtype).to(device)
    expected = tp.multinomial(x.cpu(), *regime[1:], key=KEY)
    for view in layouts(x):
        samples = tp.multinomial(view, *regime[1:], key=KEY)
        assert samples.is_contiguous()
        assert torch.equal(samples.cpu(), expected)
        assert torch.equal(view, x)


@pytest.mark.parametrize("step", [1, 2])
def test_expanded_rows(step, device):
    x = fixed_weights(600).to(device)[::step].expand(5, -1)
    assert torch.equal(tp.multinomial(x, 9, key=KEY), tp.multinomial(x.contiguous(), 9, key=KEY))


@pytest.mark.parametrize("regime", REGIMES, ids=str)
@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16], ids=str)
def test_half_weights_sample_as_their_float32_values(regime, half, device):
    x = fixed_weights(3, regime.categories, dtype=half).to(device)
    assert torch.equal(
        tp.multinomial(x, *regime[1:], key=KEY), tp.multinomial(x.float(), *regime[1:], key=KEY)
    )


@given(st.data())
def test_samples_are_valid_or_the_row_is_marked(dtype, device, data):
    limits = torch.finfo(dtype)
    value = st.floats(0, limits.max) | st.sampled_from([0.0, -0.0, limits.tiny * limits.eps])
    palette = torch.tensor(data.draw(st.lists(value, min_size=1, max_size=6)), dtype=dtype)
    categories = data.draw(st.integers(1, 40) | st.integers(250, 1500))
    replacement = data.draw(st.booleans())
    count = data.draw(st.integers(1, 600 if replacement else categories))
    seed = data.draw(st.integers(0, 2**32))
    choice = torch.randint(len(palette), (3, categories), generator=torch.manual_seed(seed))
    x = palette[choice]
    samples = tp.multinomial(x.to(device), count, replacement, key=tp.key(seed), check=False)
    assert (samples.dtype, samples.shape) == (torch.int64, (3, count))
    for weights, drawn in zip(x, samples.cpu(), strict=True):
        if weights.count_nonzero() < (1 if replacement else count):
            assert (drawn == categories).all()
        else:
            assert (weights[drawn] > 0).all()
            assert replacement or drawn.unique().numel() == count


@pytest.mark.parametrize("shape", [(0, 3), (0, 0)])
def test_no_rows(shape, device):
    samples = tp.multinomial(torch.ones(shape, device=device), 5)
    assert (samples.shape, samples.dtype, samples.device.type) == ((0, 5), torch.int64, device)


@pytest.mark.parametrize(
    "count", [2, 2.9, np.int32(2), np.array([2]), torch.tensor(2), torch.tensor([[2.0]])], ids=repr
)
def test_spellings_of_num_samples(count):
    x = fixed_weights(9)
    assert torch.equal(tp.multinomial(x, count, key=KEY), tp.multinomial(x, 2, key=KEY))


def test_input_and_name():
    x = fixed_weights(9)
    assert torch.equal(tp.multinomial(input=x, name="n", key=KEY), tp.multinomial(x, key=KEY))


@pytest.mark.parametrize("shape", [(2,), (0,), (3, 3)])
@pytest.mark.parametrize("out_dtype", [torch.int64, torch.float32])
def test_out_takes_the_result(shape, out_dtype, device):
    x, out = fixed_weights(9).to(device), torch.empty(shape, dtype=out_dtype, device=device)
    assert tp.multinomial(x, 2, key=KEY, out=out) is out
    torch.testing.assert_close(out, tp.multinomial(x, 2, key=KEY))


@pytest.mark.parametrize("regime", REGIMES, ids=str)
@pytest.mark.parametrize("bad", ["-0.25", "nan", "inf", "-inf"])
def test_a_bad_weight_is_named_or_its_row_marked(regime, bad, dtype, device):
    x = fixed_weights(3, regime.categories, dtype=dtype).to(device)
    expected = tp.multinomial(x, *regime[1:], key=KEY)
    expected[1] = regime.categories
    column = regime.categories - 2
    x[1, column] = float(bad)
    message = rf"^multinomial: x\[1, {column}\] is {bad}; weights must be finite and non-negative"
    with pytest.raises(ValueError, match=message):
        tp.multinomial(x, *regime[1:])
    assert torch.equal(tp.multinomial(x, *regime[1:], key=KEY, check=False), expected)


@pytest.mark.parametrize(
    ("weights", "count", "message"),
    [
        ([0, 5, 0, 1, 0], 4, "x has 2 non-zero weights, too few for 4 samples"),
        ([[1] * 12, [0] * 11 + [1]], 2, r"x\[1\] has 1 non-zero weight, too few for 2 samples"),
        ([[1, 1], [0, 0], [-1, 1]], 1, r"x\[1\] is all zeros"),
        ([1, -1e-45], 1, r"x\[1\] is -1e-45;"),
        ([1, 1], 3, "cannot draw 3 samples without replacement from 2 categories"),
        ([1, 1], 0, "num_samples must be positive, but it is 0"),
        ([], 1, r"at least one category, but it has shape \[0\]"),
        ([[], []], 1, r"at least one category, but it has shape \[2, 0\]"),
        (1, 1, r"1-D or 2-D, but it has shape \[\]"),
        ([[[1]]], 1, r"1-D or 2-D, but it has shape \[1, 1, 1\]"),
        ([1, 1], torch.ones(2), r"num_samples must have one element, but it has shape \[2\]"),
        ([1, 1], math.inf, "num_samples must be a finite number"),
    ],
)
def test_value_errors(weights, count, message, device):
    with pytest.raises(ValueError, match=f"^multinomial: .*{message}"):
        tp.multinomial(torch.tensor(weights, dtype=torch.float32, device=device), count)


@pytest.mark.parametrize("wrong", ["int64", "bool", "complex64"])
def test_wrong_dtype(wrong, device):
    with pytest.raises(RuntimeError, match=f"^multinomial: x must be float16.*but it is {wrong}"):
        tp.multinomial(torch.ones(3, dtype=getattr(torch, wrong), device=device))


@pytest.mark.parametrize("count", [2**59, 2**62, 2**63 - 1, 2**63, 10**30])
def test_a_result_too_large_to_index(count, device):
    with pytest.raises(ValueError, match=r"^multinomial: .*too large"):
        tp.multinomial(torch.ones(4, 2, device=device), count, True)


def test_a_result_too_large_to_allocate(device):
    with pytest.raises(RuntimeError, match="allocate"):
        tp.multinomial(torch.ones(2, device=device), 2**55, True)


def test_too_many_categories(device):
    with pytest.raises(ValueError, match=r"at most 2\^38 categories"):
        tp.multinomial(torch.ones(1, device=device).expand(2**38 + 1))
