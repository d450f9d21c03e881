"""Runs inspect and convert."""

import argparse
import ast
import gc
import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import fx

from torch_paddle import jit
from torch_paddle._command import arguments
from torch_paddle._command.terminal import NAME, progress, say
from torch_paddle._programs import cuts, releases
from torch_paddle._programs.inputs import InputSpec
from torch_paddle._programs.program import Program, Variable
from torch_paddle._programs.readers import files
from torch_paddle._programs.refusal import UnsupportedModelError

# Any other error is a fault of ours, and keeps its traceback.
_CALLER = re.compile(r"jit\.(load|export): |jit\.export (?=needs)")
# What training leaves off a model's end, by the names of its nodes.
_ENDINGS = {"softmax": r"(log_)?softmax(_\d+)?", "NMS": r"(multiclass_|matrix_)nms3?(_\d+)?"}


def run() -> int:
    """The entry point, which has the process to itself."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # An exit, unlike the signal's default, removes the unfinished file.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # The collector would walk torch's millions of objects again and again.
    gc.freeze()
    gc.set_threshold(200_000)
    try:
        return main()
    except KeyboardInterrupt:
        return 130
    finally:
        gc.freeze()


def main(given: Sequence[str] | None = None) -> int:
    options = arguments.parser().parse_args(given)
    if options.command == "convert":
        return int(not _reporting(_convert, options))
    loaded = [_reporting(_inspect, model, options.weights) for model in options.models]
    return int(not all(loaded))


def _reporting(function: Any, *args: object) -> bool:  # noqa: ANN401
    try:
        return bool(function(*args))
    except UnsupportedModelError as error:
        advice = f"; what comes before that converts with {_option(error.cut)}" * bool(error.cut)
        message = f"the model uses what is not supported: {'; '.join(_lacks(error))}{advice}"
    except Exception as error:
        if not (isinstance(error, OSError) or _CALLER.match(str(error))):
            raise
        message = _in_our_words(str(error))
    sys.stdout.flush()
    say(f"{NAME}: {message}", sys.stderr)
    return False


def _in_our_words(message: str) -> str:
    message = re.sub(r"outputs=(\[[\w', ]+\])", lambda m: _option(ast.literal_eval(m[1])), message)
    message = re.sub(r"\bas (example|weights)=", r"with --\1", message)
    message = re.sub(r"(?<=: )(example|weights|outputs|opset) (?=must|is|may)", r"--\1 ", message)
    message = message.replace("nodes that print(model.code) shows", "nodes of the model")
    return _CALLER.sub(lambda m: "" if m[1] else "convert ", message, count=1)


def _option(outputs: list[str]) -> str:
    return f"--outputs {' '.join(outputs)}"


def _lacks(error: UnsupportedModelError) -> list[str]:
    return [f"{what} ({count}x)" for what, count in error.problems.items()]


def _row(label: str, text: str) -> None:
    say(f"  {label:<11}{text}")


def _tensors(label: str, spec: InputSpec) -> None:
    for name, (shape, dtype) in spec.items():
        sizes = ", ".join("?" if size is None else str(size) for size in shape)
        _row(label, f"{name}: {str(dtype).removeprefix('torch.')} [{sizes}]")


def _convert(options: argparse.Namespace) -> bool:
    with progress() as announce:
        announce("loading the model")
        from torch_paddle._exporting import exporter  # It imports torch's compiler, which is slow.

        exporter.check_request(options.file, options.opset)
        example = _arrays(options.example) if options.example else None
        model = jit.load(options.model, outputs=options.outputs, weights=options.weights)
        report = exporter.export(model, options.file, example, options.opset, announce)
    say(f"wrote {', '.join(f'{f} ({_bytes(f.stat().st_size)})' for f in report.files)}")
    _tensors("input", report.inputs)
    _tensors("output", report.outputs)
    for shapes, distance in report.distances.items():
        _row("difference", f"{distance:.1e} at {shapes}")
    return True


def _arrays(file: Path) -> dict[str, Any]:
    with file.open("rb") as stream:
        try:
            return {name: torch.tensor(array) for name, array in np.load(stream).items()}
        except Exception as error:  # A damaged file can raise nearly anything.
            raise ValueError(
                f"jit.export: {file} is not an .npz file of numeric arrays, as numpy.savez writes"
            ) from error


def _bytes(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e5 else f"{count / 1e3:.1f} kB"


def _inspect(path: Path, weights: Path | None) -> bool:
    with progress() as announce:
        announce("loading the model")
        program, source = files.read_model("jit.load", path, weights)
    say(source)
    _describe(program, source)
    del program
    try:
        with progress() as announce:
            announce("translating the model")
            model = jit.load(path, weights=weights)
    except UnsupportedModelError as error:
        for line in _lacks(error):
            _row("lacks", line)
        if error.cut:
            _row("cut", f"before what it lacks: outputs={error.cut}")
        return False
    _row("lacks", "nothing")
    for what, cut in _cuts(model.graph):
        _row("cut", f"before its {what}: outputs={cut}")
    return True


def _describe(program: Program, source: str) -> None:
    writer, body = program.writer, program.body
    if source.lower().endswith(".json"):
        _row("format", f"PIR, from Paddle {writer.major}.{writer.minor} or later")
    elif writer in (releases.Release.of_pdmodel(0, each) for each in (False, True)):
        _row("format", ".pdmodel, from a Paddle that stored no version")
    else:
        _row("format", f".pdmodel, from Paddle {'.'.join(map(str, writer))}")
    for label, names, values in [
        ("input", program.input_names, body.arguments),
        ("output", program.output_names, body.results),
    ]:
        for name, x in zip(names, values, strict=True):
            if isinstance(x, Variable) and not x.is_array:
                _tensors(label, {name: (x.shape, x.dtype)})
            else:
                _row(label, f"{name}: not a tensor")
    tensors = [each.weight.tensor for each in program.weights.values() if each.weight]
    _row(
        "size",
        f"{sum(len(block.operations) for block in body.blocks()):,} operations, "
        f"{sum(x.numel() for x in tensors):,} weights in {_bytes(sum(x.nbytes for x in tensors))}",
    )


def _cuts(graph: fx.Graph) -> Iterator[tuple[str, list[str]]]:
    """A softmax that a product follows, as in attention, is not the model's end."""
    inner: set[fx.Node] = set()
    for node in reversed(graph.nodes):
        if node in inner or re.match(r"matmul|bmm|einsum|linear|conv", node.name):
            inner.update(node.all_input_nodes)
    for what, names in _ENDINGS.items():
        nodes = [n for n in graph.nodes if re.fullmatch(names, n.name) and n not in inner]
        if cut := cuts.before(graph, nodes):
            yield what, cut
