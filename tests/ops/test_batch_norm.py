"""batch_norm's corners, and its layers under torch's tools. test_layer_parity.py has Paddle's."""

import copy

import pytest
import torch
from torch import nn

import torch_paddle as tp
from torch_paddle.nn import BatchNorm1D, BatchNorm2D, BatchNorm3D


@pytest.mark.parametrize("epsilon", [1e-5, 1e-3, 0.0])
def test_keeps_a_small_or_zero_variance(epsilon, dtype, device):
    x = torch.tensor([[1, 2**-7], [1, -(2**-7)]], dtype=dtype, device=device)
    layer = BatchNorm1D(2, 0.0, epsilon, device=device, dtype=dtype)
    layer(x)
    assert (layer.running_var >= 0).all()
    assert layer.running_var.tolist() == pytest.approx([0, 2**-14], abs=1e-9)


@pytest.mark.parametrize("options", [{}, {"epsilon": 0.0}, {"weight_attr": False}], ids=str)
def test_a_variance_beyond_half_precision_is_averaged_first(options, device):
    layer = BatchNorm1D(1, **options).to(device).half()
    assert layer(torch.tensor([[-300], [300]], device=device).half()).tolist() == [[-1], [1]]
    assert layer.running_var.item() == 9000


@pytest.mark.parametrize("training", [False, True])
def test_strided_parameters_give_the_same_gradients(training, device):
    def gradients(*parts):
        x = torch.tensor([[0.0, 3], [1, 1], [5, 2]], device=device, requires_grad=True)
        y = tp.nn.functional.batch_norm(x, *parts, training=training)
        return torch.autograd.grad(y, x, x.detach().square())

    strided = [torch.tensor([[1.0, 100], [2, 100]], device=device)[:, 0] for _ in range(4)]
    dense = [part.contiguous() for part in strided]
    torch.testing.assert_close(gradients(*strided), gradients(*dense))


def test_may_train_between_an_evaluation_and_its_backward():
    layer, x = BatchNorm1D(2, epsilon=0.0), torch.randn(4, 2, requires_grad=True)
    frozen = layer.eval()(x)
    layer.train()(x)
    assert torch.equal(torch.autograd.grad(frozen.sum(), x)[0], torch.ones(4, 2))


@pytest.mark.parametrize("traced_in_training", [True, False])
def test_layers_that_fx_traced_follow_the_mode(traced_in_training):
    layers = nn.Sequential(BatchNorm1D(2), tp.nn.Dropout()).train(traced_in_training)
    layers[0].register_forward_hook(lambda layer, inputs, output: output + 1)
    traced, x = torch.fx.symbolic_trace(copy.deepcopy(layers)), torch.randn(8, 2)
    for training in False, True, False:
        results = []
        for model in traced, layers:
            torch.manual_seed(0)
            results.append(model.train(training)(x))
        assert torch.equal(*results)
        torch.testing.assert_close(traced.state_dict(), layers.state_dict())


@pytest.mark.parametrize("layer", [BatchNorm1D(2), tp.nn.Dropout()], ids=["batch_norm", "dropout"])
def test_fx_traces_a_layer_alone(layer):
    x = torch.randn(3, 2)
    assert torch.equal(torch.fx.symbolic_trace(layer.eval())(x), layer(x))


def test_vmap_serves_a_layer_without_running_statistics():
    ours, theirs = map(
        torch.func.replace_all_batch_norm_modules_, [BatchNorm1D(2), nn.BatchNorm1d(2)]
    )
    x = torch.randn(3, 5, 2)
    torch.testing.assert_close(torch.vmap(ours)(x), torch.vmap(theirs)(x))
    gradients = [
        torch.vmap(torch.func.grad(lambda t, f=f: f(t).sin().sum()))(x) for f in (ours, theirs)
    ]
    torch.testing.assert_close(*gradients)


def test_epsilon_is_another_name_for_eps():
    layer = BatchNorm1D(1).eval()
    layer.epsilon = 3.0
    copied = copy.deepcopy(layer)
    assert (copied.epsilon, copied.momentum, copied(torch.ones(1, 1)).item()) == (3, 0.1, 0.5)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(BatchNorm1D, nn.BatchNorm1d), (BatchNorm2D, nn.BatchNorm2d), (BatchNorm3D, nn.BatchNorm3d)],
)
def test_they_are_torchs_layers(ours, theirs):
    layer, other = ours(3), theirs(3)
    assert isinstance(layer, theirs)
    assert (layer.momentum, layer.eps, layer.affine) == (other.momentum, other.eps, True)
    assert "momentum=0.9," in repr(layer)
    nn.init.uniform_(other.running_var)
    layer.load_state_dict(other.state_dict())
    theirs(3).load_state_dict(layer.state_dict())
    assert torch.equal(layer.running_var, other.running_var)


def test_torchs_attributes_take_effect():
    layer, x = BatchNorm1D(1), torch.tensor([[0.0], [4.0]])
    layer.eps, layer.momentum = 12.0, 0.5
    assert layer(x).tolist() == [[-0.5], [0.5]]
    assert (layer.running_mean, layer.running_var, layer.num_batches_tracked) == (1, 2.5, 1)
    layer.track_running_stats = False
    assert layer(x).tolist() == [[-0.5], [0.5]]
    assert layer.running_mean == 1
    torch.func.replace_all_batch_norm_modules_(layer := BatchNorm1D(1, epsilon=12.0))
    assert layer.eval()(x).tolist() == [[-0.5], [0.5]]


def test_update_bn_averages_paddles_statistics():
    layer, batches = BatchNorm1D(2), list(torch.randn(5, 3, 2))
    torch.optim.swa_utils.update_bn(batches, layer)
    variance, mean = torch.var_mean(torch.stack(batches), 1, correction=0)
    torch.testing.assert_close(
        [layer.running_mean, layer.running_var], [mean.mean(0), variance.mean(0)]
    )
    assert layer.momentum == 0.1


@pytest.mark.parametrize("options", [{}, {"weight_attr": False}, {"bias_attr": False}], ids=str)
def test_reset_fusion_and_conversion(options):
    layer = BatchNorm2D(3, 0.75, **options, device="meta").to_empty(device="cpu")
    layer.reset_parameters()
    torch.testing.assert_close(layer.state_dict(), BatchNorm2D(3, **options).state_dict())
    convolution, x = nn.Conv2d(2, 3, 1).eval(), torch.randn(4, 2, 3, 3)
    layer(convolution(x))
    expected = layer.eval()(convolution(x))
    torch.testing.assert_close(nn.utils.fuse_conv_bn_eval(convolution, layer)(x), expected)
    converted = nn.SyncBatchNorm.convert_sync_batchnorm(nn.Sequential(copy.deepcopy(layer)))[0]
    assert (type(converted), converted.momentum) == (nn.SyncBatchNorm, 0.25)
    torch.testing.assert_close(converted(convolution(x)), expected)


@pytest.mark.parametrize("options", [{"data_format": "NHWC"}, {"use_global_stats": True}], ids=str)
def test_a_conversion_that_would_change_the_meaning_is_refused(options):
    with pytest.raises(NotImplementedError, match="SyncBatchNorm has no data_format"):
        nn.SyncBatchNorm.convert_sync_batchnorm(nn.Sequential(BatchNorm2D(3, **options)))


@pytest.mark.torchscript
@pytest.mark.parametrize("options", [{}, {"weight_attr": False, "use_global_stats": True}], ids=str)
def test_a_scripted_layer_trains_alike(options):
    layer, x = BatchNorm1D(2, **options), torch.randn(4, 2)
    scripted = torch.jit.script(copy.deepcopy(layer))
    torch.testing.assert_close([scripted(x), scripted.state_dict()], [layer(x), layer.state_dict()])


@pytest.mark.parametrize("name", ["running_mean", "running_var", "epsilon"])
def test_what_would_lose_its_gradient_is_refused(name):
    given = {"running_mean": torch.ones(1), "running_var": torch.ones(1), "epsilon": torch.ones(())}
    given[name].requires_grad_()
    with pytest.raises(RuntimeError, match=f"no gradient for {name}"):
        tp.nn.functional.batch_norm(torch.ones(2, 1), **given)
    with torch.no_grad():
        assert not tp.nn.functional.batch_norm(torch.ones(2, 1), **given).any()
