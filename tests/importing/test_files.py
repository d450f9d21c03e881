"""Files as users bring them, and as an attacker might."""

import copy
import dataclasses
import functools
import pickle
import shutil
import traceback

import pytest
import torch
from support.programs import assert_agree, predictor, save, trained, wrap
from torch import Tensor

import torch_paddle as tp
from importing.editing import Writer, attribute, edit, first
from torch_paddle._programs import registry
from torch_paddle._programs.readers import schema

X = torch.linspace(-1, 1, 8).reshape(2, 4)


@pytest.mark.parametrize("file", ["model.json", "model.pdiparams"])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-5], "is truncated"),
        (lambda data: b"", "is empty"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        (lambda data: b"<!DOCTYPE html>", "is a web page"),
    ],
)
def test_a_damaged_file_is_named(folder, file, damage, message):
    (folder / file).write_bytes(damage((folder / file).read_bytes()))
    with pytest.raises(ValueError, match=f"{file} {message}"):
        tp.jit.load(folder)


def test_another_models_weights_are_refused(folder):
    weights = folder / "model.pdiparams"
    weights.write_bytes(weights.read_bytes() * 2)
    with pytest.raises(ValueError, match="another model's weights: it has more"):
        tp.jit.load(folder)
    shutil.copy(trained("classifier") / "inference.pdiparams", weights)
    with pytest.raises(ValueError, match=r"another model's weights: .*shape \[3\]"):
        tp.jit.load(folder)


def nest(_, ops):
    for _ in range(20):
        region = {"blocks": [{"args": [], "ops": [*ops]}]}
        ops[:] = [{"#": "1.if", "A": [], "I": [], "O": [], "regions": [region]}]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d, _: d["base_code"].update(version=5), "version 5 of the format, which is newer"),
        (lambda _, ops: first(ops, "1.gelu").update({"#": "1.gelu_grad"}), "is a training program"),
        (lambda _, ops: ops.remove(first(ops, "1.fetch")), "has no outputs, so it is a training"),
        (
            lambda _, ops: first(ops, "1.gelu").update(I=[{"%": 0}]),
            "damaged: .* gelu lacks an operand",
        ),
        (
            lambda _, ops: attribute(first(ops, "1.full"), "shape").update(D=[2**20] * 2),
            "limit of 4,",
        ),
        (lambda _, ops: first(ops, "p")["O"]["TT"]["D"].__setitem__(1, [2**40]), "limit of 4,"),
        (nest, "deeper than the limit of 16"),
    ],
)
def test_refusals(folder, change, message):
    with pytest.raises(ValueError, match=message):
        tp.jit.load(edit(folder, change))


def test_one_error_lists_all_that_is_unsupported(folder):
    def change(_, ops):
        first(ops, "1.gelu")["#"] = "1.unheard_of"
        attribute(first(ops, "1.dropout"), "mode")["D"] = "sideways"
        for op in ops:
            if op["#"] == "1.matmul":
                op["A"].append({"N": "alpha", "AT": {"#": "0.a_f32", "D": 2.0}})

    with pytest.raises(NotImplementedError) as error:
        tp.jit.load(edit(folder, change))
    lines = [line.strip() for line in str(error.value).splitlines()[1:]]
    assert lines == [
        "dropout with mode='sideways' (1x)",
        "matmul with alpha=2.0 (2x)",
        "unheard_of (1x)",
    ]


def test_nothing_hides_behind_an_unsupported_operator(tmp_path):
    w = Writer()
    x = w.op("unheard_of", w.input([1, 5, 6]), out=[1, 5, 6])
    limits = {"score_threshold": 0.1, "nms_top_k": 5, "keep_top_k": 5}
    boxes = w.op("multiclass_nms3", x, x, 0, out=[-1, 8], **limits)
    axis = w.op("argmax", x, w.integers(0), of="i64")
    total = w.op("cumsum", boxes, axis, out=[-1, 8], sideways=True)
    array = w.op("create_array")
    w.ops[-1]["O"][0]["TT"] = {"#": "1.t_dense_tensor_array"}
    part = w.op("slice", array, w.integers(0), w.integers(1), axes=[0])
    with pytest.raises(NotImplementedError) as error:
        tp.jit.load(w.save(tmp_path, total, part, w.op("reshape", w.full([2]), w.integers(3))))
    assert [line.strip()[:50] for line in str(error.value).splitlines()[1:]] == [
        "cumsum with sideways=True, with an axis, step or r",
        "multiclass_nms3 with 6 coordinates for a box (1x)",
        """reshape on constants that torch refuses: "shape '[""",
        "slice on a tensor array (1x)",
        "unheard_of (1x)",
    ]


def test_boxes_that_only_a_lod_divides_are_no_damage(tmp_path):
    w, limits = Writer(), {"score_threshold": 0.1, "nms_top_k": 5, "keep_top_k": 5}
    rows = w.op("multiclass_nms3", w.input([9, 2, 4]), w.input([9, 2]), 0, out=[-1, 6], **limits)
    with pytest.raises(NotImplementedError, match="multiclass_nms3 on sequences with LoD"):
        tp.jit.load(w.save(tmp_path, rows))


def test_an_item_of_a_list_of_sizes_needs_no_declared_length(tmp_path):
    w = Writer()
    x, sizes = w.input([1, 2]), w.op("0.combine", w.input([-1], "i64"), w.integers(2))
    model = tp.jit.load(w.save(tmp_path, w.op("expand", x, sizes, out=[-1, 2])))
    assert_agree(model(X[:1, :2], torch.tensor([3])), X[:1, :2].expand(3, 2))
    with pytest.raises(RuntimeError, match="invalid for input of size 2"):
        model(X[:1, :2], torch.tensor([3, 3]))


def test_an_item_keeps_the_dimension_that_a_pdmodel_declares(tmp_path):
    """Paddle 2.6 writes this under FLAGS_set_to_1d."""
    message = schema.parse("ProgramDesc", b"")
    message.version.version, block = 2_006_002, message.blocks.add()
    for name, dims in ("x", [4]), ("item", [1]):
        tensor = block.vars.add(
            name=name, type={"type": schema.DENSE_TENSOR}
        ).type.dense_tensor.tensor
        tensor.data_type, tensor.dims[:] = 5, dims
    column = [{"name": "col", "type": 0, "i": 0}]
    bounds = {"axes": [0], "starts": [2], "ends": [3], "decrease_axis": [0]}
    x, item = ({"parameter": "Out", "arguments": [name]} for name in ("x", "item"))
    block.ops.add(type="feed", outputs=[x], attrs=column)
    attributes = [{"name": name, "type": 3, "ints": ints} for name, ints in bounds.items()]
    block.ops.add(
        type="slice", inputs=[x | {"parameter": "Input"}], outputs=[item], attrs=attributes
    )
    block.ops.add(type="fetch", inputs=[item | {"parameter": "X"}], attrs=column)
    (tmp_path / "model.pdmodel").write_bytes(message.SerializeToString())
    assert_agree(tp.jit.load(tmp_path)(X[0]), X[0, 2:3])


def test_a_real_training_program_is_named(paddle, tmp_path):
    paddle.enable_static()
    try:
        with paddle.static.program_guard(
            program := paddle.static.Program(), paddle.static.Program()
        ):
            loss = paddle.nn.Linear(4, 1)(paddle.static.data("x", [2, 4])).mean()
            paddle.optimizer.SGD().minimize(loss)
    finally:
        paddle.disable_static()
    paddle.core.serialize_pir_program(program, str(tmp_path / "model.json"))
    with pytest.raises(ValueError, match="is a training program, with gradients"):
        tp.jit.load(tmp_path)


@pytest.mark.parametrize("kind", [KeyError, ValueError])
@pytest.mark.parametrize("name", ["gelu", "full"])
def test_a_slip_in_a_translation_is_ours(folder, monkeypatch, name, kind):
    function = registry.TRANSLATIONS[name].function

    @functools.wraps(function)
    def slip(*_, **__):
        raise kind("slip")

    translation = dataclasses.replace(registry.TRANSLATIONS[name], function=slip)
    monkeypatch.setitem(registry.TRANSLATIONS, name, translation)
    with pytest.raises(RuntimeError, match=f"translate {name}.*fault of torch_paddle") as error:
        tp.jit.load(folder)
    assert traceback.extract_tb(error.value.__cause__.__traceback__)[-1].name == "slip"


def test_a_name_has_one_translation():
    with pytest.raises(ValueError, match="gelu has a translation already"):
        registry.translates("gelu")(lambda: None)


def test_arithmetic_on_a_size_that_varies_is_right(tmp_path, monkeypatch):
    def half(x: "Tensor"):
        return x[: x.shape[0] // 2, : x.shape[1] - 1]

    def branch(x: "Tensor"):
        return x if x.shape[0] == 1 else -x

    for function in half, branch:
        translation = registry.Translation(function, None, False)
        monkeypatch.setitem(registry.TRANSLATIONS, function.__name__, translation)
    w = Writer()
    model = tp.jit.load(w.save(tmp_path, w.op("half", w.input([-1, 3]))))
    assert model(torch.ones(8, 3)).shape == (4, 2)
    w = Writer()
    with pytest.raises(RuntimeError, match="fault of torch_paddle"):
        tp.jit.load(w.save(tmp_path, w.op("branch", w.input([-1, 3]))))


def test_a_write_under_another_name_is_refused(paddle, tmp_path):
    class Writing(paddle.nn.Layer):
        def __init__(self, reads_the_other):
            super().__init__()
            self.reads_the_other = reads_the_other

        def forward(self, x):
            a = x * 2
            b = a.detach()
            b[0] = 9
            return (a if self.reads_the_other else x) + b

    with pytest.raises(NotImplementedError, match="changed in place under another name"):
        tp.jit.load(save(Writing(True), tmp_path / "a", [X]))
    folder = save(Writing(False), tmp_path / "b", [X])
    assert_agree(tp.jit.load(folder)(X), predictor(folder)(X))


def test_a_write_to_a_weight_is_refused(paddle, tmp_path):
    layer = paddle.nn.Linear(4, 4)
    save(wrap(lambda x: layer(x) + layer.bias.exp(), layer=layer), tmp_path, [X])
    with pytest.raises(NotImplementedError, match="a write to one of its own weights"):
        tp.jit.load(edit(tmp_path, lambda _, ops: first(ops, "1.exp").update({"#": "1.exp_"})))


def test_a_fused_kernel_of_a_pdmodel_is_refused_by_name(tmp_path):
    folder = shutil.copytree(trained("classifier"), tmp_path / "model")
    message = schema.parse("ProgramDesc", (folder / "inference.pdmodel").read_bytes())
    conv = next(op for op in message.blocks[0].ops if op.type == "conv2d")
    next(each for each in conv.attrs if each.name == "fuse_relu").b = True
    conv.inputs.add(parameter="ResidualData", arguments=["x"])
    (folder / "inference.pdmodel").write_bytes(message.SerializeToString())
    with pytest.raises(NotImplementedError, match="conv2d with fuse_relu=True, with ResidualData"):
        tp.jit.load(folder)


NAMES = [
    'a"); import os; ("',
    "x = 1\nraise SystemExit",
    "self",
    "torch",
    "class",
    "input",
    "graph",
    "training.x",
    "__class__.__init__",
    "0",
    "",
    "..",
    "权重",
    "a." * 5000,
]


@pytest.mark.torchscript
@pytest.mark.parametrize("name", NAMES, ids=lambda name: ascii(name[:12]))
def test_no_name_becomes_code(original, folder, name):
    edit(folder, lambda _, ops: attribute(first(ops, "1.data"), "name").update(D=name))
    info = {
        key: {"structured_name": f"{name}.weight"} for key in tp.load(folder / "model.pdiparams")
    }
    (folder / "model.pdiparams.info").write_bytes(pickle.dumps(info))
    model = tp.jit.load(folder)
    assert model.code.isascii()
    assert len(model.state_dict()) == 4
    for each in model, pickle.loads(pickle.dumps(model)), torch.jit.script(model):
        assert_agree(each(X), tp.jit.load(original)(X))


@pytest.mark.parametrize("equation", ["i'); raise SystemExit('", "i\n", "i->权"])
def test_no_equation_becomes_code(tmp_path, equation):
    w = Writer()
    w.save(tmp_path, w.op("einsum", w.op("0.combine", w.input([2])), equation=equation))
    with pytest.raises(NotImplementedError, match="einsum with equation="):
        tp.jit.load(tmp_path)


@pytest.mark.parametrize("names", [("input", "input_1"), ("X", "x"), ("id", "id_1"), ("aB", "a_b")])
def test_pickling_keeps_inputs_apart(tmp_path, names):
    w = Writer()
    a, b = (w.op("data", out=[1], name=name) for name in names)
    model = tp.jit.load(w.save(tmp_path, w.op("subtract", a, w.op("add", b, b, out=[1]), out=[1])))
    inputs = dict(zip(names, [torch.tensor([7.0]), torch.tensor([2.0])], strict=True))
    for _ in range(3):
        assert model(**inputs) == copy.deepcopy(model)(*inputs.values()) == 3
        model = pickle.loads(pickle.dumps(model))


def test_load_reads_the_weights_in_paddles_layouts(folder):
    weights = tp.load(folder / "model.pdiparams")
    assert [tuple(each.shape) for each in weights.values()] == [(3,), (4, 3), (2,), (3, 2)]
    with pytest.raises(ValueError, match="their order is not that of the definition"):
        tp.load_state_dict(tp.jit.load(folder), folder / "model.pdiparams", match="order")
    (folder / "model.json").unlink()
    with pytest.raises(FileNotFoundError, match="no program is at"):
        tp.load(folder / "model.pdiparams")
