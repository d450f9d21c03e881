"""dropout on our own random stream. test_layer_parity.py has Paddle's."""

import io

import pytest
import torch
from support import sampling_model
from support.goodness_of_fit import fits
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

import torch_paddle as tp
from torch_paddle.nn.functional import dropout


def test_follows_its_written_definition(dtype, device):
    x = torch.randn(2, 300).to(device, dtype)
    dropped = sampling_model.bernoulli([0.3] * 600, -7, 9, sampling_model.DROPOUT)
    wide = x if dtype == torch.float64 else x.float()
    expected = (wide * (1 / 0.7)).to(dtype).masked_fill(x.new_tensor(dropped).view_as(x) > 0, 0)
    for same in [x, x.mT.contiguous().mT]:
        assert torch.equal(dropout(same, 0.3, key=tp.key(-7, 9)), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("scale", [1.0, 1 / 0.7, 1.5, 0.001])
def test_rounds_every_half_precision_value_as_torch_does(scale, dtype, device):
    x = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype).to(device)
    result = torch.ops.torch_paddle._keyed_dropout(x, tp.key(0), 0.0, scale)
    torch.testing.assert_close(
        result, (x.float() * scale).to(dtype), atol=0, rtol=0, equal_nan=True
    )


def test_a_probability_between_two_steps_of_the_coarse_bits(device):
    x, key = torch.ones(2**21, device=device), tp.key(3)
    counts = [(dropout(x, n / 2**18, key=key) == 0).sum().item() for n in range(1, 5)]
    assert counts == sorted(set(counts))
    assert counts == [pytest.approx(8 * n, abs=15) for n in range(1, 5)]


@pytest.mark.parametrize("mode", ["upscale_in_train", "downscale_in_infer"])
def test_the_distribution_and_the_scale(mode, device):
    x = torch.ones(2, 50_000, device=device)
    first, second = (dropout(x, 0.25, mode=mode) for _ in range(2))
    assert first.unique().tolist() == [0, pytest.approx(4 / 3 if mode[0] == "u" else 1)]
    assert fits(2 * (first > 0) + (second > 0), torch.tensor([1, 3, 3, 9]))


def test_axis_and_row_keys(device):
    x, keys = torch.ones(4, 50, 6, device=device), tp.key(range(4))
    result = dropout(x, axis=[0, -2], key=keys)
    assert torch.equal(result, result[..., :1].expand_as(x))
    assert torch.equal(result[2, :, 0], dropout(x[2, :, 0], key=keys[2]))
    with pytest.raises(ValueError, match="needs axis 0"):
        dropout(x, axis=1, key=keys)


def test_backward_redraws_the_mask_and_saves_only_a_key(device):
    x, saved, key = torch.ones(1000, device=device, requires_grad=True), [], tp.key(1)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        results = [dropout(x), dropout(x, key=key)]
    assert [t.numel() for t in saved] == [2, 2]
    key += 1
    for result in results:
        assert torch.equal(torch.autograd.grad(result.sum(), x)[0], result)


def test_higher_derivatives_and_transforms():
    x, key = torch.randn(3, 5, dtype=torch.float64, requires_grad=True), tp.key(1)

    def function(t):
        return dropout(t, 0.4, key=key).square()

    assert torch.autograd.gradcheck(function, x, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(function, x)
    torch.testing.assert_close(torch.func.jacrev(function)(x), torch.func.jacfwd(function)(x))
    gradient = torch.func.grad_and_value(lambda t: dropout(t).sum())
    grads, sums = torch.vmap(gradient, randomness="different")(torch.ones(2, 200))
    assert torch.equal(grads.sum(1), sums)
    assert not torch.equal(*grads)
    assert torch.equal(*torch.vmap(dropout, randomness="same")(torch.ones(2, 200)))
    with pytest.raises(RuntimeError, match="randomness"):
        torch.vmap(dropout)(x)


def recompiled(layer):
    torch.compiler.reset()
    return torch.compile(layer, fullgraph=True, dynamic=True)


def reloaded(layer):
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(layer), file)
    return torch.jit.load(io.BytesIO(file.getvalue()))


class Twice(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.dropout = tp.nn.BatchNorm1D(100), tp.nn.Dropout()

    def forward(self, x):
        return torch.stack([self.dropout(x), self.dropout(x)]), self.norm(x)


@pytest.mark.parametrize(
    "convert",
    [
        recompiled,
        pytest.param(reloaded, marks=pytest.mark.torchscript),
        lambda layer: torch.export.export(layer, (torch.ones(3, 100),)).module(),
    ],
    ids=["compile", "script", "export"],
)
def test_the_layers_train_in_a_graph(convert):
    layer, x = convert(Twice()), torch.ones(3, 100, requires_grad=True)
    both, _ = layer(x)
    assert not torch.equal(*both)
    assert torch.equal(torch.autograd.grad(both.sum(), x)[0], both.sum(0))
    assert [b.flatten()[0].item() for b in layer.buffers()] == pytest.approx([0.1, 0.9, 1])


def test_checkpointing_recomputes_the_same_mask():
    x = torch.ones(200, requires_grad=True)
    result = checkpoint(lambda t: dropout(t).square(), x, use_reentrant=False)
    assert torch.equal(torch.autograd.grad(result.sum(), x)[0], 2 * result)


@pytest.mark.torchscript
@pytest.mark.parametrize("inference", [False, True])
def test_replay_reaches_it_inside_torchscript(inference):
    x, layer = torch.ones(200), reloaded(tp.nn.Dropout(0.3))
    with torch.inference_mode(inference), tp.replay(4):
        result = layer(x)
    assert torch.equal(result, dropout(x, 0.3, generator=tp.paddle_generator(4)))


@pytest.mark.parametrize("axis", [None, [0]])
@pytest.mark.parametrize("mode", ["upscale_in_train", "downscale_in_infer"])
@pytest.mark.parametrize("training", [True, False])
def test_p_in_a_tensor_gives_the_same_in_a_graph(training, mode, axis, dtype, device):
    x, key = torch.randn(40, 5).to(device, dtype), tp.key(2, device=device)

    def function(x, p):
        return dropout(x, p, axis, training, mode=mode, key=key)

    graph = make_fx(function)(x, torch.tensor(0.5, dtype=torch.float64))
    for p in [0.0, 0.3, 1.0]:
        for call in (function, graph):
            assert torch.equal(call(x, torch.tensor(p, dtype=torch.float64)), function(x, p))
    for call in (function, graph):
        with pytest.raises((ValueError, RuntimeError), match="p must be between 0 and 1"):
            call(x, torch.tensor(1.5, dtype=torch.float64))


def test_the_noise_is_always_a_key():
    noise = torch.ops.torch_paddle._dropout_noise
    assert noise(torch.ones(5), 0.5).shape == (2,)
    with pytest.raises(NotImplementedError, match="cannot draw from a paddle_generator"):
        noise(torch.ones(5), 0.5, generator=tp.paddle_generator(1))


@pytest.mark.parametrize(
    "call",
    [
        lambda: dropout(torch.ones(2), "0.5"),
        lambda: tp.nn.Dropout("0.5"),
        lambda: tp.nn.BatchNorm1D(2, "0.5"),
        lambda: tp.bernoulli(torch.ones(2), "0.5"),
        lambda: tp.multinomial(torch.ones(2), "1"),
        lambda: tp.matrix_rank(torch.eye(2), "0.5"),
    ],
)
def test_text_is_not_a_number(call):
    with pytest.raises(TypeError, match="must be a number, but it is str"):
        call()


def test_in_place():
    x = torch.ones(50)
    assert dropout(x, inplace=True) is x
    assert x.unique().tolist() == [0, 2]


@pytest.mark.parametrize("options", [{}, {"training": False, "mode": "downscale_in_infer"}])
def test_a_p_that_needs_a_gradient_is_refused(options):
    x, p = torch.ones(4), torch.tensor(0.5, requires_grad=True)
    with pytest.raises(RuntimeError, match=r"no gradient for p, .* pass p\.detach"):
        tp.nn.functional.dropout(x, p, **options)
    with pytest.raises(RuntimeError, match="no gradient for p"):
        torch.func.jvp(lambda p: tp.nn.functional.dropout(x, p, **options), (x[0] / 2,), (x[0],))
    with torch.no_grad():
        assert tp.nn.functional.dropout(x, p, **options).shape == x.shape
