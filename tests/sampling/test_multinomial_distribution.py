"""The samples have the right distribution, by every method."""

import pytest
import torch
from support import REGIMES, fixed_weights
from support.goodness_of_fit import fits, sequence_probabilities, sequences_fit

import torch_paddle as tp


@pytest.mark.parametrize("shape", [(4,), (3, 4)])
def test_paddle_acceptance_frequencies(shape, dtype, device):
    x = torch.rand(shape).to(device, dtype)
    samples = tp.multinomial(x, 100_000, replacement=True)
    frequencies = torch.nn.functional.one_hot(samples, 4).double().mean(-2)
    expected = x.double() / x.double().sum(-1, keepdim=True)
    torch.testing.assert_close(frequencies, expected, atol=0.01, rtol=0)


def test_paddle_acceptance_distinct(dtype, device):
    assert tp.multinomial(torch.rand(1000).to(device, dtype), 100).unique().numel() == 100


def passes_first_draw_test(sampler, regime, dtype, device):
    weights = fixed_weights(regime.categories, dtype=dtype).to(device)
    weights[1::7] = 0
    draws_per_row = regime.samples if regime.replacement else 1
    rows = min(300_000 // draws_per_row, 40_000_000 // regime.categories)
    samples = sampler(weights.expand(rows, -1), regime.samples, regime.replacement)
    return fits(samples[:, :draws_per_row], weights)


@pytest.mark.parametrize("regime", REGIMES, ids=str)
def test_chi_square(regime, dtype, device):
    assert passes_first_draw_test(tp.multinomial, regime, dtype, device)


def passes_sequence_test(sampler, categories, samples, length, weights, device):
    """Spreads `weights` over a row of zeros, and tests the first `length` of each row's samples."""
    weights = torch.tensor(weights, dtype=torch.float32)
    places = torch.linspace(0, categories - 1, len(weights)).round().long()
    row = torch.zeros(categories).index_copy(0, places, weights)
    if samples > len(weights):
        # A race needs that many positive weights, but none of these will come first.
        row[row == 0] = 1e-30
    drawn = sampler(row.to(device).expand(60_000, -1), samples, False)[:, :length].cpu()
    assert torch.isin(drawn, places).all()
    return sequences_fit(
        torch.searchsorted(places, drawn.contiguous()), sequence_probabilities(weights, length)
    )


# (categories, samples): skipping repeats in one block and in several; a race by rank and by sort.
WITHOUT_REPLACEMENT = [(24, 3), (1500, 3), (6, 3), (70, 30)]
EVEN = [1, 2, 3, 4, 5, 2.5]
# Repeats are the rule here, so drawn weights have to be retired.
PEAKED = [1, 2, 3e12, 4, 50, 2.5]


@pytest.mark.parametrize(("categories", "samples"), WITHOUT_REPLACEMENT)
@pytest.mark.parametrize("length", [2, 3], ids=["pairs", "triples"])
@pytest.mark.parametrize("weights", [EVEN, PEAKED], ids=["even", "peaked"])
def test_ordered_sequences(categories, samples, length, weights, device):
    assert passes_sequence_test(tp.multinomial, categories, samples, length, weights, device)


def test_last_draws_of_a_permutation(device):
    weights = torch.tensor([1.0, 2, 3, 4, 9])
    drawn = tp.multinomial(weights.to(device).expand(200_000, -1), 5)
    assert sequences_fit(drawn, sequence_probabilities(weights, 5))


@pytest.mark.parametrize("categories", [5, 700])
def test_draws_with_replacement_are_independent(categories, device):
    weights = torch.zeros(categories)
    places = torch.linspace(0, categories - 1, 5).long()
    weights[places] = torch.tensor([1.0, 2, 3, 4, 5])
    drawn = tp.multinomial(weights.to(device), 300_000, True).cpu()
    chance = weights[places]
    triples = torch.searchsorted(places, drawn).view(-1, 3)
    assert sequences_fit(triples, torch.einsum("i,j,k->ijk", chance, chance, chance).contiguous())


def flattened(x, samples, replacement):
    return tp.multinomial(x.double() ** 0.9, samples, replacement)


def leaking(x, samples, replacement):
    return tp.multinomial(x + 1e-3, samples, replacement)


def reversed_order(x, samples, replacement):
    return tp.multinomial(x, samples, replacement)[:, :3].flip(1)


def second_draw_flattened(x, samples, replacement):
    first = tp.multinomial(x)
    rest = tp.multinomial(x.scatter(1, first, 0) ** 0.9, samples - 1, replacement)
    return torch.cat([first, rest], 1)


@pytest.mark.parametrize("regime", REGIMES, ids=str)
@pytest.mark.parametrize("sampler", [flattened, leaking])
def test_biased_samplers_fail_the_chi_square_test(sampler, regime):
    assert not passes_first_draw_test(sampler, regime, torch.float32, "cpu")


@pytest.mark.parametrize("sampler", [flattened, reversed_order, second_draw_flattened])
def test_biased_samplers_fail_the_sequence_test(sampler):
    assert not passes_sequence_test(sampler, 24, 3, 2, EVEN, "cpu")
