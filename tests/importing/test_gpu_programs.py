"""Operators that Paddle saves only with a GPU, against what it computes for them without one."""

import json

import pytest
import torch
from support.programs import assert_agree, predictor, save, wrap
from torch import nn

import torch_paddle as tp
from importing.editing import Writer, attribute, edit, first


def test_a_cuda_builds_linear_is_a_stock_layer(paddle, tmp_path):
    ones = paddle.nn.initializer.Constant(1.0)
    layer, x = paddle.nn.Linear(4, 1, ones, ones), torch.tensor([[1.0, 2, 3, 4]])
    forms = {
        "cpu": layer,
        "cuda": lambda x: paddle._C_ops.linear_v2(x, layer.weight, layer.bias, False),
        "flag": lambda x: paddle._C_ops.linear_v2(x, layer.weight.T, layer.bias, True),
    }
    models = [tp.jit.load(save(wrap(f, layer=layer), tmp_path / k, [x])) for k, f in forms.items()]
    for model in models:
        assert model(x).tolist() == [[11]]
        assert [type(each) for each in model.children()] == [nn.Linear]
        torch.testing.assert_close(model.state_dict(), models[0].state_dict())


@pytest.mark.parametrize(("dims", "plain"), [(2, "1.depthwise_conv2d"), (3, "1.conv3d")])
def test_a_depthwise_convolution_with_its_bias(paddle, tmp_path, dims, plain):
    layer = getattr(paddle.nn, f"Conv{dims}D")(2, 4, 3, padding=1, groups=2)
    x = torch.randn(1, 2, *[5] * dims)
    layer.bias.set_value(paddle.randn([4]))
    expected = predictor(save(layer, tmp_path, [x]))(x)

    def fuse(_, ops):
        conv, add = first(ops, plain), first(ops, "1.add")
        conv.update({"#": f"1.depthwise_conv{dims}d_bias", "O": add["O"]})
        conv["I"].append(first(ops, "1.reshape")["I"][0])
        assert attribute(conv, "groups")["D"] == 2
        ops.remove(add)

    model = tp.jit.load(edit(tmp_path, fuse))
    assert_agree(model(x), expected)
    assert [each.bias.shape for each in model.children()] == [(4,)]


@pytest.mark.parametrize("name", ["max", "min"])
def test_an_extreme_with_its_index(paddle, tmp_path, name):
    x, w = torch.randn(2, 5, 3), Writer()
    values = w.op(f"{name}_with_index", w.input([-1, 5, 3]), w.integers(-2), keepdim=True)
    indices = w.another_result(of="i64")
    ours = tp.jit.load(w.save(tmp_path, values, indices))(x)
    theirs = getattr(paddle.compat, name)(paddle.to_tensor(x.numpy()), -2, True)
    assert_agree(ours, [torch.tensor(each.numpy()) for each in theirs])


def test_rms_norm(tmp_path):
    x, scale, w = torch.randn(2, 3, 4), torch.randn(3, 4), Writer()
    given = w.input([-1, 3, 4]), w.input([3, 4])
    out = w.op("rms_norm", *given, normalized_shape=[3, 4], epsilon=0.1)
    ours = tp.jit.load(w.save(tmp_path, out, w.another_result()))(x, scale)
    factors = (x.flatten(1).square().mean(1) + 0.1).rsqrt()
    assert_agree(ours, [torch.rms_norm(x, [3, 4], scale, 0.1), factors])


def attention(folder, kind, shapes, **attributes):
    program = Writer()
    q, k, v, *mask = (program.input([-1, -1, *shape[2:]]) for shape in shapes)
    rest = [0, *(mask or [0])] if kind == "flash_attn" else [*(mask or [0]), 0, 0, 0, 0]
    out = program.op(kind, q, k, v, *rest, out=[-1] * 4, is_test=True, **attributes)
    return tp.jit.load(program.save(folder, out))


@pytest.mark.parametrize(
    ("kind", "heads", "has_mask", "attributes"),
    [
        ("flash_attn", 4, False, {"causal": True, "dropout": 0.5}),
        ("flash_attn", 2, True, {"causal": False}),
        ("memory_efficient_attention", 4, False, {"causal": True, "scale": -1.0}),
        ("memory_efficient_attention", 4, True, {"scale": 0.1, "dropout_p": 0.5}),
    ],
)
def test_attention(paddle, tmp_path, kind, heads, has_mask, attributes):
    keys = 3 if has_mask else 5
    shapes = [(2, 5, 4, 8), *[(2, keys, heads, 8)] * 2, *[(2, 1, 5, keys)] * has_mask]
    inputs = [torch.randn(shape) for shape in shapes]
    expected = paddle.nn.functional.scaled_dot_product_attention(
        *(paddle.to_tensor(x.numpy()) for x in inputs),
        is_causal=attributes.get("causal", False),
        scale=max(attributes.get("scale", 0), 0) or None,
    )
    model = attention(tmp_path, kind, shapes, **attributes)
    assert_agree(model(*inputs), torch.from_numpy(expected.numpy()))
    if attributes.get("causal"):
        with pytest.raises(AssertionError, match="as many queries as keys"):
            model(inputs[0][:, :2], *inputs[1:])


def test_the_fused_causal_softmax(paddle, tmp_path):
    x = torch.randn(1, 2, 32, 32)
    mask = paddle.nn.functional.flash_attention.get_triangle_upper_mask
    plain = wrap(lambda x: paddle.nn.functional.softmax(x + mask(x)))
    fused = wrap(paddle.incubate.softmax_mask_fuse_upper_triangle)
    model = tp.jit.load(save(fused, tmp_path / "fused", [x]))
    assert_agree(model(x), predictor(save(plain, tmp_path / "plain", [x]))(x))


def test_top_p_sampling(paddle, tmp_path):
    x, ps = torch.tensor([[0.1, 0.8, 0.1], [0.7, 0.2, 0.1]]), torch.full((2, 1), 0.5)
    # Paddle's CPU build cannot export it, so it takes the place of another with two results.
    program = (
        save(wrap(lambda x, ps: paddle.broadcast_tensors([x, ps])), tmp_path, [x, ps])
        / "model.json"
    )
    document = json.loads(program.read_text())
    ops = document["program"]["regions"][0]["blocks"][0]["ops"]
    combine, op, split = (
        each
        for each in ops
        if "combine" in each["#"] or each["#"] in ("1.broadcast_tensors", "0.split")
    )
    op.update({"#": "1.top_p_sampling", "I": [*combine["I"], {"%": 0}, {"%": 0}], "O": split["O"]})
    ops.remove(split)
    program.write_text(json.dumps(document))
    assert_agree(
        tp.jit.load(program)(x, ps), [torch.tensor([[0.8], [0.7]]), torch.tensor([[1], [0]])]
    )
