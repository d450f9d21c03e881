"""`distributions.Categorical`, against torch's own class."""

import copy
import math
import pickle

import numpy as np
import pytest
import torch
from support import peak_memory
from support.goodness_of_fit import fits
from torch import distributions as theirs
from torch.testing import assert_close

import torch_paddle as tp
from torch_paddle.distributions import Categorical

INF, NAN = math.inf, math.nan


@pytest.fixture(autouse=True)
def _validation(monkeypatch):
    """torch.compile turns the default off for the whole process."""
    monkeypatch.setattr(theirs.Distribution, "_validate_args", True)


def in_torch(probs=None, logits=None, mask=None):
    if mask is None:
        return theirs.Categorical(probs, logits, validate_args=False)
    if probs is not None:
        return theirs.Categorical(probs * mask)
    return theirs.Categorical(logits=logits.where(mask, -1e30), validate_args=False)


def random_mask(*shape, device="cpu"):
    """It allows the first two categories."""
    return (torch.rand(shape, device=device) < 0.5) | (torch.arange(shape[-1], device=device) < 2)


@pytest.mark.parametrize("name", ["logits", "probs"])
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    ("shape", "of_value"),
    [
        ((5,), ()),
        ((5,), (4, 2)),
        ((40, 18), (40,)),
        ((40, 18), ()),
        ((3, 2000), (7, 3)),
        ((2, 1, 6), (3, 1, 4)),
        ((0, 4), (2, 0)),
    ],
    ids=str,
)
def test_results_and_gradients_are_torchs(name, masked, shape, of_value, device):
    x = (torch.rand(shape, dtype=torch.float64, device=device) + 0.01).requires_grad_()
    mask = random_mask(*shape, device=device) if masked else None
    value = torch.randint(2, of_value, device=device)

    def results(make):
        d = make(**{name: x}, mask=mask)
        parts = [d.log_prob(value), d.entropy(), d.entropy(), d.probs]
        loss = sum(part.sin().sum() for part in parts)
        return (
            *parts,
            *torch.autograd.grad(loss, x),
            d.logits.clamp(min=-30),
            *(d.mode, d.mean, d.variance),
            *(d.batch_shape, d.event_shape, d.param_shape, d.support.upper_bound),
            *([d.enumerate_support(), d.perplexity()] if x.numel() else []),
        )

    assert_close(results(Categorical), results(in_torch), equal_nan=True)


@pytest.mark.parametrize("name", ["logits", "probs"])
def test_half_precision_and_integers_give_float32(name):
    x = torch.tensor([[3, 1, 200], [7, 7, 1]])
    value, exact = torch.tensor([2.0, 0.0]), theirs.Categorical(**{name: x.double()})
    for dtype in [torch.float16, torch.bfloat16, torch.int64]:
        d = Categorical(**{name: x.to(dtype)})
        assert_close(
            [d.log_prob(value), d.entropy(), d.probs, d.logits],
            [
                each.float()
                for each in (exact.log_prob(value), exact.entropy(), exact.probs, exact.logits)
            ],
        )


def test_a_probability_of_zero_has_its_true_logarithm_and_gradient():
    p = torch.tensor([0.0, 1e-20, 3.0, 1.0], requires_grad=True)
    d = Categorical(p)
    assert_close(d.log_prob(torch.arange(4)), (p / 4).log())
    assert_close(
        torch.autograd.grad(d.log_prob(torch.tensor(3)), p)[0], torch.tensor([-1, -1, -1, 3]) / 4
    )
    assert torch.autograd.grad(Categorical(p).entropy(), p)[0].isfinite().all()


@pytest.mark.parametrize("name", ["logits", "probs"])
@pytest.mark.parametrize("sample_shape", [(), (100, 200)])
def test_samples_follow_the_masked_distribution(name, sample_shape, device):
    x, mask = torch.rand(6, device=device), torch.tensor([1, 1, 0, 1, 0, 1])
    d = Categorical(**{name: x}, mask=mask).expand((2,) if sample_shape else (20_000, 2))
    drawn = d.sample(sample_shape)
    assert drawn.shape == (*sample_shape, *d.batch_shape)
    assert fits(drawn.flatten(), (x if name == "probs" else x.exp()).cpu() * mask)
    assert d.sample((0, 3)).shape == (0, 3, *d.batch_shape)


@pytest.mark.parametrize("sample_shape", [(), (50,)])
def test_a_key_fixes_each_rows_samples(sample_shape, device):
    x, keys = torch.randn(2, 3, 40), tp.key(torch.arange(6).view(2, 3))
    drawn = Categorical(logits=x.to(device)).sample(sample_shape, key=keys).cpu()
    alone = Categorical(logits=x[1, 2]).sample(sample_shape, key=keys[1, 2])
    assert torch.equal(drawn[..., 1, 2], alone)
    assert len(alone.unique()) > 5 if sample_shape else alone == tp.sample(x, key=keys)[1, 2]


def test_only_sampling_advances_the_generator():
    before = torch.get_rng_state()
    d = Categorical(logits=torch.ones(3, 4))
    assert d.entropy().shape == d.log_prob(d.mode).shape
    assert torch.equal(torch.get_rng_state(), before)


def test_masks_as_environments_give_them(device):
    x, allowed = torch.randn(2, 4, device=device), [[1, 0, 1, 0], [0, 1, 1, 1]]
    expected = in_torch(logits=x, mask=torch.tensor(allowed, device=device).bool())
    x = x.masked_fill(expected.probs == 0, NAN)
    for mask in [
        allowed,
        [np.array(row, dtype=bool) for row in allowed],
        np.array(allowed[::-1], dtype=np.int8)[::-1],
        *(torch.tensor(allowed, dtype=t) for t in (torch.uint8, torch.int32, torch.float16)),
    ]:
        d = Categorical(logits=x, mask=mask)
        assert_close([d.probs, d.entropy()], [expected.probs, expected.entropy()])
        assert d.log_prob(torch.tensor([1, 0], device=device)).tolist() == [-INF] * 2
    shared = Categorical(logits=torch.zeros(4), mask=allowed)
    assert_close(shared.entropy(), torch.tensor([2.0, 3.0]).log())


@pytest.mark.parametrize("name", ["logits", "probs"])
def test_later_changes_to_the_arguments_do_not_show(name):
    x, mask = torch.rand(3, 5, requires_grad=True), random_mask(3, 5)
    ours, expected = Categorical(**{name: x}, mask=mask), in_torch(**{name: x}, mask=mask.clone())
    with torch.no_grad():
        x.square_(), mask.fill_(True)
    assert_close([ours.entropy(), ours.probs], [expected.entropy(), expected.probs])


def test_a_parameter_can_be_assigned():
    d = Categorical(logits=torch.zeros(3), mask=[1, 1, 0])
    d.log_prob(d.probs.argmax())
    d.probs = torch.tensor([0.0, 1.0, 5.0])
    assert (d.mode, d.entropy(), d.logits.tolist()) == (1, 0, [-INF, 0, -INF])
    d.logits = torch.tensor([9.0, -INF, 0])
    assert (d.sample(), d.probs.tolist()) == (0, [1, 0, 0])


def test_what_is_first_read_without_gradients_has_them_later():
    x = torch.randn(3, 5, requires_grad=True)
    d = Categorical(logits=x)
    with torch.no_grad():
        assert not d.log_prob(d.probs.argmax(-1)).requires_grad
    assert d.entropy().requires_grad
    assert d.probs.requires_grad
    torch.vmap(Categorical.log_prob, (None, 0))(
        d := Categorical(logits=x, validate_args=False), torch.zeros(2, 3).long()
    )
    assert_close(d.entropy(), in_torch(logits=x).entropy())


def test_kl_divergence_has_a_finite_gradient_under_a_mask():
    x, mask = torch.randn(2, 3, 6, dtype=torch.float64, requires_grad=True), random_mask(3, 6)

    def results(first, second):
        kl = theirs.kl_divergence(first(logits=x[0], mask=mask), second(logits=x[1], mask=mask))
        return kl, torch.autograd.grad(kl.sum(), x)

    for pair in [(Categorical, Categorical), (Categorical, in_torch), (in_torch, Categorical)]:
        assert_close(results(*pair), results(in_torch, in_torch))
    for make in (Categorical, theirs.Categorical):
        assert theirs.kl_divergence(Categorical(torch.ones(2)), make(torch.eye(2)[0])) == INF


def test_torchs_other_distributions_take_it():
    x, normal = torch.randn(2, 3), theirs.Normal(torch.randn(2, 3), 1)

    def results(d):
        mixture, joint = theirs.MixtureSameFamily(d, normal), theirs.Independent(d, 1).expand([4])
        return (
            *(mixture.log_prob(x[:, 0]), mixture.mean, mixture.sample([5]).shape),
            *(joint.log_prob(torch.tensor([0, 2])), joint.entropy(), joint.sample().shape),
        )

    ours = Categorical(logits=x)
    for each in [ours, copy.deepcopy(ours), pickle.loads(pickle.dumps(ours))]:
        assert_close(results(each), results(in_torch(logits=x)))
    assert repr(ours) == repr(in_torch(logits=x))


def test_it_compiles_whole():
    def loss(x, mask, actions):
        d = Categorical(logits=x, mask=mask, validate_args=False)
        return (d.log_prob(actions) + d.entropy()).sum(), d.sample(key=tp.key(1)), d.mode

    args = torch.randn(4, 6, requires_grad=True), random_mask(4, 6), torch.tensor([0, 1, 1, 0])
    torch.compiler.reset()
    eager, compiled = loss(*args), torch.compile(loss, backend="aot_eager", fullgraph=True)(*args)
    assert_close(*((each, torch.autograd.grad(each[0], args[0])) for each in (compiled, eager)))


def test_nothing_is_normalised_unless_it_is_read():
    x = torch.randn(32, 2**17, requires_grad=True)

    def step():
        d = Categorical(logits=x)
        return torch.autograd.grad((d.log_prob(d.sample()) + d.entropy()).sum(), x)

    step()
    # The copy of the logits, and the gradient.
    assert peak_memory(step) < 2.2 * x.nbytes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either probs or logits"),
        ({"probs": torch.ones(2), "logits": torch.ones(2)}, "either probs or logits"),
        ({"logits": torch.tensor(1.0)}, "at least one dimension"),
        ({"logits": [1.0]}, "logits must be a torch.Tensor"),
        ({"logits": torch.tensor([[0, 0], [0, NAN]])}, r"logits\[1, 1\] is nan"),
        ({"probs": torch.tensor([1.0, -0.5])}, "probs must be finite and non-negative"),
        ({"probs": torch.zeros(2)}, "with a positive one"),
        ({"logits": torch.ones(2, 2), "mask": [[1, 0], [0, 0]]}, r"every token of logits\[1\]"),
        ({"logits": torch.ones(64), "mask": torch.ones(2).int()}, "an element for each category"),
        ({"logits": torch.ones(2, 3), "mask": torch.ones(3, 3)}, "and broadcast with"),
        ({"logits": torch.ones(2), "mask": [0, -INF], "validate_args": False}, "it holds -inf"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=f"^Categorical: .*{message}"):
        Categorical(**arguments)


@pytest.mark.parametrize("value", [-1, 3])
def test_a_value_outside_the_support_raises_or_without_validation_is_nan(value):
    with pytest.raises(ValueError, match="within the support"):
        Categorical(torch.ones(3)).log_prob(torch.tensor(value))
    d = Categorical(logits=torch.ones(3), validate_args=False)
    assert d.log_prob(torch.tensor(value)).isnan()


def test_a_ppo_update_equals_the_one_with_torchs_class():
    """In each of 8 states one action of 12 is rewarded, and some others are illegal."""
    states, legal = torch.randint(8, (512,)), random_mask(8, 12)
    best = torch.arange(8) % 2
    observations, masks = torch.eye(8, dtype=torch.float64)[states], legal[states]
    start = torch.nn.Sequential(
        torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 12 + 1)
    ).double()
    with torch.no_grad():
        outputs = start(observations)
        old = Categorical(logits=outputs[:, :-1], mask=masks.numpy().astype(np.int8))
        actions = old.sample()
        old_logprobs, rewards = old.log_prob(actions), (actions == best[states]).double()
        advantages = rewards - outputs[:, -1]
        advantages = (advantages - advantages.mean()) / advantages.std()
    assert masks[torch.arange(512), actions].all()

    def update(make):
        network = copy.deepcopy(start)
        optimizer = torch.optim.SGD(network.parameters(), lr=0.2, momentum=0.5)
        for batch in torch.arange(512).chunk(4) * 4:
            outputs = network(observations[batch])
            policy = make(logits=outputs[:, :-1], mask=masks[batch])
            ratios = (policy.log_prob(actions[batch]) - old_logprobs[batch]).exp()
            gains = torch.minimum(
                *(r * advantages[batch] for r in (ratios, ratios.clamp(0.8, 1.2)))
            )
            errors = (outputs[:, -1] - rewards[batch]).square()
            optimizer.zero_grad()
            (0.5 * errors - gains - 0.01 * policy.entropy()).mean().backward()
            optimizer.step()
        return network

    ours = update(Categorical)
    assert_close(ours.state_dict(), update(in_torch).state_dict())
    new = Categorical(logits=ours(observations)[:, :-1], mask=masks)
    assert new.log_prob(best[states]).mean() > old.log_prob(best[states]).mean() + 0.1


@pytest.mark.parametrize(("name", "blocked"), [("probs", 0), ("logits", -INF)])
def test_a_write_to_the_normalised_parameter_counts(name, blocked):
    ours = Categorical(**{name: torch.ones(100, 4)})
    getattr(ours, name)[:, 1:] = blocked
    for each in copy.deepcopy(ours), ours:
        assert not each.sample().any()
        assert not each.sample((2,)).any()
        assert not each.entropy().any()


def test_a_first_read_in_inference_mode_leaves_the_gradient():
    ours = Categorical(probs=torch.ones(3, requires_grad=True))
    with torch.inference_mode():
        ours.sample((2,))
    assert ours.probs.requires_grad
