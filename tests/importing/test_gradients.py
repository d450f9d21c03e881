"""Operators' gradients, against those of the calls that Paddle saved."""

import pytest
import torch
from support import require
from support.programs import assert_agree

import torch_paddle as tp

paddle = require("paddle")
from importing import cases  # noqa: E402

NAMES = """activations antialiasing binary contractions deformable_convolution diagonals elementary
    frames norms patches picking position_sensitive_regions reductions same_transposed scans
    scattering searching special_functions spectra unary volumes"""
# Paddle's own gradient is wrong for some of these, as for a unit triangle, or crashes.
BY_DIFFERENCES = ["decompositions", "pooling_with_indices"]


def results_of(call, inputs):
    given = [paddle.to_tensor(x.numpy(), stop_gradient=not x.is_floating_point()) for x in inputs]
    return [x for x in given if not x.stop_gradient], paddle.utils.flatten(call(*given))


def each_call(built, folder):
    """Gives a call, weights for its results by index, and our gradients of the weighted sum."""
    inputs = [x.clone().requires_grad_(x.is_floating_point()) for x in built.inputs]
    leaves = [x for x in inputs if x.requires_grad]
    results = iter(tp.jit.load(cases.write(built, folder))(*inputs))
    for call in built.calls:
        pairs = [(next(results), other) for other in results_of(call, built.inputs)[1]]
        weights = {
            index: torch.rand_like(mine) + 0.5
            for index, (mine, other) in enumerate(pairs)
            if mine.is_floating_point() and not other.stop_gradient
        }
        if weights:
            total = sum((pairs[k][0] * w).sum() for k, w in weights.items()) + 0 * leaves[0].sum()
            found = torch.autograd.grad(total, leaves, retain_graph=True, materialize_grads=True)
            yield call, weights, found


@pytest.mark.parametrize("name", NAMES.split())
def test_they_are_paddles(name, tmp_path):
    built, ours, theirs = cases.build(name, 0), [], []
    for call, weights, found in each_call(built, tmp_path):
        leaves, results = results_of(call, built.inputs)
        seeds = [paddle.to_tensor(each.numpy()) for each in weights.values()]
        expected = paddle.grad([results[k] for k in weights], leaves, seeds, allow_unused=True)
        ours += found
        theirs += [
            torch.zeros_like(mine) if other is None else torch.tensor(other.numpy())
            for mine, other in zip(found, expected, strict=True)
        ]
    assert ours
    assert_agree(ours, theirs, 1e-4)


@pytest.mark.parametrize("name", BY_DIFFERENCES)
def test_they_are_the_slopes_of_paddles_results(name, tmp_path):
    built, ours, theirs = cases.build(name, 0), [], []
    (x,) = built.inputs
    for call, weights, (found,) in each_call(built, tmp_path):
        way = torch.randn_like(x, dtype=torch.float64)
        after, before = (results_of(call, [x + step * way])[1] for step in (1e-7, -1e-7))
        rises = (torch.tensor((after[k] - before[k]).numpy()) * w for k, w in weights.items())
        ours.append((found * way).sum())
        theirs.append(sum(each.sum() for each in rises) / 2e-7)
    torch.testing.assert_close(torch.stack(ours), torch.stack(theirs), rtol=1e-4, atol=1e-4)
