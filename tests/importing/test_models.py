"""An imported model behaves as one that was written in torch."""

import io
import json
import sys

import pytest
import torch
from support import ROOT, output_of, run_python
from support.goodness_of_fit import fits
from support.models import composed, fails
from support.onnx_export import load as load_onnx
from support.programs import assert_agree, predictor, save, trained, wrap
from torch import nn

import torch_paddle as tp
from torch_paddle._ops.library import is_loaded
from torch_paddle.testing import assert_model_parity

SHAPES = {
    "detector": (1, 3, 64, 96),
    "recogniser": (2, 3, 48, 80),
    "classifier": (2, 3, 48, 192),
    "tables": (2, 3, 96, 128),
}


@pytest.fixture(scope="module")
def small(paddle, tmp_path_factory):
    """A Paddle layer with the usual parts and sizes that vary, and its folder."""
    layers = paddle.nn

    def forward(x):
        features = net.pool(paddle.nn.functional.hardswish(net.norm(net.conv(x))))
        features = paddle.nn.functional.interpolate(features, paddle.shape(x)[2:], mode="bilinear")
        steps = features.reshape([paddle.shape(x)[0], 4, -1]).transpose([0, 2, 1])
        steps = (
            steps + paddle.arange(4).astype("float32") + paddle.ones([paddle.shape(steps)[1], 1])
        )
        return paddle.nn.functional.softmax(net.head(net.drop(net.scale(steps))))

    paddle.seed(0)
    net = wrap(
        forward,
        conv=layers.Conv2D(3, 4, 3, 2, "SAME"),
        norm=layers.BatchNorm2D(4, momentum=0.8),
        pool=layers.MaxPool2D(2),
        scale=layers.LayerNorm(4),
        drop=layers.Dropout(0.25),
        head=layers.Linear(4, 5),
    )
    net.scale.bias.stop_gradient = True
    folder = save(net, tmp_path_factory.mktemp("small"), [torch.empty(2, 3, 8, 8)], (0, 2, 3))
    net.eval()
    return net, folder


@pytest.mark.parametrize("name", SHAPES)
def test_trained_models_agree_and_train(paddle, name):
    model, x = tp.jit.load(trained(name)), torch.rand(SHAPES[name]) * 2 - 1
    assert_agree(model(x), predictor(trained(name))(x), 5e-4)
    sum(
        each.square().sum() for each in torch.utils._pytree.tree_leaves(model.train()(x))
    ).backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())


def test_layers_are_stock_and_have_their_original_names():
    model = tp.jit.load(trained("recogniser"))
    assert isinstance(model.backbone.conv1.bn, nn.BatchNorm2d)
    assert isinstance(model.head.ctc_head.fc, nn.Linear)
    assert model.head.ctc_head.fc.bias.shape == (6625,)
    assert not any(layer.training for layer in model.modules())
    assert "torch_paddle" not in model.code
    assert "self.item" not in model.code
    other = tp.jit.load(trained("recogniser"))
    for tensor in other.state_dict().values():
        tensor.zero_()
    tp.load_state_dict(other, trained("recogniser") / "inference.pdiparams")
    torch.testing.assert_close(other.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_settings_survive_and_loading_draws_nothing(small):
    state = torch.get_rng_state()
    with torch.inference_mode():
        model = tp.jit.load(small[1])
    assert torch.equal(state, torch.get_rng_state())
    layers = {type(layer): layer for layer in model.modules()}
    assert (layers[nn.BatchNorm2d].momentum, layers[nn.BatchNorm2d].eps) == (0.2, 1e-5)
    assert layers[nn.Dropout].p == 0.25
    assert layers[nn.Conv2d].bias.requires_grad
    assert not layers[nn.LayerNorm].bias.requires_grad
    model(x0=torch.randn(1, 3, 5, 6)).sum().backward()


def test_gradients_are_those_of_the_exported_layer(paddle, small, tmp_path):
    from importing.cases.tensors import Looping

    x = torch.randn(2, 3, 9, 7, requires_grad=True)
    assert_model_parity(small[0], tp.jit.load(small[1]), x)
    net, x = Looping(), torch.randn(2, 3)
    model = tp.jit.load(save(net, tmp_path, [x]))
    assert_model_parity(net, model.train(net.training), x)


def test_detach_stops_the_gradient(paddle, tmp_path):
    linear = paddle.nn.Linear(3, 3)

    def forward(x):
        flowing, stopped = paddle.concat([linear(x).exp()] * 2).split(2)
        stopped.stop_gradient = True
        with paddle.no_grad():
            teacher = frozen(x)
        return flowing * linear(x).detach() * stopped * teacher + linear.bias.detach()

    frozen = paddle.nn.Linear(3, 3)
    net, x = wrap(forward, linear=linear, frozen=frozen), torch.randn(2, 3, requires_grad=True)
    model = tp.jit.load(save(net, tmp_path / "stops", [x]))
    assert_model_parity(net, model, x)
    assert [
        layer.bias is not None for layer in model.children() if isinstance(layer, nn.Linear)
    ] == [True] * 2
    with paddle.no_grad():
        folder = save(linear, tmp_path / "no_grad", [x])
    assert_model_parity(linear, tp.jit.load(folder), x)


@pytest.mark.skipif(not is_loaded, reason="only replay gives both models the same masks")
def test_in_training_it_drops_as_paddle_does(paddle, tmp_path):
    nets = paddle.nn
    net = nets.Sequential(
        nets.Linear(4, 4), nets.Dropout(0.3, mode="downscale_in_infer"), nets.Dropout(0.6)
    )
    model = tp.jit.load(save(net, tmp_path, [x := torch.randn(9, 4)]))
    net.train()
    assert_model_parity(net, model.train(), x)


def test_it_stands_for_paddle_in_a_parity_check(paddle, tmp_path):
    net = paddle.nn.Sequential(paddle.nn.Linear(4, 6), paddle.nn.GELU(), paddle.nn.Linear(6, 2))
    imported, x = tp.jit.load(save(net, tmp_path, [torch.empty(3, 4)])), torch.randn(3, 4)
    port = composed(
        nn.Module, lambda m, x: m.b(m.f(m.a(x))), a=nn.Linear(4, 6), f=nn.GELU(), b=nn.Linear(6, 2)
    )
    tp.load_state_dict(port, net, match="order")
    assert_model_parity(imported, port.eval(), x)
    port.f = nn.SiLU().eval()
    with fails(r"b \(Linear\)"):
        assert_model_parity(imported, port, x)
    code = f"""
import sys; sys.modules["paddle"] = None
import torch, torch_paddle as tp
tp.testing.assert_model_parity(*(tp.jit.load({str(tmp_path)!r}) for _ in "ab"), torch.randn(3, 4))
print("agree")"""
    assert run_python(code) == "agree"


def test_dtypes_devices_and_autocast(small, device):
    model, x = tp.jit.load(small[1]), torch.randn(2, 3, 9, 7)
    expected = model(x)
    model, x = model.to(device), x.to(device)
    with torch.autocast(device, torch.bfloat16):
        assert_agree(model(x).float().cpu(), expected, 0.1)
    for dtype, tolerance in [(torch.float64, 1e-5), (torch.float16, 1e-2)]:
        result = model.to(dtype)(x.to(dtype))
        assert result.dtype == dtype
        assert_agree(result.float().cpu(), expected, tolerance)
    assert model.to("meta")(x.to("meta", dtype)).is_meta


def test_outputs_cut_the_graph(small):
    x, whole = torch.randn(2, 3, 8, 8), tp.jit.load(small[1])
    name = next(node.name for node in whole.graph.nodes if node.target == "softmax")
    logits = next(node.args[0].name for node in whole.graph.nodes if node.name == name)
    assert f"{logits} = " in whole.code
    assert_agree(tp.jit.load(small[1], outputs=[logits])(x).softmax(-1), whole(x))
    assert len(tp.jit.load(small[1], outputs=[name, logits])(x)) == 2
    trunk = tp.jit.load(small[1], outputs="hardswish")
    assert trunk(x).shape == (2, 4, 4, 4)
    assert set(trunk.state_dict()) < set(whole.state_dict())
    with pytest.raises(ValueError, match=f"must name nodes.*'logit'.*{logits}"):
        tp.jit.load(small[1], outputs=["logit"])


def test_a_returned_constant_is_a_copy(paddle, tmp_path):
    model = tp.jit.load(
        save(wrap(lambda x: [paddle.ones([2]), x + 1]), tmp_path, [x := torch.zeros(1)])
    )
    model(x)[0].zero_()
    assert model(x)[0].tolist() == [1, 1]


def varying(x):
    return (dict.fromkeys([0, 2, 3], torch.export.Dim.DYNAMIC),)


def test_it_compiles_and_exports_for_all_sizes(small):
    model, x = tp.jit.load(small[1]), torch.randn(2, 3, 12, 16)
    exported = torch.export.export(model, (x,), dynamic_shapes=varying(x))
    in_onnx = load_onnx(torch.onnx.export(exported, verbose=False).model_proto, for_tensorrt=False)
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=True)
    for x in torch.randn(2, 3, 12, 16), torch.randn(3, 3, 17, 9):
        for converted in exported.module(), in_onnx, compiled:
            assert_agree(converted(x), model(x))


def test_a_program_that_samples_reaches_onnxruntime(paddle, tmp_path):
    weights = torch.tensor([[1.0, 2, 3, 4]])
    layer = wrap(lambda x: paddle.multinomial(x * x, 1))
    model = tp.jit.load(save(layer, tmp_path, [weights], (0,)))
    rows = weights.expand(20000, 4)
    proto = torch.onnx.export(
        model, (rows,), custom_translation_table=tp.onnx.translation_table(), verbose=False
    ).model_proto
    (drawn,) = load_onnx(proto)(rows)
    assert fits(drawn.flatten(), weights[0] ** 2)


def test_a_stock_model_unpickles_without_this_package(paddle, tmp_path):
    net = paddle.nn.Sequential(
        paddle.nn.Conv2D(3, 4, 3), paddle.nn.BatchNorm2D(4), paddle.nn.ReLU()
    )
    torch.save(tp.jit.load(save(net, tmp_path, [torch.empty(1, 3, 8, 8)])), file := io.BytesIO())
    assert b"torch_paddle" not in file.getvalue()


def test_the_example_reads_and_learns():
    script = ROOT / "examples" / "fine_tune_ocr.py"
    printed = output_of(
        sys.executable,
        script,
        trained("recogniser"),
        "--alphabet",
        trained("alphabet"),
        "--steps",
        "6",
        "--batch",
        "2",
    )
    assert "reads 'Paddle to torch'" in printed
    before, after = json.loads(printed.rpartition("loss before and after: ")[2].splitlines()[0])
    assert after < before


def test_where_paddles_kernels_give_what_nobody_can_want(paddle, tmp_path):
    functional, inf, nan = paddle.nn.functional, torch.inf, torch.nan

    def forward(x):
        return [
            functional.softmax(x[0].tile([4]))[:2],
            functional.log_softmax(x[1])[0],
            functional.relu(x[2])[1],
            x[2].argmax(),
            paddle.arange(0, 3000, 0.1, "float32")[-1],
            paddle._C_ops.mean((x[1] * 0).astype("int64") + 2**24 + 1, [], False),
        ]

    x = torch.tensor([[-inf, -inf], [-100, 0], [1, nan]])
    theirs, ours = predictor(save(wrap(forward), tmp_path, [x]))(x), tp.jit.load(tmp_path)(x)
    for results, expected in [
        (theirs, [0.125, 0.125, -64, 0, 0, 3000.4763, 2**24]),
        (ours, [nan, nan, -100, nan, 1, 2999.9, 2**24 + 1]),
    ]:
        values = torch.cat([each.double().flatten() for each in results]).tolist()
        assert values == pytest.approx(expected, abs=1e-3, nan_ok=True)


def test_sizes_from_a_tensor_may_hold_paddles_marks(paddle, tmp_path):
    def forward(x, s):
        return [x.reshape([s[0], -1, 2]), *x.split([s[1], 1], 1)]

    inputs = torch.randn(3, 4), torch.tensor([0, -1], dtype=torch.int32)
    folder = save(wrap(forward), tmp_path, inputs)
    assert_agree(tp.jit.load(folder)(*inputs), predictor(folder)(*inputs))


@pytest.mark.parametrize("kind", ["GroupNorm", "InstanceNorm2D"])
def test_a_shared_norm_takes_one_pixel_in_any_of_its_calls(paddle, tmp_path, kind):
    norm, x = getattr(paddle.nn, kind)(*[2] * (1 + (kind == "GroupNorm"))), torch.randn(1, 2, 3, 3)
    save(wrap(lambda x: norm(x) + norm(x[:, :, :1, :1]), norm=norm), tmp_path, [x])
    assert_agree(tp.jit.load(tmp_path)(x), predictor(tmp_path)(x))
