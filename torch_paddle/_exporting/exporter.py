"""The steps of an export, which leaves a file only if it agrees with the module."""

import dataclasses
import importlib.util
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import fx

from torch_paddle._exporting import checking, pt2, tracing, trials
from torch_paddle._optimizing.optimizer import is_optimized
from torch_paddle._programs import copying, cuts
from torch_paddle._programs.inputs import InputSpec, spec_of

_ONNX_PACKAGES = ("onnx", "onnxscript", "onnxruntime")
_OPSETS = range(18, 24)


@dataclasses.dataclass
class Report:
    """`distances` has each set of input shapes that was compared, and the largest difference."""

    inputs: InputSpec
    outputs: InputSpec
    distances: dict[str, float]
    files: list[Path]


def check_request(file: Path, opset: int | None) -> None:
    """It needs no model, so the command asks before it loads one."""
    suffix = file.suffix.lower()
    if suffix not in (".onnx", ".pt2"):
        raise ValueError(f"jit.export: the file must end in .onnx or .pt2, but it is {file}")
    if not file.parent.is_dir():
        raise FileNotFoundError(f"jit.export: there is no folder {file.parent}")
    if file.is_dir():
        raise IsADirectoryError(f"jit.export: {file} is a folder")
    if torch.__version__ < "2.11":
        raise ImportError(f"jit.export needs torch 2.11 or later, but this is {torch.__version__}")
    if suffix == ".pt2" and opset is not None:
        raise ValueError("jit.export: only an .onnx file has an opset")
    if opset is not None and opset not in _OPSETS:
        raise ValueError(
            f"jit.export: opset must be from {_OPSETS[0]} to {_OPSETS[-1]}, but it is {opset!r}"
        )
    missing = [name for name in _ONNX_PACKAGES if importlib.util.find_spec(name) is None]
    if suffix == ".onnx" and missing:
        raise ImportError(
            f"jit.export: ONNX needs more packages; run: pip install {' '.join(missing)}"
        )


def export(
    model: fx.GraphModule,
    file: Path,
    example: Mapping[str, Any] | None,
    opset: int | None,
    announce: Callable[[str], object] = lambda _: None,
) -> Report:
    check_request(file, opset)
    spec = spec_of(model) if isinstance(model, fx.GraphModule) else None
    if spec is None:
        raise TypeError(
            "jit.export: model must be what jit.load returned, with its input_spec, but it is a "
            f"{type(model).__name__} without one"
        )
    copying.refuse_patched("jit.export", model)
    if is_optimized(model):
        raise ValueError(
            "jit.export: pass the module that jit.load returned, and not its optimised copy; "
            "runtimes make such changes themselves"
        )
    with (
        torch.inference_mode(False),
        torch.no_grad(),
        torch.device("cpu"),
        torch.autocast("cpu", enabled=False),
        torch.random.fork_rng([]),
        tempfile.TemporaryDirectory(dir=file.parent, prefix=".export-") as folder,
    ):
        torch.default_generator.manual_seed(0)
        announce("running the model")
        given, model = getattr(model, "output_names", []), copying.copied(model, {}).cpu().eval()
        found = trials.find(model, spec, example)
        names = _output_names(given, len(found[0].results), spec)
        draft, stand_ins = Path(folder) / file.name, trials.for_tracing(found)
        for traced in stand_ins:
            request = tracing.Request(model, spec, traced, found[0].inputs, names, draft, announce)
            try:
                written = _write(request, opset)
                announce("checking the file")
                distances = _compare(model, written.run, found, names)
                break
            except (tracing.NodeError, RuntimeError) as error:
                is_certain = isinstance(error.__cause__, NotImplementedError)
                if is_certain or traced is stand_ins[-1]:
                    raise _explained(model, error, file) from error.__cause__
        if written.run_in_integers:
            first = found[0]
            distances = {f"{at} with session.disable_quant_qdq=1": n for at, n in distances.items()}
            distances[f"{trials.shapes_of(first.inputs)} with onnxruntime's defaults"] = max(
                map(checking.distance, written.run_in_integers(first.inputs), first.results)
            )
        # Weights beyond 2 GB lie in a second file, which goes first.
        drafts = sorted(Path(folder).iterdir(), key=draft.__eq__)
        files = [path.replace(file.with_name(path.name)) for path in drafts]
    return Report(written.inputs, written.outputs, distances, files)


def _write(request: tracing.Request, opset: int | None) -> tracing.Written:
    if request.file.suffix.lower() == ".pt2":
        return pt2.write(request)
    request.announce("importing the exporter")
    from torch_paddle._exporting.onnx import writer

    return writer.write(request, opset)


def _output_names(given: list[str], count: int, spec: InputSpec) -> list[str]:
    """A file cannot give one name to two values."""
    names: list[str] = []
    for name in given if len(given) == count else [f"output_{n}" for n in range(count)]:
        while name in names or name in spec:
            name += "_"
        names.append(name)
    return names


def _compare(
    model: fx.GraphModule, run: checking.Runner, found: list[trials.Trial], names: list[str]
) -> dict[str, float]:
    measured = {trials.shapes_of(t.inputs): checking.check(model, run, t, names) for t in found}
    checking.check_blank(model, run, found[0].inputs, names)
    distances = {shapes: error for shapes, error in measured.items() if error is not None}
    usual = [trials.shapes_of(trial.inputs) for trial in found if not trial.is_extreme]
    if len(distances.keys() & usual) < min(2, len(usual)):
        raise RuntimeError(
            "jit.export: no file was written, since it differs from the module on inputs so near "
            "to ties that rounding may be the cause; pass real inputs as example="
        )
    return distances


def _explained(model: fx.GraphModule, error: Exception, file: Path) -> Exception:
    if not isinstance(error, tracing.NodeError):
        return error
    kind = "a .pt2 file" if file.suffix.lower() == ".pt2" else "ONNX"
    node = next((each for each in model.graph.nodes if each.name == error.node), None)
    if node is None:
        return NotImplementedError(f"jit.export: the model does not reach {kind}: {error}")
    cut = cuts.before(model.graph, [node])
    advice = f"; what comes before it is the model with outputs={cut}" * bool(cut)
    return NotImplementedError(f"jit.export: {node.name} does not reach {kind}: {error}{advice}")
