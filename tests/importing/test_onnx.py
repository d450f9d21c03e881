"""Every operator in onnxruntime, at the example's size and at others."""

import os

import pytest
import torch
from support import require
from support.onnx_export import load
from support.programs import assert_agree

import torch_paddle as tp
from importing import written
from torch_paddle._programs.readers import files

require("paddle")
from importing import cases  # noqa: E402

# docs/reference/importing.md lists what these hold that ONNX lacks.
ONLY_TORCH_EXPORT = ["antialiasing", "counts", "decompositions", "scans", "special_functions"]
BEYOND_ONNX = {
    *ONLY_TORCH_EXPORT,
    "beyond_export",
    "control_flow",
    "lists_in_loops",
    "polygons",
    "proposals",
    "ranks_and_stable_sorts",
    "recurrence_with_lengths",
    "regions",
    "suppression",
}
# Only these call our operators. The rest must be right without our translations.
NEED_THE_TABLE = {"products"}
NAMES = [name for name in cases.CASES if name not in BEYOND_ONNX and not name.startswith("named_")]
# Exporting with dynamic sizes takes a second for each of the costliest calls.
STEP = 1 if "PROGRAM_SEEDS" in os.environ else 3


def varying(path):
    return [
        {dim: torch.export.Dim.DYNAMIC for dim, size in enumerate(x.shape) if size is None}
        for x in files.read_model("test", path)[0].body.arguments
    ]


def check_export(path, trials):
    model = tp.jit.load(path)
    run = torch.export.export(model, tuple(trials[0]), dynamic_shapes=varying(path)).module()
    for inputs in trials:
        assert_agree(run(*inputs), model(*inputs))


def check(path, trials, table=None, outputs=None):
    model = tp.jit.load(path, outputs=outputs)
    exported = torch.onnx.export(
        model,
        tuple(trials[0]),
        dynamic_shapes=varying(path),
        custom_translation_table=table,
        verbose=False,
    )
    run = load(exported.model_proto, for_tensorrt=False)
    for inputs in trials:
        assert_agree(run(*inputs), model(*inputs))


@pytest.mark.parametrize("name", NAMES)
def test_cases(paddle, name, tmp_path):
    table = tp.onnx.translation_table() if name in NEED_THE_TABLE else None
    built = cases.build(name, 1)
    built.calls[: built.drawn] = built.calls[: built.drawn : STEP]
    check(cases.write(built, tmp_path), torch.load(tmp_path / "inputs.pt"), table)


@pytest.mark.parametrize("name", ONLY_TORCH_EXPORT)
def test_what_onnx_lacks_reaches_torch_export(paddle, name, tmp_path):
    check_export(cases.write(cases.build(name, 1), tmp_path), torch.load(tmp_path / "inputs.pt"))


@pytest.mark.parametrize("name", ["1.8.5/basics", "2.6.2/slicing", "2.6.2/pixel_positions"])
def test_the_rules_of_older_releases(name):
    archive = written.FOLDER / f"{name}.tar.gz"
    outputs = [node.name for node in tp.jit.load(archive).graph.output_node().args[0]]
    trials = [inputs for inputs, _ in written.trials(archive)]
    check(archive, trials, outputs=outputs[:: STEP if len(outputs) > 20 else 1])
