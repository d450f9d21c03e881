"""Quantised layers, against Paddle in eager mode. Its saved dequantize_linear quantises instead."""

import pytest
import torch
from support.programs import assert_agree, save, wrap

import torch_paddle as tp
from importing.editing import Writer
from torch_paddle._programs.readers import schema


@pytest.fixture(scope="module")
def pair(paddle, tmp_path_factory):
    from paddle.nn.quant.format import LinearDequanter, LinearQuanter

    settings = [0.5, 2.0, 1.0], [0.0] * 3, 1
    net = paddle.nn.Sequential(LinearQuanter(*settings), LinearDequanter(*settings))
    x = torch.randn(50, 3, generator=torch.Generator().manual_seed(0))
    folder = save(wrap(net, net=net), tmp_path_factory.mktemp("pair"), [x])
    return folder, x, torch.from_numpy(net(paddle.to_tensor(x.numpy())).numpy())


def test_a_pair_rounds_and_its_gradient_passes_straight_through(pair):
    folder, x, expected = pair
    model, x = tp.jit.load(folder), x.clone().requires_grad_()
    found = model(x)
    assert torch.equal(found, expected)
    found.backward(expected)
    assert_agree(x.grad, expected)
    assert not list(model.parameters())


def test_levels_and_scales_load_as_paddles_quantisers_store_them(tmp_path):
    """They declare float32 for int8, and a vector for a row."""
    w = Writer()
    levels, scales = w.weight("a", [2, 2]), w.weight("b", [2])
    w.save(tmp_path, w.op("dequantize_linear", levels, scales, 0, out=[2, 2], quant_axis=1))
    stored = {
        21: torch.tensor([[127, -3], [1, 0]], dtype=torch.int8),
        5: torch.tensor([[127, 254.0]]),
    }
    with (tmp_path / "model.pdiparams").open("wb") as file:
        for code, x in stored.items():
            description = schema.parse("TensorDesc", b"")
            description.data_type, description.dims[:] = code, x.shape
            header = description.SerializeToString()
            file.write(bytes(16) + len(header).to_bytes(4, "little") + header + x.numpy().tobytes())
    assert tp.jit.load(tmp_path)().tolist() == [[127, -6], [1, 0]]


def test_half_precision_keeps_the_levels(pair):
    folder, x, _ = pair
    model = tp.jit.load(folder)
    expected = model(x.half().float()).half()
    assert torch.equal(model.half()(x.half()), expected)


def test_float16_is_refused_where_layers_sum_levels(tmp_path):
    w = Writer()
    sums = w.op("fake_dequantize_max_abs", w.input([2]), w.input([1]), out=[2], max_range=127.0**2)
    with pytest.raises(RuntimeError, match="float16 cannot hold this quantised model's sums"):
        tp.jit.load(w.save(tmp_path, sums))(torch.ones(2).half(), torch.ones(1).half())
