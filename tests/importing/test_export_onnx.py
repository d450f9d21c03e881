"""Whole models in onnxruntime, against Paddle, on inputs that jit.export has not seen."""

import ast
import itertools

import numpy as np
import pytest
import torch
from support.boxes import problem
from support.exported import opened
from support.programs import assert_agree, predictor, save, trained, wrap

import torch_paddle as tp
from importing import written

pytestmark = pytest.mark.skipif(torch.__version__ < "2.11", reason="jit.export needs torch 2.11")


def converted(path, folder, outputs=None, **options):
    tp.jit.export(tp.jit.load(path, outputs=outputs), folder / "model.onnx", **options)
    return opened(folder / "model.onnx")


@pytest.mark.parametrize(
    "name",
    [
        "2.6.2/control_flow",
        "2.6.2/lists_in_loops",
        "2.6.2/proposals",
        "2.6.2/recurrence_with_lengths",
        "2.6.2/regions",
        "3.0.0/control_flow",
    ],
)
def test_what_older_releases_wrote(name, tmp_path):
    archive = written.FOLDER / f"{name}.tar.gz"
    trials, names = written.trials(archive), tp.jit.load(archive).input_spec
    run = converted(archive, tmp_path, example=dict(zip(names, trials[0][0], strict=True)))
    for inputs, results in trials:
        assert_agree(run(*inputs), results)


@pytest.mark.usefixtures("paddle")
def test_tensor_arrays(tmp_path):
    from importing import cases

    run, x = converted(cases.write(cases.build("arrays", 1), tmp_path), tmp_path), torch.randn(7, 1)
    assert_agree(run(x), predictor(tmp_path)(x))


@pytest.mark.usefixtures("paddle")
def test_slanet_with_its_loop(tmp_path):
    run, image = converted(trained("tables"), tmp_path), torch.ones(1, 3, 488, 488)
    image[:, :, ::61], image[:, :, :, ::122] = -2, -2
    assert "Loop" in run.operators
    assert_agree(run(image), predictor(trained("tables"))(image), 1e-4)


def test_recurrent_layers_take_any_length(paddle, tmp_path):
    lstm, gru = paddle.nn.LSTM(3, 4, 2, "bidirect"), paddle.nn.GRU(8, 2)
    save(
        wrap(lambda x: gru(lstm(x)[0]), lstm=lstm, gru=gru), tmp_path, [torch.ones(2, 2, 3)], (0, 1)
    )
    run = converted(tmp_path, tmp_path)
    for x in (torch.randn(1, 1, 3), torch.randn(5, 300, 3)):
        assert_agree(run(x), predictor(tmp_path)(x))


def _suppression(paddle, folder, options, corners=4):
    def call(boxes, scores):
        return paddle._C_ops.multiclass_nms3(boxes, scores.transpose([0, 2, 1]), None, *options)

    net = wrap(lambda boxes, scores: call(boxes * 2, scores.abs()))
    return save(net, folder, [torch.ones(1, 1, corners), torch.ones(1, 1, 3)], (0, 1))


@pytest.mark.parametrize(
    "options", [(0.25, 40, 7, 0.25, True, 1.0, -1), (0.0, -1, -1, 0.5, False, 1.0, 1)]
)
def test_nms_has_paddles_rows_order_and_counts(paddle, tmp_path, options):
    """The boxes have ties, swapped corners and no area, and 300 of them take several blocks."""
    run, paddles = converted(_suppression(paddle, tmp_path, options), tmp_path), predictor(tmp_path)
    for seed, size in itertools.product([1, 2, 4], [(1, 1), (3, 20), (2, 300)]):
        boxes, scores = problem(seed, size, (*size, 3), torch.float32)
        for factors in (1, torch.arange(size[0]).reshape(-1, 1, 1) % 2, 0):
            assert_agree(run(boxes, scores * factors), paddles(boxes, scores * factors), 0)


@pytest.mark.parametrize(
    ("eta", "corners", "cause"), [(0.9, 4, "its threshold adapts"), (1.0, 8, "its boxes are polyg")]
)
def test_a_refusal_names_the_cut_that_helps(paddle, tmp_path, eta, corners, cause):
    _suppression(paddle, tmp_path, (0.1, 9, 9, 0.7, True, eta, -1), corners)
    with pytest.raises(NotImplementedError, match=f"multiclass_nms3 .*{cause}") as caught:
        converted(tmp_path, tmp_path)
    assert not list(tmp_path.glob("*.onnx"))
    outputs = ast.literal_eval(str(caught.value).partition("outputs=")[2])
    boxes, scores = torch.randn(3, 5, corners), torch.randn(3, 5, 3)
    run = converted(tmp_path, tmp_path, outputs)
    assert run.outputs == outputs
    assert_agree(run(boxes, scores), [boxes * 2, scores.abs().mT])


def test_an_operator_that_onnx_lacks_is_named(paddle, tmp_path):
    save(wrap(lambda x: paddle.lgamma(x.exp()) + paddle.digamma(x)), tmp_path, [torch.ones(3)])
    with pytest.raises(NotImplementedError, match=r"gamma does not reach ONNX: .* prims\.\w+gamma"):
        converted(tmp_path, tmp_path)


def test_sizes_that_come_from_data(paddle, tmp_path):
    """As in Deformable DETR's attention, and in Mask RT-DETR's masks."""
    functional = paddle.nn.functional

    def call(x, sizes):
        height, width = sizes[0, 0], sizes[0, 1]
        level = x.flatten(2).split([height * width, -1], 2)[0].reshape([-1, 4, height, width])
        level = functional.max_pool2d(functional.group_norm(level, 2), 2)
        return functional.interpolate(level, [width, height + 3], mode="bilinear")

    example = {"x0": torch.randn(1, 4, 8, 9), "x1": torch.tensor([[4, 6]], dtype=torch.int32)}
    save(wrap(call), tmp_path, example.values(), (0, 2, 3))
    inputs = torch.randn(2, 4, 9, 11), torch.tensor([[7, 5], [1, 1]], dtype=torch.int32)
    run = converted(tmp_path, tmp_path, example=example)
    assert_agree(run(*inputs), predictor(tmp_path)(*inputs))


def test_a_grid_and_a_small_probability_keep_paddles_rounding(paddle, tmp_path):
    functional = paddle.nn.functional

    def call(x):
        grid = functional.interpolate(x[:, :2], [301, 203], mode="bilinear", align_corners=True)
        return functional.grid_sample(x, grid.transpose([0, 2, 3, 1])), functional.sigmoid(x - 20)

    x = torch.rand(1, 2, 100, 150)
    run = converted(save(wrap(call), tmp_path, [x]), tmp_path)
    assert_agree(run(x), predictor(tmp_path)(x), 5e-5)


def test_topk_may_take_any_of_equal_values(paddle, tmp_path):
    """As in CenterNet, whose heat map is mostly zeros."""
    x = torch.randn(2, 200)
    save(wrap(lambda x: paddle.topk(paddle.nn.functional.relu(x - 1), 90)), tmp_path, [x])
    values, indices = converted(tmp_path, tmp_path)(x)
    assert_agree(values, predictor(tmp_path)(x)[0])
    assert_agree(values, (x - 1).relu().gather(1, indices))


def test_an_epsilon_and_a_factor_near_1_are_kept(paddle, tmp_path):
    net = wrap(lambda x: (x / (x.abs() + 1e-9), x * (1 + 2**-18) - x, x / (1 - 2**-18) - x))
    x = torch.tensor([0.0, 1e-9, 1.0])
    run = converted(save(net, tmp_path, [x]), tmp_path)
    assert_agree(run(x), predictor(tmp_path)(x))


def test_scales_and_means_of_images(paddle, tmp_path):
    layer, pool = paddle.nn.Linear(1, 1), paddle.nn.AdaptiveAvgPool2D(1)
    layer.bias.set_value(np.float32([0.5]))
    net = wrap(lambda x: pool(paddle.tanh(layer.weight * x + layer.bias)), layer=layer)
    x = torch.randn(2, 3, 5, 4)
    run = converted(save(net, tmp_path, [x], (0, 2, 3)), tmp_path)
    assert run.operators[-3:] == ["BatchNormalization", "Tanh", "GlobalAveragePool"]
    assert_agree(run(x), predictor(tmp_path)(x))


def _requantizer(paddle, bits=8, rounding=0):
    """Paddle cannot run this, so the module is the oracle. test_quantized.py holds it to Paddle."""

    def requantized(x, scale, axis=-1):
        scale, largest = paddle.to_tensor(np.float32(scale).reshape(-1)), 2 ** (bits - 1) - 1
        operands = scale, scale * 0, scale[0], scale[0]
        options = axis, bits, -largest - 1, largest, rounding, True, False
        levels = paddle._C_ops.quantize_linear(x, *operands, *options)[0]
        return paddle._C_ops.dequantize_linear(levels, *operands, *options)[0]

    return requantized


def test_integer_kernels_do_not_overflow(paddle, tmp_path):
    """Two products of the largest levels exceed 16 bits."""
    requantized, layer = _requantizer(paddle), paddle.nn.Linear(64, 8, bias_attr=False)
    layer.weight.set_value(np.full((64, 8), 0.4, "float32"))
    net = wrap(lambda x: requantized(x, 3.0) @ requantized(layer.weight, 0.4), layer=layer)
    x = torch.rand(5, 64) + 2
    run = converted(save(net, tmp_path, [x]), tmp_path)
    assert_agree(run(x), tp.jit.load(tmp_path)(x))


def test_quantised_tensors_round_and_saturate_as_in_the_module(paddle, tmp_path):
    def call(x):
        return [
            _requantizer(paddle, bits, rounding)(x, scale, axis)
            for bits, rounding in itertools.product([8, 4], [0, 1])
            for scale, axis in [(2 ** (bits - 1) - 1, -1), ([3.3, 21.7], 1)]
        ]

    halves = torch.arange(-300, 300).reshape(-1, 2) / 2
    run = converted(save(wrap(call), tmp_path, [halves], (0,)), tmp_path)
    assert run.operators.count("QuantizeLinear") == run.operators.count("DequantizeLinear") == 8
    assert_agree(run(halves), tp.jit.load(tmp_path)(halves))


def test_a_quantised_network_has_pairs(paddle, tmp_path):
    requantized, functional = _requantizer(paddle), paddle.nn.functional
    first, second = paddle.nn.Conv2D(3, 16, 3), paddle.nn.Conv2D(16, 8, 3)

    def call(x):
        for layer in (first, second):
            weight = requantized(layer.weight, [0.4] * layer.weight.shape[0], 0)
            x = functional.relu(functional.conv2d(requantized(x, 3.0), weight, layer.bias))
        return [x]

    x = torch.randn(2, 3, 9, 8)
    run = converted(save(wrap(call, a=first, b=second), tmp_path, [x], (0, 2, 3)), tmp_path)
    assert (run.operators.count("QuantizeLinear"), run.operators.count("DequantizeLinear")) == (
        2,
        4,
    )
    assert_agree(run(x), tp.jit.load(tmp_path)(x))
