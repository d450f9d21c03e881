"""optimize_for_inference gives the module's results, and harms neither it nor its inputs."""

import copy
import io

import pytest
import torch
from support.programs import assert_agree, save, trained, wrap
from torch import nn
from torch.nn.utils import prune

import torch_paddle as tp
from importing import written
from torch_paddle._ops import library
from torch_paddle._optimizing import layers


def kinds(model):
    return [type(model.get_submodule(n.target)) for n in model.graph.find_nodes(op="call_module")]


def check(model, *inputs):
    """Returns the optimised copy. A second call shows whether the first wrote to a constant."""
    given, state = copy.deepcopy(inputs), copy.deepcopy(model.state_dict())
    fast = tp.jit.optimize_for_inference(model)
    for _ in range(2):
        assert_agree(results := fast(*inputs), model(*inputs))
        for result in [results] if isinstance(results, torch.Tensor) else results:
            assert result.is_contiguous()
            result.zero_()
    torch.testing.assert_close((inputs, model.state_dict()), (given, state), equal_nan=True)
    return fast


@pytest.fixture(scope="module")
def net(paddle, tmp_path_factory):
    """It has each pattern that is rewritten, and some that only resemble one."""
    pn, functional = paddle.nn, paddle.nn.functional
    paddle.seed(0)
    parts = {
        "stem": pn.Conv2D(3, 20, 3, 2, 1, bias_attr=False),
        "norm": pn.BatchNorm2D(20),
        "depthwise": pn.Conv2D(20, 20, 5, (2, 1), 2, groups=20),
        "pointwise": pn.Conv2D(20, 20, 1),
        "grouped": pn.Conv2D(20, 8, 3, 1, 1, groups=4),
        "excite": pn.Conv2D(20, 20, 1),
        "up": pn.Conv2DTranspose(20, 3, (2, 3), (2, 3)),
        "overlapping": pn.Conv2DTranspose(20, 20, 3, 2),
        "drop": pn.Dropout(0.25, mode="downscale_in_infer"),
    }
    n = pn.LayerDict(parts)
    for weight in n.parameters():
        weight.set_value(paddle.rand(weight.shape) - (0 if weight.stop_gradient else 0.45))

    def forward(x):
        gamma = n["pointwise"].bias.reshape([1, -1, 1, 1])
        a = functional.hardswish(n["norm"](n["stem"](x)) * 2 - gamma)
        b = functional.relu6(n["depthwise"](a * gamma + 0.5) / gamma)
        c = n["pointwise"](functional.relu(n["pointwise"](b)) * 3 + 1)
        gate = functional.hardsigmoid(n["excite"](functional.adaptive_avg_pool2d(c, 1)))
        coarse = n["excite"](functional.max_pool2d(a, 2))
        return [
            functional.sigmoid(n["up"](c + c * gate) * 0.1 + 1),
            n["grouped"](functional.silu(n["pointwise"](a)) * gamma + gamma),
            n["grouped"](functional.gelu(n["excite"](a)) * 0 + 1),
            functional.gelu(n["pointwise"](a), approximate=True),
            n["pointwise"](a) + functional.interpolate(coarse, scale_factor=2),
            n["excite"](gate) + functional.interpolate(coarse, scale_factor=2),
            n["excite"](gate) * n["drop"](a),
            n["norm"](n["overlapping"](c)),
            n["pointwise"](a) * paddle.to_tensor([1.0, 2.0]).reshape([2, 1, 1, 1, 1]),
            1 - c[:, :3],
            functional.relu(c),
            (gamma * 2)[:, : paddle.shape(x)[0]],
        ]

    folder = tmp_path_factory.mktemp("optimizing")
    return tp.jit.load(save(wrap(forward, n=n), folder, [torch.empty(1, 3, 8, 8)], (0, 2, 3)))


X = torch.randn(2, 3, 12, 20, generator=torch.Generator().manual_seed(0))


def test_one_copy_serves_every_size_and_layout(net):
    fast = check(net, X)
    assert not {nn.Conv2d, nn.Dropout} & set(kinds(fast))
    assert {layers.Upsampling, layers.AddEnlarged, layers.InPlace} <= set(kinds(fast))
    assert (layers.Depthwise in kinds(fast)) == library.is_loaded
    for x in X[:1, :, :4, :4], X.transpose(2, 3), X.repeat(2, 1, 3, 1):
        assert_agree(fast(x), net(x))
    assert fast.input_spec == net.input_spec


def test_nan_reaches_the_results_that_it_reaches_in_the_module(net):
    x = X.clone()
    x[0, 0, 0, 0] = torch.nan
    check(net, x)


@pytest.mark.parametrize("name", ["detector", "recogniser", "classifier", "tables"])
def test_trained_models(name):
    """The limit is what float32 does to the module itself."""
    model, x = (
        tp.jit.load(trained(name)),
        torch.linspace(0, 900, 3 * 96 * 96).sin().view(1, 3, 96, 96),
    )
    x = x[:, :, :48] if name in ("recogniser", "classifier") else x
    with torch.no_grad():
        found = [tp.jit.optimize_for_inference(model)(x), model(x), model.double()(x.double())]
    # On such an image, the table decoder feeds back its results until the module itself is 1% off.
    found = [[x[:, :10] for x in each] if name == "tables" else [each] for each in found]
    for ours, plain, exact in zip(*found, strict=True):
        assert (ours - exact).norm() <= 1e-5 * exact.norm() + 4 * (plain - exact).norm()


@pytest.mark.parametrize(
    "archive",
    [path for path in written.ARCHIVES if path.parent.name in ("1.8.5", "2.6.2")],
    ids=lambda path: path.name[:-7],
)
def test_every_operator(archive):
    check(tp.jit.load(archive), *written.trials(archive)[0][0])


def test_a_quantised_program_keeps_its_bits(paddle, tmp_path):
    first, norm, second = (
        paddle.nn.Conv2D(3, 8, 3),
        paddle.nn.BatchNorm2D(8),
        paddle.nn.Conv2D(8, 8, 3),
    )

    def forward(x):
        return second(paddle._C_ops.fake_quantize_dequantize_abs_max(norm(first(x)), 8, 1)[0])

    model = tp.jit.load(save(wrap(forward, a=first, b=norm, c=second), tmp_path, [X]))
    assert torch.equal(check(model, X)(X), model(X))


def test_it_cannot_train_by_mistake(net):
    fast = tp.jit.optimize_for_inference(copy.deepcopy(net).train())
    assert_agree(fast(X), net(X))
    assert not any(each.requires_grad for each in [*fast.parameters(), *fast(X)])
    with pytest.raises(RuntimeError, match="cannot train; train the module"):
        nn.Sequential(fast).train()
    with pytest.raises(RuntimeError, match="gives no gradient"):
        fast(X.clone().requires_grad_())
    with pytest.raises(RuntimeError, match="gives no gradient"):
        torch.func.jvp(fast, (X,), (X,))


def test_it_keeps_the_precision_that_it_was_made_for(net):
    check(copy.deepcopy(net).double(), X.double())
    with pytest.raises(RuntimeError, match=r"is for torch\.float32; convert the module"):
        tp.jit.optimize_for_inference(net).half()(X.half())
    with torch.autocast("cpu"):
        found = zip(tp.jit.optimize_for_inference(net)(X), net(X), strict=True)
        assert all((a - b).norm() < 0.05 * b.norm() for a, b in found)


@pytest.mark.torchscript
def test_it_is_copied_pickled_scripted_and_exported(net):
    with torch.inference_mode():
        fast = tp.jit.optimize_for_inference(net)
        fast(X)
        copies = [copy.deepcopy(fast)]
    torch.save(fast, file := io.BytesIO())
    file.seek(0)
    copies += [torch.load(file, weights_only=False), torch.jit.script(fast)]
    for other in [*copies, torch.export.export(fast, (X,)).module()]:
        assert_agree(other(X), net(X))


def test_it_follows_its_own_weights_and_not_the_modules(net):
    model = copy.deepcopy(net)
    fast = check(model, X)
    for weight in model.parameters():
        weight.detach().mul_(1.5)
    assert_agree(fast(X), net(X))
    fast.load_state_dict(tp.jit.optimize_for_inference(model).state_dict())
    assert_agree(fast(X), model(X))


def test_a_users_layers_and_hooks_stay(net):
    model, seen = copy.deepcopy(net), []
    stem, *_, last = (name for name, each in model.named_modules() if type(each) is nn.Conv2d)
    model.get_submodule(stem).register_forward_hook(lambda *call: seen.append(call[-1]))
    model.set_submodule(
        last, nn.Sequential(model.get_submodule(last), nn.Dropout(), nn.Tanh()).eval()
    )
    assert_agree(tp.jit.optimize_for_inference(model)(X), model(X))
    assert seen
    assert_agree(seen[: len(seen) // 2], seen[len(seen) // 2 :])


def test_a_pruned_layer_and_another_forward_stay(net):
    model = copy.deepcopy(net)
    first, *_, last = (each for each in model.modules() if type(each) is nn.Conv2d)
    prune.l1_unstructured(first, "weight", 0.5)
    last.forward = lambda x, forward=last.forward: 3 * forward(x)
    assert_agree(tp.jit.optimize_for_inference(model)(X), model(X))


def test_a_hook_on_the_module_itself_is_refused(net, tmp_path):
    model = copy.deepcopy(net)
    model.register_forward_pre_hook(lambda _, inputs: inputs[0] / 255)
    for call in tp.jit.optimize_for_inference, lambda m: tp.jit.export(m, tmp_path / "model.pt2"):
        with pytest.raises(ValueError, match="the module itself has a hook"):
            call(model)


def test_optimising_again_changes_nothing(net):
    fast = tp.jit.optimize_for_inference(net)
    for each in tp.jit.optimize_for_inference(fast), fast:
        assert_agree(each(X), net(X))


def test_jit_export_asks_for_the_module_itself(net, tmp_path):
    with pytest.raises(ValueError, match="not its optimised copy"):
        tp.jit.export(tp.jit.optimize_for_inference(net), tmp_path / "model.pt2")


def test_only_an_imported_module_is_taken():
    with pytest.raises(TypeError, match=r"what jit\.load returned, but it is a Linear"):
        tp.jit.optimize_for_inference(nn.Linear(1, 1))
