import math

import numpy as np
import pytest
import torch
from support import fixed_weights
from support.goodness_of_fit import SIGNIFICANCE, fits, p_value

import torch_paddle as tp

KEY = tp.key(3, 4)


def has_rate(samples, p):
    hits = samples.double().sum().item()
    counts = torch.tensor([hits, samples.numel() - hits], dtype=torch.float64)
    return p_value(counts, torch.tensor([p, 1 - p], dtype=torch.float64)) > SIGNIFICANCE


# The smallest of these is decided only by the bits after the first sixteen.
@pytest.mark.parametrize("p", [0.5, 0.3, 0.99, 1e-3, 1e-5])
def test_rate(p, dtype, device):
    x = torch.full([2**23], p, dtype=dtype, device=device)
    assert has_rate(tp.bernoulli(x), x[0].item())
    assert has_rate(tp.bernoulli(x, p), p)


def test_the_rate_test_fails_a_biased_sampler():
    assert not has_rate(tp.bernoulli(torch.empty(2**23), 0.301), 0.3)


def test_p_is_not_rounded_to_the_dtype(device):
    x = torch.empty(2**22, dtype=torch.bfloat16, device=device)
    assert torch.tensor(0.999, dtype=torch.bfloat16) == 1
    assert has_rate(tp.bernoulli(x, 0.999), 0.999)


@pytest.mark.parametrize("across", [False, True], ids=["neighbours", "distant"])
def test_trials_are_independent(across, device):
    bits = tp.bernoulli(torch.full([10 * 2**17], 0.5, device=device)).long().cpu()
    bits = bits.view(10, -1).t() if across else bits.view(-1, 10)
    assert fits((bits << torch.arange(10)).sum(1), torch.ones(1024))


def test_exact_at_zero_and_one(dtype, device):
    x = torch.tensor([0.0, 1.0, -0.0], dtype=dtype, device=device).repeat(2**19)
    assert torch.equal(tp.bernoulli(x), x)
    assert not tp.bernoulli(x, 0).any()
    assert tp.bernoulli(x, 1).all()


def test_a_tiny_probability_never_hits(device):
    x = torch.full([10**7], 1e-30, device=device)
    assert not any(tp.bernoulli(x).any() for _ in range(20))


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (7,), (2, 3, 4, 5)], ids=str)
def test_result_is_like_x(shape, dtype, device):
    x = fixed_weights(*shape, dtype=dtype) if shape else torch.tensor(0.5, dtype=dtype)
    samples = tp.bernoulli(x.to(device).requires_grad_())
    assert (samples.shape, samples.dtype, samples.device.type) == (x.shape, dtype, device)
    assert ((samples == 0) | (samples == 1)).all()
    assert not samples.requires_grad


def test_layout_does_not_matter_and_input_is_untouched(dtype, device):
    x = fixed_weights(2, 3, 40, 51, dtype=dtype).to(device)
    padded = x.new_full((2, 3, 40, 103), math.nan)
    offset = x.new_empty(x.numel() + 1)[1:].view_as(x)
    views = [x.to(memory_format=torch.channels_last), padded[..., 1::2].copy_(x), offset.copy_(x)]
    for view in views:
        assert torch.equal(tp.bernoulli(view, key=KEY).cpu(), tp.bernoulli(x.cpu(), key=KEY))
        assert torch.equal(view, x)


@pytest.mark.parametrize("p", [0.25, np.float32(0.25), torch.tensor([0.25])], ids=repr)
def test_p_replaces_the_values_of_x(p, dtype, device):
    x = torch.full([500], math.nan, dtype=dtype, device=device)
    assert torch.equal(tp.bernoulli(x, p, key=KEY), tp.bernoulli(x.fill_(0.25), key=KEY))


@pytest.mark.parametrize("bad", ["-0.25", "1.5", "nan", "inf"])
def test_a_bad_probability_is_named_or_gives_nan(bad, dtype, device):
    x = fixed_weights(3, 40_000, dtype=dtype).to(device)
    expected = tp.bernoulli(x, key=KEY)
    x[1, 30_017] = x[2, 5] = float(bad)
    expected[1, 30_017] = expected[2, 5] = math.nan
    with pytest.raises(IndexError, match=rf"^bernoulli: x\[1, 30017\] is {bad}; probabilities"):
        tp.bernoulli(x)
    torch.testing.assert_close(tp.bernoulli(x, key=KEY, check=False), expected, equal_nan=True)
    with pytest.raises(IndexError, match=f"^bernoulli: p is {bad}; probabilities"):
        tp.bernoulli(x, float(bad))
    assert tp.bernoulli(x, float(bad), check=False).isnan().all()


def test_a_message_shows_enough_digits(device):
    with pytest.raises(IndexError, match=r"^bernoulli: x is 1\.0000001;"):
        tp.bernoulli(torch.tensor(1 + 2**-23, device=device))


def test_wrong_dtype(device):
    with pytest.raises(RuntimeError, match=r"^bernoulli: x must be float16.*but it is int64"):
        tp.bernoulli(torch.ones(3, dtype=torch.int64, device=device), 0.5)


def test_more_than_two_to_the_31_elements(device):
    x = torch.empty(1, dtype=torch.float16, device=device).expand(2**31 + 2**20)
    samples = tp.bernoulli(x, 0.25, key=KEY)
    assert has_rate(samples[2**31 :], 0.25)
    assert not torch.equal(samples[2**31 :], samples[: 2**20])
