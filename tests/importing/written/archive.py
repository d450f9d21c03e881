"""Packs a saved model with its results. Paddle 1 needs it to run on Python 3.7, without torch."""

import io
import tarfile
from pathlib import Path

import numpy as np
import paddle

PROGRAMS = "model.pdmodel", "__model__", "model"


def _without_call_stacks(data):
    """They hold the paths of the machine that saved the program."""
    framework = paddle.base if hasattr(paddle, "base") else paddle.fluid
    program = framework.proto.framework_pb2.ProgramDesc.FromString(data)
    for op in (op for block in program.blocks for op in block.ops):
        for attribute in [each for each in op.attrs if each.name == "op_callstack"]:
            op.attrs.remove(attribute)
    return program.SerializeToString()


def pack(name, folder, trials):
    arrays = {
        f"{trial}/{kind}/{index}": np.asarray(x)
        for trial, pair in enumerate(trials)
        for kind, tensors in [("input", pair[0]), ("result", pair[1])]
        for index, x in enumerate(tensors)
    }
    stream = io.BytesIO()
    np.savez(stream, **arrays)
    files = {
        each.name: _without_call_stacks(each.read_bytes())
        if each.name in PROGRAMS
        else each.read_bytes()
        for each in sorted(folder.iterdir())
        if each.name != "inputs.pt"
    }
    path = Path(__file__).parent / paddle.__version__ / f"{name}.tar.gz"
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w:gz") as tar:
        for member, data in {**files, "trials": stream.getvalue()}.items():
            info = tarfile.TarInfo(member)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
