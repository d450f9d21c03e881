"""torch-paddle convert on the trained PP-OCRv4 models, and its files in onnxruntime."""

import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import imported
import numpy as np
import report
import torch
from harness import OURS, Call, Job, paddle_or_none, shape_text

PEER = "paddle2onnx"


def _command(tool: str, folder: Path, file: Path) -> list[str | Path]:
    if tool == OURS:
        return [sys.executable, "-m", "torch_paddle", "convert", folder, file]
    paths = [folder / "inference.pdmodel", folder / "inference.pdiparams", file]
    call = "import paddle2onnx, sys; paddle2onnx.export(*sys.argv[1:], opset_version=16)"
    return [sys.executable, "-c", call, *paths]


@functools.cache
def _converted(name: str, tool: str) -> tuple[bytes, float]:
    """The file, and the seconds from the start of the process to its end."""
    with tempfile.TemporaryDirectory() as folder:
        model, file = imported.programs().trained(name), Path(folder) / "model.onnx"
        start = time.perf_counter()
        subprocess.run(_command(tool, model, file), check=True, capture_output=True)
        return file.read_bytes(), time.perf_counter() - start


def _in_onnxruntime(name: str) -> Job:
    def prepare() -> dict[str, Call]:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
        feeds = {"x": np.random.default_rng(0).standard_normal(imported.SHAPES[name], np.float32)}
        return {
            tool: functools.partial(
                onnxruntime.InferenceSession(_converted(name, tool)[0], options).run, None, feeds
            )
            for tool in (OURS, PEER)
        }

    return Job(f"{name}, {shape_text(imported.SHAPES[name])}", prepare)


def jobs(device: str) -> list[Job]:
    return [_in_onnxruntime(n) for n in imported.SHAPES if device == "cpu" and paddle_or_none()]


def command_table() -> str:
    rows = [
        [name, *(f"{_converted(name, tool)[1]:.1f} s" for tool in (OURS, PEER))]
        for name in imported.SHAPES
    ]
    return report.table(["model", "our time", f"{PEER}'s time"], rows)
