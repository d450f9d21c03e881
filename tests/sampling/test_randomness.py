"""Where the samplers' randomness comes from: keys and generators."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support import REGIMES, fixed_weights
from support.goodness_of_fit import fits

import torch_paddle as tp


@pytest.fixture(params=["multinomial", "bernoulli"])
def sample(request):
    """A sampler whose result, for ordinary weights, is never the same twice by chance."""
    if request.param == "bernoulli":
        return tp.bernoulli
    return lambda x, **options: tp.multinomial(x, 30, **options)


@pytest.fixture
def x(device):
    return fixed_weights(3, 900).to(device)


def test_key_holds_seed_and_step_modulo_two_to_the_64(device):
    assert tp.key(7).tolist() == [7, 0]
    assert tp.key(2**64 + 3, 2**63).tolist() == [3, -(2**63)]
    assert tp.key(np.uint64(2**64 - 1), -(2**64) - 2).tolist() == [-1, -2]
    assert tp.key(torch.tensor(2**64 - 1, dtype=torch.uint64), 1).tolist() == [-1, 1]
    key = tp.key(1, device=device)
    assert (key.dtype, key.device.type) == (torch.int64, device)


def test_key_broadcasts(device):
    seeds, steps = torch.tensor([[1], [2]], device=device), torch.arange(3, dtype=torch.int32)
    keys = tp.key(seeds, steps)
    assert keys.device.type == device
    assert keys.tolist() == [[[seed, step] for step in range(3)] for seed in (1, 2)]
    assert tp.key(torch.tensor([5]), 1).tolist() == [[5, 1]]
    assert tp.key(5, torch.tensor([1])).tolist() == [[5, 1]]
    assert torch.ops.torch_paddle.key(torch.tensor([5])).tolist() == [[5, 0]]


@pytest.mark.parametrize(
    ("seed", "step", "error", "message"),
    [
        (1.5, 0, TypeError, "seed must be an integer"),
        (1, torch.ones(2), TypeError, "step must hold integers, but it is float32"),
        (torch.arange(2), torch.arange(3), ValueError, r"\[2\] and step of shape \[3\]"),
    ],
)
def test_key_refuses(seed, step, error, message):
    with pytest.raises(error, match=f"^key: .*{message}"):
        tp.key(seed, step)


def test_follows_manual_seed(sample, x):
    torch.manual_seed(5)
    first, second = sample(x), sample(x)
    torch.manual_seed(5)
    assert torch.equal(sample(x), first)
    assert not torch.equal(first, second)


def test_follows_a_generator_and_leaves_the_default_alone(sample, x, device):
    expected = torch.rand(4, device=device)
    torch.manual_seed(0)
    generator = torch.Generator(device).manual_seed(9)
    state = generator.get_state()
    first, second = sample(x, generator=generator), sample(x, generator=generator)
    sample(x, key=tp.key(1))
    assert torch.equal(sample(x, generator=generator.set_state(state)), first)
    assert not torch.equal(first, second)
    assert torch.equal(torch.rand(4, device=device), expected)


def test_python_threads_never_share_a_draw(sample, x):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: sample(x), range(200)))
    assert len(torch.stack(results).unique(dim=0)) == 200


def test_spellings_of_one_key(sample, x, device):
    key = tp.key(-1, 6)
    strided = torch.tensor([-1, 0, 6], device=device)[::2]
    for same in [key.view(torch.uint64), key.to(device), strided]:
        assert torch.equal(sample(x, key=same).cpu(), sample(x.cpu(), key=key))
    keys = tp.key(torch.arange(3), 1)
    for same in [keys, keys.to(device).t().contiguous().t(), keys.view(torch.uint64)]:
        assert torch.equal(sample(x, key=same).cpu(), sample(x.cpu(), key=keys))


@pytest.mark.parametrize("regime", REGIMES, ids=str)
def test_a_row_with_its_own_key_samples_as_it_would_alone(regime, device):
    x = fixed_weights(19, regime.categories).to(device)
    keys = tp.key(torch.arange(19) * 77, 3)
    together = tp.multinomial(x, *regime[1:], key=keys)
    for row in range(19):
        assert torch.equal(tp.multinomial(x[row], *regime[1:], key=keys[row]), together[row])
    assert torch.equal(tp.multinomial(x.flip(0), *regime[1:], key=keys.flip(0)), together.flip(0))


@pytest.mark.parametrize("shape", [(40,), (5, 13), (5, 3, 700)], ids=str)
def test_a_bernoulli_row_with_its_own_key_samples_as_it_would_alone(shape, device):
    x, keys = torch.rand(shape, device=device), tp.key(4, torch.arange(shape[0]))
    alone = [tp.bernoulli(row, key=key) for row, key in zip(x, keys, strict=True)]
    assert torch.equal(tp.bernoulli(x, key=keys), torch.stack(alone))


@pytest.mark.parametrize("vary", ["seed", "step", "row"])
def test_neighbouring_keys_and_rows_are_independent(vary, device):
    numbers = torch.arange(200_000)
    key = {"seed": tp.key(numbers), "step": tp.key(0, numbers), "row": tp.key(0)}[vary]
    draws = tp.multinomial(torch.ones(200_000, 16, device=device), key=key).view(-1, 2)
    assert fits(draws[:, 0] * 16 + draws[:, 1], torch.ones(256))


def test_two_operators_with_one_key_are_independent(device):
    x, keys = torch.full([100_000, 2], 0.5, device=device), tp.key(torch.arange(100_000))
    trials = tp.bernoulli(x, key=keys).long()
    outcome = tp.multinomial(x, key=keys)[:, 0] * 4 + trials[:, 0] * 2 + trials[:, 1]
    assert fits(outcome, torch.ones(8))


@pytest.mark.parametrize("shape", [(), (3,), (2, 2), (1, 2), (3, 3), (3, 1, 2)], ids=str)
def test_wrong_key_shape(shape, sample, x):
    with pytest.raises(ValueError, match=r"key must have shape \[2\] or \[3, 2\]"):
        sample(x, key=torch.zeros(shape, dtype=torch.int64))


def test_a_scalar_takes_no_row_keys():
    with pytest.raises(ValueError, match=r"key must have shape \[2\] for x of shape \[\]"):
        tp.bernoulli(torch.tensor(0.5), key=tp.key(torch.arange(1)))


def test_wrong_key_dtype_or_device(sample, x):
    with pytest.raises(TypeError, match="key must be int64 or uint64, but it is int32"):
        sample(x, key=tp.key(1).int())
    with pytest.raises(ValueError, match="key must be on the CPU or on x's device"):
        sample(x, key=tp.key(1, device="meta"))


def test_key_and_generator_together(sample, x, device):
    with pytest.raises(ValueError, match="a key or a generator, not both"):
        sample(x, key=tp.key(1), generator=torch.Generator(device))
