"""What jit.export promises of any model. test_export_onnx.py has what is hard to express."""

import copy
import pickle

import numpy as np
import pytest
import torch
from support import ROOT
from support.exported import opened
from support.programs import assert_agree, predictor, wrap

import torch_paddle as tp
from importing import written

pytestmark = pytest.mark.skipif(torch.__version__ < "2.11", reason="jit.export needs torch 2.11")
SUFFIXES = pytest.mark.parametrize("suffix", [".onnx", ".pt2"])


@pytest.fixture(scope="module")
def two_inputs(paddle, tmp_path_factory):
    """Its features have one pixel in an image of 64, and its inputs are not in order of name."""
    nn, spec, folder = paddle.nn, paddle.static.InputSpec, tmp_path_factory.mktemp("two_inputs")
    trunk = nn.Sequential(nn.Conv2D(3, 4, 3, 64), nn.BatchNorm2D(4), nn.Dropout())

    def call(image, gain):
        features = trunk(image) * gain.reshape([-1, 1, 1, 1])
        return features, nn.functional.softmax(features.mean([2, 3]))

    net = wrap(call, trunk=trunk)
    net.eval()
    specs = [spec([None, 3, None, None], name="image"), spec([None], name="gain")]
    paddle.jit.save(net, str(folder / "model"), specs)
    return folder


@SUFFIXES
def test_a_file_has_the_programs_names_and_takes_any_size(two_inputs, tmp_path, suffix):
    file, state = tmp_path / f"model{suffix}", torch.get_rng_state()
    tp.jit.export(tp.jit.load(two_inputs), str(file))
    assert list(tmp_path.iterdir()) == [file]
    assert torch.equal(state, torch.get_rng_state())
    assert str(ROOT).encode() not in file.read_bytes()
    run = opened(file)
    assert run.inputs == ["image", "gain"]
    if suffix == ".onnx":
        assert run.outputs == ["fetch_name_0", "fetch_name_1"]
    for batch, height, width in [(1, 3, 700), (5, 130, 67)]:
        inputs = torch.randn(batch, 3, height, width), torch.randn(batch)
        assert_agree(run(*inputs), predictor(two_inputs)(*inputs))


def test_a_module_that_was_cut_trained_and_pickled(two_inputs, tmp_path):
    model = tp.jit.load(two_inputs, outputs="mul").train()
    inputs = torch.randn(2, 3, 70, 80), torch.ones(2)
    model(*inputs).square().sum().backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    model = copy.deepcopy(pickle.loads(pickle.dumps(model)))
    before = copy.deepcopy(model.state_dict())
    with torch.inference_mode(), torch.autocast("cpu"):
        tp.jit.export(model, tmp_path / "model.onnx", opset=18)
    assert model.training
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    run = opened(tmp_path / "model.onnx")
    assert run.model.opset_import[0].version == 18
    assert_agree(run(*inputs), model.eval()(*inputs))


class Unfaithful(torch.nn.Module):
    """Its export is right only for the batch that is tried first."""

    def forward(self, x):
        return x * (1 + (x.size(0) - 2) / 100) if torch.compiler.is_exporting() else x


@SUFFIXES
def test_a_file_that_differs_is_not_written(two_inputs, tmp_path, suffix):
    model, file = tp.jit.load(two_inputs, outputs="dropout"), tmp_path / f"model{suffix}"
    (node,) = (node for node in model.graph.nodes if node.name == "dropout")
    model.set_submodule(node.target, Unfaithful())
    file.write_text("older")
    example = {"image": np.random.default_rng(0).normal(size=(2, 3, 3, 3)), "gain": np.ones(2)}
    example["image"] = example["image"][:, ::-1]
    with pytest.raises(RuntimeError, match=r"'dropout' differs .* by 1.0e-02 .* \[3, 3, 3, 3\]"):
        tp.jit.export(model, file, example=example)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["older"]


class Unguarded(torch.nn.Module):
    def forward(self, x):
        return x / (x.abs() + (0 if torch.compiler.is_exporting() else 1e-20))


def test_a_file_that_gives_nan_on_zeros_is_not_written(original, tmp_path):
    model = tp.jit.load(original)
    first = next(node.target for node in model.graph.nodes if node.op == "call_module")
    model.set_submodule(first, torch.nn.Sequential(Unguarded(), model.get_submodule(first)))
    with pytest.raises(RuntimeError, match="not finite on zeros"):
        tp.jit.export(model, tmp_path / "model.pt2")


def test_a_random_output_is_not_taken_for_a_difference(paddle, tmp_path):
    net = wrap(lambda x: (x + paddle.rand(paddle.shape(x)), x * 2))
    paddle.jit.save(net, str(tmp_path / "model"), [paddle.static.InputSpec([None, 3], name="x")])
    tp.jit.export(tp.jit.load(tmp_path), tmp_path / "model.onnx")
    noisy, doubled = opened(tmp_path / "model.onnx")(torch.ones(400, 3))
    assert 1.4 < noisy.mean() < 1.6
    assert doubled.eq(2).all()


def test_a_model_that_needs_an_example(paddle, tmp_path):
    net = wrap(lambda x: x.reshape([-1, 77, 13]))
    paddle.jit.save(net, str(tmp_path / "model"), [paddle.static.InputSpec([1, None], name="x")])
    model, file = tp.jit.load(tmp_path), tmp_path / "model.pt2"
    with pytest.raises(ValueError, match="no input that was made up, so pass real inputs as exam"):
        tp.jit.export(model, file)
    tp.jit.export(model, file, example={"x": torch.randn(1, 1001)})
    assert opened(file)(torch.ones(1, 3003))[0].shape == (3, 77, 13)


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("model.pt", {}, ValueError, "must end in .onnx or .pt2"),
        ("nowhere/model.onnx", {}, FileNotFoundError, "there is no folder"),
        ("model.onnx", {"opset": 11}, ValueError, r"opset must be from 18 to \d+, but it is 11"),
        ("model.onnx", {"opset": 99}, ValueError, "but it is 99"),
        ("model.pt2", {"example": {"x0": np.full((2, 4), np.nan)}}, ValueError, "has NaN"),
        ("model.pt2", {"opset": 18}, ValueError, "only an .onnx file has an opset"),
        ("model.onnx", {"example": [torch.ones(2, 4)]}, TypeError, "a dict of the inputs x0"),
        ("model.onnx", {"example": {"x": torch.ones(2, 4)}}, ValueError, "x0, but it has x"),
        ("model.onnx", {"example": {"x0": torch.ones(2, 5)}}, ValueError, r"of shape \[2, 4\]"),
    ],
)
def test_mistakes(original, tmp_path, name, options, error, message):
    with pytest.raises(error, match=message):
        tp.jit.export(tp.jit.load(original), tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_what_is_not_an_imported_module(original, tmp_path):
    for model in (torch.nn.ReLU(), original, torch.fx.symbolic_trace(torch.nn.ReLU())):
        with pytest.raises(TypeError, match=r"must be what jit\.load returned"):
            tp.jit.export(model, tmp_path / "model.onnx")
    with pytest.raises(ValueError, match="outputs must name tensors"):
        tp.jit.export(
            tp.jit.load(written.FOLDER / "2.6.2/arrays.tar.gz", outputs="size"),
            tmp_path / "model.onnx",
        )


@pytest.mark.parametrize("name", ["2.6.2/control_flow", "3.0.0/control_flow", "2.6.2/recurrence"])
def test_loops_branches_and_recurrent_layers_reach_a_pt2_file(name, tmp_path):
    archive = written.FOLDER / f"{name}.tar.gz"
    tp.jit.export(tp.jit.load(archive), tmp_path / "model.pt2")
    run = opened(tmp_path / "model.pt2")
    for inputs, results in written.trials(archive):
        assert_agree(run(*inputs), results)


def test_what_a_pt2_file_cannot_hold(tmp_path):
    model = tp.jit.load(written.FOLDER / "2.6.2/lists_in_loops.tar.gz")
    with pytest.raises(NotImplementedError, match="a tensor array, which only ONNX holds"):
        tp.jit.export(model, tmp_path / "model.pt2")
