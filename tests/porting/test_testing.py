import collections
import dataclasses

import numpy as np
import pytest
import torch
from support import run_python

import torch_paddle as tp
from torch_paddle.testing import assert_parity

X = torch.arange(6.0).reshape(2, 3)


def test_nested_inputs_of_any_kind_reach_both_sides(paddle):
    pair = collections.namedtuple("pair", "first second")

    def function(kind):
        def call(a, nested, *, scale):
            values = [a, nested["list"][0], nested["pair"].first, scale]
            assert all(isinstance(value, kind) for value in values)
            return {"sum": a.sum().item(), "rest": (values, nested["pair"].second, None)}

        return call

    nested = {"list": [np.ones((2, 3))[::-1]], "pair": pair(paddle.ones([], "bfloat16"), "text")}
    assert_parity(function(paddle.Tensor), function(torch.Tensor), X.t(), nested, scale=X > 2)


@pytest.mark.parametrize(
    ("in_torch", "message"),
    [
        (lambda x: [x], r"output is a sequence of 2 in Paddle, but a sequence of 1 in torch"),
        (lambda x: [x, {"b": x}], r"output\[1\] is a dict with the keys \[\"'a'\"\] in Paddle"),
        (lambda x: [1.0, {"a": x}], r"output\[0\] is a tensor in Paddle, but a number"),
        (lambda x: [x.double(), {"a": x}], r"output\[0\] has dtype torch.float32 in Paddle, but"),
        (lambda x: [x, {"a": x[None]}], r"\['a'\] has shape \[2, 3\] in Paddle, but \[1, 2, 3\]"),
        (lambda x: [x, {"a": x.clamp(max=4.75)}], r"(?s)\['a'\] differs.* 0.25 at index \(1, 2\)"),
        (lambda x: [x, {"a": x.detach()}], r"the gradient of args\[0\] differs"),
    ],
)
def test_a_failure_says_what_differs(paddle, in_torch, message):
    with pytest.raises(AssertionError, match=message):
        assert_parity(lambda x: [x * 1, {"a": x * 1}], in_torch, X, check_grad=True)


def test_tolerances(paddle):
    assert_parity(paddle.sin, lambda x: x.sin() + 1e-3, X, rtol=0, atol=2e-3)
    with pytest.raises(AssertionError, match="output differs"):
        assert_parity(paddle.sin, lambda x: x.sin() + 1e-3, X)


def test_the_seed_applies_to_the_call_alone(paddle):
    paddle.seed(9)
    expected = paddle.rand([3]).tolist()
    paddle.seed(9)
    assert_parity(paddle.rand, torch.rand, [4], seed=2)
    assert paddle.rand([3]).tolist() == expected
    with pytest.raises(AssertionError, match="output differs"):
        assert_parity(paddle.rand, torch.rand, [4], seed=None)


def test_functions_may_write_to_their_inputs(paddle):
    x = X.clone()
    assert_parity(lambda x: x.scale_(2), lambda x: x.mul_(2), x, check_grad=True)
    assert torch.equal(x, X)
    assert not x.requires_grad


def test_gradients_must_be_possible(paddle):
    with pytest.raises(ValueError, match="needs a floating-point input and output"):
        assert_parity(paddle.argmax, torch.argmax, X, check_grad=True)


def test_only_marked_inputs_are_differentiated(paddle):
    def twice(function):
        return lambda *args: [function(*args)] * 2

    losses = paddle.nn.functional.binary_cross_entropy, torch.nn.functional.binary_cross_entropy
    with torch.no_grad():
        assert_parity(*map(twice, losses), (X / 7 + 0.1).requires_grad_(), X / 5, check_grad=True)
    with pytest.raises(ValueError, match="no output depends"):
        assert_parity(paddle.ones_like, torch.ones_like, X, check_grad=True)


def test_no_object_passes_unexamined(paddle):
    box = dataclasses.make_dataclass("box", ["value"])
    assert_parity(box, box, X)
    with pytest.raises(AssertionError, match=r"output\['value'\] differs"):
        assert_parity(box, lambda x: box(x + 1), X)
    with pytest.raises(TypeError, match="cannot compare <class 'object'>"):
        assert_parity(object, object)


def test_paddle_is_imported_only_on_use():
    assert run_python("import sys, torch_paddle.testing; print('paddle' in sys.modules)") == "False"


@pytest.mark.parametrize("as_layer", [True, False])
def test_gradients_through_paddles_lstm(paddle, as_layer):
    theirs, ours = paddle.nn.LSTM(3, 4, 2), torch.nn.LSTM(3, 4, 2, batch_first=True)
    tp.load_state_dict(ours, theirs)
    x, in_paddle = torch.randn(2, 5, 3), theirs if as_layer else lambda x: theirs(x)
    assert_parity(in_paddle, ours, x, check_grad=True)
    with pytest.raises(AssertionError, match=r"the gradient of args\[0\]"):
        assert_parity(in_paddle, lambda x: ours(2 * x - x.detach()), x, check_grad=True)
    assert all(weight.grad is None for weight in theirs.parameters())
