"""Quantised layers, against Paddle in eager mode. Its saved dequantize_linear quantises instead."""

import pytest
import torch
from support.programs import assert_agree, save, wrap

import torch_paddle as tp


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


def test_half_precision_keeps_the_levels(pair):
    folder, x, _ = pair
    model = tp.jit.load(folder)
    expected = model(x.half().float()).half()
    assert torch.equal(model.half()(x.half()), expected)
