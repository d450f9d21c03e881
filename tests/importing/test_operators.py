"""Every operator, in both formats, against Paddle's predictor."""

import copy
import io
import os
import sys
import tarfile
from pathlib import Path

import pytest
import torch
from support import ROOT, TESTS, output_of, require
from support.programs import assert_agree, predictor

import torch_paddle as tp
from torch_paddle._programs.readers import files, forms, schema
from torch_paddle._programs.registry import TRANSLATIONS

require("paddle")
from importing import cases, written  # noqa: E402
from importing.written.archive import PROGRAMS  # noqa: E402

SEEDS = range(int(os.environ.get("PROGRAM_SEEDS", "2")))
# The other cases need the flag that writes .pdmodel.
NAMES = [name for name in cases.CASES if not name.startswith("named_")]
NAMES.remove("lists_in_loops")
# test_gpu_programs.py has these.
ONLY_ON_GPUS = {
    "flash_attn",
    "fused_softmax_mask_upper_triangle",
    "memory_efficient_attention",
    "top_p_sampling",
}
ONLY_ON_GPUS_IN_PIR = {
    "depthwise_conv2d_bias",
    "depthwise_conv3d_bias",
    "max_with_index",
    "min_with_index",
    "rms_norm",
}


def check(folder):
    trials, model, paddle = torch.load(folder / "inputs.pt"), tp.jit.load(folder), predictor(folder)
    for inputs in trials:
        assert_agree(model(*inputs), paddle(*inputs))
    return model, trials


def operators_in(path):
    program, _ = files.read_model("test", path)
    return {each.name for block in program.body.blocks() for each in block.operations}


@pytest.mark.torchscript
def test_pir_programs_agree_and_survive_scripting_and_pickling(paddle, tmp_path, subtests):
    seen = set()
    for name in NAMES:
        for seed in SEEDS:
            with subtests.test(name=name, seed=seed):
                folder = cases.write(cases.build(name, seed), tmp_path / f"{name}-{seed}")
                seen |= operators_in(folder)
                model, trials = check(folder)
                torch.save(model, file := io.BytesIO())
                file.seek(0)
                copies = [torch.load(file, weights_only=False), copy.deepcopy(model)]
                copies += [] if name == "control_flow" else [torch.jit.script(model)]
                for other in copies:
                    assert_agree(other(*trials[-1]), model(*trials[-1]))
                    assert other.state_dict().keys() == model.state_dict().keys()
    kept = [*written.FOLDER.glob("1.*/*"), *written.FOLDER.glob("3.3.1/*")]
    seen = seen.union(*map(operators_in, kept))
    # test_quantized.py has the first, and the test below the others.
    elsewhere = {
        "dequantize_linear",
        "fake_channel_wise_quantize_abs_max",
        "moving_average_abs_max_scale",
    }
    assert TRANSLATIONS.keys() - seen == {*elsewhere, *ONLY_ON_GPUS, *ONLY_ON_GPUS_IN_PIR}


def test_pdmodel_programs_agree(paddle, tmp_path, subtests):
    environment = os.environ | {"FLAGS_enable_pir_api": "0"}
    output_of(sys.executable, "-m", "importing.legacy_cases", tmp_path, cwd=TESTS, env=environment)
    programs = []
    for folder in sorted(tmp_path.iterdir()):
        with subtests.test(folder.name):
            check(folder)
            programs.append((folder / "model.pdmodel").read_bytes())
    for archive in written.FOLDER.glob("[12].*/*"):
        with tarfile.open(archive) as tar:
            programs += [tar.extractfile(each).read() for each in tar if each.name in PROGRAMS]
    blocks = (block for data in programs for block in schema.parse("ProgramDesc", data).blocks)
    unseen = forms.FORMS.keys() - {op.type for block in blocks for op in block.ops}
    # Saving drops a result of these two, without which Paddle's predictor crashes.
    assert unseen == {"nanmedian", "rrelu", *ONLY_ON_GPUS}


def test_the_schema_is_a_part_of_paddles(paddle):
    from paddle.base.proto import framework_pb2

    def compare(ours, theirs):
        for field in ours.fields:
            other = theirs.fields_by_name[field.name]
            kind = field.TYPE_INT32 if other.enum_type else other.type
            assert (field.number, field.type, field.is_repeated) == (
                other.number,
                kind,
                other.is_repeated,
            )
            if field.message_type:
                compare(field.message_type, other.message_type)

    compare(schema.parse("ProgramDesc", b"").DESCRIPTOR, framework_pb2.ProgramDesc.DESCRIPTOR)
    assert schema.DENSE_TENSOR == framework_pb2.VarType.DENSE_TENSOR
    assert schema.DENSE_TENSOR_ARRAY == framework_pb2.VarType.DENSE_TENSOR_ARRAY
    for code, dtype in schema.DTYPES.items():
        name = (
            framework_pb2.VarType.Type.Name(code)
            .lower()
            .replace("fp", "float")
            .replace("bf", "bfloat")
        )
        assert getattr(torch, name) == dtype


def test_the_docs_list_the_registry():
    page = Path(ROOT / "docs" / "reference" / "importing.md").read_text()
    listed = page.partition("<!-- operators -->")[2].split("```")[1].split()[1:]
    assert listed == supported(), "run python -m importing.test_operators in tests/"


def supported():
    return sorted([*TRANSLATIONS, "assign", "linear_v2", "if", "while"])


if __name__ == "__main__":
    import re
    import textwrap

    path = ROOT / "docs" / "reference" / "importing.md"
    block = f"<!-- operators -->\n```text\n{textwrap.fill(' '.join(supported()), 100)}\n```"
    path.write_text(
        re.sub(r"<!-- operators -->\n```.*?```", block, path.read_text(), flags=re.DOTALL)
    )
