"""What an imported model does with inputs of other kinds, and after .half() and .double()."""

import copy
import pickle

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFont
from support.programs import assert_agree, predictor, save, trained, wrap

import torch_paddle as tp


@pytest.fixture(scope="module")
def two_inputs(paddle, tmp_path_factory):
    conv = paddle.nn.Conv2D(3, 2, 1)

    def forward(im_shape, image, ids):
        fill = paddle.full([paddle.shape(image)[0], 1], 0.4)
        return [paddle.nn.functional.softmax(conv(image), 1), fill + im_shape, ids * 1000]

    inputs = [torch.full((1, 2), 5.0), torch.randn(1, 3, 4, 4), torch.tensor([200])]
    folder = save(wrap(forward, conv=conv), tmp_path_factory.mktemp("inputs"), inputs, (0,))
    return tp.jit.load(folder), inputs, predictor(folder)(*inputs)


@pytest.mark.torchscript
def test_an_input_of_another_kind_is_refused_by_name(two_inputs):
    model, (shape, image, ids), _ = two_inputs
    for each in model, pickle.loads(pickle.dumps(model)), torch.jit.script(model):
        for inputs, message in [
            ((shape.long(), image, ids), "x0 must have a floating-point dtype"),
            ((shape > 0, image, ids), "x0 must have a floating-point dtype"),
            ((shape, image[0], ids), r"x1 must have 4 dimensions, as in \[None, 3, 4, 4\]"),
            ((shape, image, ids.float()), "x2 must have an integer dtype"),
        ]:
            with pytest.raises((AssertionError, torch.jit.Error), match=message):
                each(*inputs)
    with pytest.raises(TypeError, match=r"must be Tensor, not numpy\.ndarray"):
        model(shape, image.numpy(), ids)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64], ids=str)
def test_an_inputs_width_changes_no_constant(two_inputs, dtype):
    model, (shape, image, ids), expected = two_inputs
    probabilities, filled, scaled = model(shape.to(dtype), image, ids.to(torch.uint8))
    assert_agree([probabilities, filled.float(), scaled], expected)


def in_half(paddle, folder, forward, x, **layers):
    """The model after .half(), and Paddle's results in float32."""
    save(wrap(forward, **layers), folder, [x], (0,))
    return tp.jit.load(folder).half(), predictor(folder)(x)


@pytest.mark.torchscript
def test_what_was_cast_to_float32_stays_so(paddle, tmp_path):
    linear = paddle.nn.Linear(4099, 2)

    def forward(x):
        index, places = x.argmax(1).astype("float32"), paddle.arange(4099).astype("float32")
        return [
            index % 64,
            index + places * 0.1,
            paddle.matmul((x > 0).astype("float32"), places),
            paddle.arange(paddle.shape(x)[0] * 3001, dtype="float32"),
            (paddle.shape(x)[0] * 3001).astype("float32") + index,
            x[:, -4:] / paddle.full([4], 70001.0),
            linear(paddle.cast(x, "float32")),
        ]

    x = torch.zeros(1, 4099).index_fill(1, torch.tensor(4095), 1)
    model, expected = in_half(paddle, tmp_path, forward, x, linear=linear)
    again = tp.jit.load(tmp_path)
    for each in model, pickle.loads(pickle.dumps(again)).half(), torch.jit.script(again).half():
        *wide, last = each(x.half())
        assert_agree(wide, expected[:-1])
        assert last.dtype == torch.float16
        assert_agree(last.float(), expected[-1], 1e-3)
    assert {y.dtype for y in again.double()(x.double())} == {torch.float64}


def test_single_numbers_beyond_half_widen_what_they_meet(paddle, tmp_path):
    layer, functional = paddle.nn.LayerNorm(4), paddle.nn.functional

    def forward(x):
        zeros = layer(x) * 0
        return [
            (zeros + (x > 0).astype("int64").max().astype("float32") * 4031) % 50,
            (zeros + 1) * (paddle.shape(x)[0] * 70000).astype("float32"),
            zeros.masked_fill(x > 0, -1e5),
            (zeros + 1) * 1e5,
            zeros + 1e5 - 1e5,
            functional.pad(zeros, [0, 0, 1, 1], value=-1e9),
            functional.hardtanh(zeros, -1e6, 1e6),
            functional.normalize(zeros),
            zeros.clip(min=1e-12).log(),
        ]

    model, expected = in_half(paddle, tmp_path, forward, x := torch.arange(4.0)[None], layer=layer)
    assert_agree(model(x.half()), expected)


@pytest.mark.parametrize("square", ["pow", "square", "multiply"])
def test_an_rms_norm_does_not_overflow(paddle, tmp_path, square):
    linear = paddle.nn.Linear(8, 8)

    def forward(x):
        x = x.astype("float32")  # Paddle saves nothing for this.
        squares = {"pow": x.pow(2), "square": x.square(), "multiply": x * x}[square]
        return linear(x * paddle.rsqrt(squares.mean(-1, keepdim=True) + 1e-6))

    model, expected = in_half(
        paddle, tmp_path, forward, x := torch.randn(2, 8) * 1e3, linear=linear
    )
    assert_agree(model(x.half()).float(), expected, 3e-3)


@pytest.mark.torchscript
def test_a_statistic_beyond_half_stays_float32(paddle, tmp_path):
    norm, x = paddle.nn.BatchNorm2D(2), torch.randn(1, 2, 3, 3) * 7000
    norm._variance.set_value(paddle.full([2], 4.8e7))
    model, expected = in_half(paddle, tmp_path, norm, x, norm=norm)
    whole = tp.jit.load(tmp_path)
    for each in (
        model,
        pickle.loads(pickle.dumps(whole)).half(),
        copy.deepcopy(whole).to(torch.half),
    ):
        assert_agree(each(x.half()).float(), expected, 2e-3)
    assert {x.dtype for x in whole.double().parameters()} == {torch.float64}
    with pytest.raises(torch.jit.Error, match=r"float16 cannot hold .*running_var.* 4\.8e\+07"):
        torch.jit.script(whole).half()(x.half())


def test_the_detector_finds_text_in_half():
    image = Image.new("RGB", (96, 32), "white")
    ImageDraw.Draw(image).text((4, 4), "Paddle", "black", ImageFont.load_default(20))
    x = torch.tensor(np.array(image)).permute(2, 0, 1)[None] / 127.5 - 1
    model = tp.jit.load(trained("detector"))
    text = model(x) > 0.3
    assert text.sum() > 300
    assert ((model.half()(x.half()) > 0.3) != text).sum() < 10


def test_any_other_weight_beyond_half_is_refused(paddle, tmp_path):
    layer, x = paddle.nn.Linear(2, 2), torch.randn(1, 2) * 1e4
    layer.bias.set_value(paddle.full([2], 1e5))
    model, expected = in_half(paddle, tmp_path, lambda x: x / layer.bias, x, layer=layer)
    for each in model, pickle.loads(pickle.dumps(model)):
        with pytest.raises(AssertionError, match=r"float16 cannot hold .* 1e\+05"):
            each(x.half())
    assert_agree(tp.jit.load(tmp_path).bfloat16()(x.bfloat16()).float(), expected, 2e-2)


def test_large_constants_survive_half_precision(paddle, tmp_path):
    layer = wrap(lambda x: paddle.where(x > 0, x.clip(-1e9, 1e9), paddle.full_like(x, -1e9)))
    model = tp.jit.load(save(layer, tmp_path, [x := torch.tensor([-1.0, 2])], (0,)))
    assert model.half()(x.half()).tolist() == [-torch.inf, 2]


def test_a_plain_model_reads_no_weight_but_through_its_layers(paddle, tmp_path):
    layers = paddle.nn
    net, x = layers.Sequential(layers.Flatten(), layers.Linear(4, 3)), torch.randn(2, 2, 2)
    model = tp.jit.load(save(net, tmp_path, [x]))
    assert not any(node.op == "get_attr" for node in model.graph.nodes)
