"""The command torch-paddle."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from support import ROOT
from support.exported import opened
from support.programs import save, trained, wrap

from importing import written
from torch_paddle._command.main import main

needs_export = pytest.mark.skipif(torch.__version__ < "2.11", reason="jit.export needs torch 2.11")


@pytest.fixture
def command(capsys):
    def run(*arguments):
        capsys.readouterr()
        try:
            status = main([str(each) for each in arguments])
        except SystemExit as end:
            status = end.code
        return status, *capsys.readouterr()

    return run


def _edited(folder, old, new):
    program = folder / "model.json"
    assert old in program.read_text()
    program.write_text(program.read_text().replace(old, new))
    return folder


@pytest.mark.parametrize("arguments", [["--help"], ["convert", "-h"], ["convert", "model"]])
def test_help_and_mistakes_do_not_wait_for_torch(arguments, tmp_path):
    script = tmp_path / "torch-paddle"
    entry = re.search(r'torch-paddle = "(.*):(.*)"', (ROOT / "pyproject.toml").read_text())
    script.write_text(f"import sys\nfrom {entry[1]} import {entry[2]}\nsys.exit({entry[2]}())")
    for start in (["-m", "torch_paddle"], [script]):
        line = [sys.executable, "-X", "importtime", *start, *arguments]
        done = subprocess.run(line, capture_output=True, text=True, check=False)
        assert not re.search(r"\| +(torch|numpy)$", done.stderr, re.MULTILINE)
        if "model" in arguments:
            assert done.returncode == 2
            assert "torch-paddle: the following arguments are required: FILE" in done.stderr
        else:
            assert (done.returncode, done.stdout[:19]) == (0, "usage: torch-paddle")


def test_inspect(command):
    status, out, err = command("inspect", trained("classifier"))
    assert (status, err) == (0, "")
    rows = dict(line.split(None, 1) for line in out.splitlines()[1:])
    assert rows["format"].startswith(".pdmodel")
    assert rows["input"] == "x: float32 [?, 3, ?, ?]"
    assert rows["output"] == "softmax_0.tmp_0: float32 [?, 2]"
    assert re.fullmatch(r"\d+ operations, 1\d\d,\d+ weights in 0.5 MB", rows["size"])
    assert rows["lacks"] == "nothing"
    assert re.fullmatch(r"before its softmax: outputs=\['\w+'\]", rows["cut"])


def test_inspect_cuts_before_nms_but_not_in_attention(command, paddle, tmp_path):
    _, out, _ = command("inspect", written.FOLDER / "3.0.0/suppression.tar.gz")
    assert re.search(r"before its NMS: outputs=\['\w+', '\w+'", out)
    save(wrap(lambda x: paddle.nn.functional.softmax(x @ x) @ x), tmp_path, [torch.ones(2, 2)])
    status, out, _ = command("inspect", tmp_path)
    assert status == 0
    assert "outputs=" not in out


def test_inspect_goes_on_after_a_model_that_does_not_load(command, original, folder, tmp_path):
    _edited(folder, "1.gelu", "1.unheard_of")
    status, out, err = command("inspect", tmp_path / "nothing", folder, original)
    assert status == 1
    assert re.fullmatch(r"torch-paddle: .*nothing.*\n", err)
    assert re.search(r"lacks +unheard_of \(1x\)\n.*outputs=\['\w+'\]\n(.*\n)+.*lacks +nothing", out)


@needs_export
def test_names_reach_the_terminal_as_plain_text(command, folder, tmp_path):
    _edited(folder, '"x0"', json.dumps("x\x1b[2J\n\u202e0"))
    for arguments in (["inspect", folder], ["convert", folder, tmp_path / "\x1b[1m.onnx"]):
        status, out, _ = command(*arguments)
        assert status == 0
        assert r"x\x1b[2J\n\u202e0: float32 [2, 4]" in out
        assert out.replace("\n", "").isprintable()
    assert opened(tmp_path / "\x1b[1m.onnx").inputs == ["x\x1b[2J\n\u202e0"]


@needs_export
def test_convert_with_every_option(command, folder, tmp_path):
    np.savez(tmp_path / "inputs.npz", x0=np.ones((2, 4)))
    (folder / "model.pdiparams").rename(tmp_path / "other.pdiparams")
    status, out, err = command(
        *("convert", folder, tmp_path / "cut.onnx", "--example", tmp_path / "inputs.npz"),
        *("--outputs", "gelu", "--weights", tmp_path / "other.pdiparams", "--opset", 21),
    )
    assert (status, err) == (0, "")
    assert re.fullmatch(
        r"wrote .*cut.onnx \(.* kB\)\n +input +x0: float32 \[2, 4\]\n"
        r" +output +gelu: float32 \[2, 3\]\n +difference \d.\de[-+]\d\d at \[2, 4\]\n",
        out,
    )
    assert opened(tmp_path / "cut.onnx").model.opset_import[0].version == 21


@needs_export
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nothing a.onnx", "nothing"),
        ("v1.5 a.txt", "the file must end in .onnx or .pt2"),
        ("v1.5 nowhere/a.onnx", "there is no folder nowhere"),
        ("v1.5 a.onnx --opset 9", "--opset must be from 18"),
        ("v1.5 a.onnx --opset new", "invalid int value"),
        ("v1.5 a.onnx --outputs nothing", "--outputs must name nodes"),
        ("v1.5 a.onnx --weights nothing", "--weights is nothing, which is not a file"),
        ("v1.5 a.onnx --example nothing.npz", "nothing.npz"),
        ("v1.5 a.onnx --example v1.5/model.json", "is not an .npz file"),
        ("v1.5 a.onnx --example unnamed.npz", "--example must have the inputs x0"),
    ],
)
@pytest.mark.usefixtures("folder")
def test_a_mistake_gets_one_line(command, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    np.savez("unnamed.npz", np.ones((2, 4)))
    status, out, err = command("convert", *arguments.split())
    assert status != 0
    assert out == ""
    assert re.fullmatch(f"torch-paddle: .*{message}.*\n", err)
    assert "jit." not in err


@needs_export
def test_a_refusal_names_the_option_that_helps(command, folder, tmp_path):
    arguments = "convert", _edited(folder, "1.gelu", "1.unheard_of"), tmp_path / "a.pt2"
    status, _, err = command(*arguments)
    assert status == 1
    advice = re.fullmatch(r".*unheard_of \(1x\); .* (--outputs \w+)\n", err)[1]
    assert command(*arguments, *advice.split())[0] == 0


@needs_export
def test_a_terminal_shows_progress_and_paddle_is_not_imported(original, tmp_path):
    (tmp_path / "paddle.py").write_text("raise SystemExit('Paddle was imported')")
    screen, terminal = os.openpty()
    line = [sys.executable, "-m", "torch_paddle", "convert", original, "a.onnx"]
    with subprocess.Popen(line, stdout=terminal, stderr=terminal, cwd=tmp_path) as process:
        os.close(terminal)
        shown = b""
        with pytest.raises(OSError, match="Input/output"):  # noqa: PT012
            while True:
                shown += os.read(screen, 4096)
    os.close(screen)
    assert process.returncode == 0, shown
    assert re.fullmatch(rb"(\r[\w ]+\.\.\. \d+ s *)+\r +\rwrote a\.onnx.*\n(  .*\n){3}", shown)
