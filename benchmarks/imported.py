"""The jobs of jit.load, on the trained PP-OCRv4 models."""

import functools
import importlib
import logging
import multiprocessing
import os
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import numpy as np
import report
import torch
from harness import OURS, Call, Job, paddle_or_none, peak_bytes, shape_text

import torch_paddle

SHAPES = {"detector": (1, 3, 640, 640), "recogniser": (6, 3, 48, 320)}


def programs() -> ModuleType:
    """The tests know where the models are, and how to run Paddle's predictor."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    return importlib.import_module("support.programs")


def _openvino() -> ModuleType:
    sys.modules["openvino_telemetry"] = None  # OpenVINO then sends no usage reports.
    return importlib.import_module("openvino")


def _in_openvino(folder: Path) -> Callable[[np.ndarray], object]:
    """On some processors it would otherwise use bfloat16."""
    settings = {"INFERENCE_NUM_THREADS": torch.get_num_threads(), "INFERENCE_PRECISION_HINT": "f32"}
    return _openvino().Core().compile_model(folder / "inference.pdmodel", "CPU", settings)


def _optimised(folder: Path) -> torch.nn.Module:
    return torch_paddle.jit.optimize_for_inference(torch_paddle.jit.load(folder))


def _inference(name: str) -> Job:
    def prepare() -> dict[str, Call]:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        logging.disable(logging.INFO)  # Paddle turns on every library's messages.
        folder, x = programs().trained(name), torch.randn(SHAPES[name])
        model, options = torch_paddle.jit.load(folder), onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads = torch.get_num_threads()
        with tempfile.TemporaryDirectory() as scratch:
            torch_paddle.jit.export(model, file := Path(scratch) / "model.onnx")
            session = onnxruntime.InferenceSession(file, options)
        openvino = _in_openvino(folder)
        runners = {
            OURS: _optimised(folder),
            "Paddle, plain": programs().predictor(folder, threads=threads),
            "the plain module": torch.no_grad()(model),
            "compiled": torch.no_grad()(torch.compile(model, options={"freezing": True})),
            "OpenVINO": lambda x: openvino(x.numpy()),
            "onnxruntime": lambda x: session.run(None, {"x": x.numpy()}),
            "Paddle, oneDNN": programs().predictor(folder, onednn=True, threads=threads),
        }
        return {peer: functools.partial(run, x) for peer, run in runners.items()}

    headline = f"PP-OCRv4's {name}, imported and optimised"
    return Job(f"{name}, {shape_text(SHAPES[name])}", prepare, headline)


def jobs(device: str) -> list[Job]:
    return [_inference(name) for name in SHAPES if device == "cpu" and paddle_or_none()]


def _seconds_to_first_result(name: str, is_ours: bool) -> float:
    folder, x = programs().trained(name), torch.randn(SHAPES[name])
    _openvino()
    start = time.perf_counter()
    _optimised(folder)(x) if is_ours else _in_openvino(folder)(x.numpy())
    return time.perf_counter() - start


def starting_table() -> str:
    """Each start has a process of its own, since both libraries keep the kernels that they made."""

    def median(name: str, is_ours: bool) -> str:
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            times = [pool.apply(_seconds_to_first_result, (name, is_ours)) for _ in range(3)]
        return report.duration(sorted(times)[1])

    rows = [[name, median(name, True), median(name, False)] for name in SHAPES]
    return report.table(["model", "our time", "OpenVINO's time"], rows)


def _loading(name: str, folder: Path) -> list[str]:
    def load() -> object:
        return torch_paddle.jit.load(folder)

    seconds = sorted(timeit.repeat(load, "gc.enable()", number=1, repeat=5))[2]
    weights = next(folder.glob("*.pdiparams")).stat().st_size
    return [name, report.duration(seconds), report.number(peak_bytes(load) / weights)]


def loading_table() -> str:
    rows = [_loading(name, programs().trained(name)) for name in SHAPES]
    layers = importlib.import_module("paddle").nn
    for count in (100, 1000):
        net = layers.Sequential(
            *(each for _ in range(count) for each in (layers.Linear(128, 128), layers.ReLU()))
        )
        with tempfile.TemporaryDirectory() as folder:
            rows.append(
                _loading(
                    f"{count:,} linear layers",
                    programs().save(net, Path(folder), [torch.empty(1, 128)]),
                )
            )
    return report.table(["model", "time", "peak memory over the weights' size"], rows)
