"""Chi-square tests of a sampler against exact probabilities."""

import itertools

import torch

# Every test is seeded, so this only sets how unlucky a seed would have to be.
SIGNIFICANCE = 1e-5


def p_value(observed, probabilities):
    observed = observed.double().cpu().flatten()
    probabilities = probabilities.double().cpu().flatten()
    if observed[probabilities == 0].any():
        return 0.0
    expected = probabilities / probabilities.sum() * observed.sum()
    # Rare outcomes are pooled with the next rarest until the pool is large enough to test.
    expected, order = expected.sort()
    observed = observed[order]
    pool = max(int((expected < 10).sum()), int((expected.cumsum(0) < 10).sum()) + 1)
    expected = torch.cat([expected[:pool].sum(0, keepdim=True), expected[pool:]])
    observed = torch.cat([observed[:pool].sum(0, keepdim=True), observed[pool:]])
    assert len(expected) > 1, "too few samples to test anything"
    statistic = ((observed - expected) ** 2 / expected).sum()
    freedom = statistic.new_tensor(len(expected) - 1)
    return torch.special.gammaincc(freedom / 2, statistic / 2).item()


def fits(samples, weights):
    """Whether `samples` could be independent draws from `weights`."""
    counts = torch.bincount(samples.flatten(), minlength=weights.numel())
    counts, weights = counts.cpu(), (weights.double() / weights.max()).cpu().flatten()
    p_values = [p_value(counts, weights)]
    # Over many outcomes a slight, steady bias hides in the noise; a few pools of them expose it.
    counts, weights = counts[weights > 0], weights[weights > 0]
    if len(weights) > 64:
        for order in (torch.arange(len(weights)), weights.argsort()):
            pools = order.tensor_split(16)
            pooled = (torch.stack([v[pool].sum() for pool in pools]) for v in (counts, weights))
            p_values.append(p_value(*pooled))
    return min(p_values) > SIGNIFICANCE


def sequence_probabilities(weights, length):
    """The probability of each ordered sequence of `length` draws without replacement."""
    weights = weights.double().tolist()
    table = torch.zeros([len(weights)] * length, dtype=torch.float64)
    for sequence in itertools.permutations(range(len(weights)), length):
        probability = 1.0
        for place, drawn in enumerate(sequence):
            # Summed afresh, because subtracting a dominant weight would lose the small ones.
            left = sum(w for i, w in enumerate(weights) if i not in sequence[:place])
            probability *= weights[drawn] / left
        table[sequence] = probability
    return table


def sequences_fit(sequences, probabilities):
    """Whether the rows of `sequences` could be drawn from the table `probabilities`."""
    places = torch.tensor(probabilities.stride())
    return fits((sequences.cpu() * places).sum(1), probabilities.flatten())
