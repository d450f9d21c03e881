"""Writes an ONNX file, and opens it in onnxruntime."""

import functools
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx_ir as ir
import onnxruntime
import onnxscript
import torch
from onnx_ir.passes.common import NameFixPass
from torch import Tensor, fx, nn

from torch_paddle._exporting import tracing
from torch_paddle._exporting.onnx import (
    accuracy,
    arrays,
    control_flow,
    layouts,
    nms,
    quantization,
    recurrence,
)
from torch_paddle._exporting.onnx.emitter import Emitter, Value
from torch_paddle._ops.library import ops
from torch_paddle._programs import modules
from torch_paddle._programs.inputs import InputSpec
from torch_paddle._programs.modules import arrays as array_layers
from torch_paddle._programs.modules import portable, suppression
from torch_paddle.onnx import translation_table

# Each takes an emitter first.
_RULES: tracing.Rules = {
    modules.While: control_flow.loop,
    modules.If: control_flow.branch,
    modules.Pack: recurrence.pack,
    modules.Unpack: recurrence.unpack,
    nn.LSTM: recurrence.run,
    nn.GRU: recurrence.run,
    nn.RNN: recurrence.run,
    portable.MulticlassNms3: nms.suppress,
    suppression.PolygonNms: nms.suppress,
    ops.multiclass_nms3: nms.suppress_natively,
    array_layers.NewArray: arrays.new,
    array_layers.ArrayWrite: arrays.write,
    array_layers.ArrayRead: arrays.read,
    array_layers.ArrayLength: arrays.length,
    array_layers.ArraySlice: arrays.slice_,
    array_layers.ArrayToTensor: arrays.to_tensor,
}


def _rules() -> tracing.Rules:
    if f"{modules.__name__}.vision" not in sys.modules:  # torchvision is optional.
        return _RULES
    from torch_paddle._exporting.onnx import vision

    return {**_RULES, **vision.RULES}


def write(request: tracing.Request, opset: int | None) -> tracing.Written:
    model, spec, inputs, _, names, file, announce = request
    emit = Emitter()
    rules = {key: functools.partial(rule, emit) for key, rule in _rules().items()}
    rules |= accuracy.rules_for(model)
    announce("tracing the model")
    model = tracing.editable(model)
    quantization.pair_up(model, emit)
    with tracing.quietly():
        program = tracing.trace(model, rules, spec, inputs)
    announce("translating it to ONNX")
    with tracing.quietly():
        exported = _translated(program, emit, opset)
        origins = _optimize(exported.model)
        _name(exported.model.graph, list(spec), names)
        exported.save(file)
    graph, opset = exported.model.graph, exported.model.opset_imports[""]

    def runner(fuses_pairs: bool) -> Callable[[list[Tensor]], list[Tensor]]:
        session = _session(file, origins, opset, fuses_pairs)

        def run(inputs: list[Tensor]) -> list[Tensor]:
            feeds = {name: x.numpy() for name, x in zip(spec, inputs, strict=True)}
            return [torch.from_numpy(result) for result in session.run(None, feeds)]

        return run

    # Integer kernels round a bias too, so a value near a tie takes another level.
    has_pairs = any(node.op_type == "DequantizeLinear" for node in graph)
    sizes = _sizes(graph.inputs), _sizes(graph.outputs)
    return tracing.Written(runner(not has_pairs), *sizes, runner(True) if has_pairs else None)


def _translated(program: torch.export.ExportedProgram, emit: Emitter, opset: int | None) -> Any:  # noqa: ANN401
    try:
        return torch.onnx.export(
            program,
            opset_version=opset,
            custom_translation_table=translation_table() | emit.translations(),
            optimize=False,
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        raise _located(error) from error


def _located(error: BaseException) -> tracing.NodeError:
    """The exporter's errors do not hold the node that it was working on, but its frames do."""
    name = None
    while True:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            nodes = (x for x in map(frame.f_locals.get, ("node", "n")) if isinstance(x, fx.Node))
            name = next(filter(None, map(tracing.origin, nodes)), name)
        if error.__cause__ is None:
            break
        error = error.__cause__
    if lacking := re.match(r"No ONNX function found for <\w+\(op='([\w.]+)'", str(error)):
        return tracing.NodeError(name, f"torch's exporter has no translation of {lacking[1]}")
    return tracing.NodeError(name, tracing.reason_for(error))


def _optimize(model: ir.Model) -> dict[str, str | None]:
    """Returns the module's node that each of the file's comes from."""
    for value in _values(model.graph):
        if isinstance(value.type, ir.SequenceType):
            value.shape = None
    accuracy.sharpen_last_sigmoids(model.graph)
    NameFixPass()(model)  # Copies of one script have the same names.
    onnxscript.optimizer.fold_constants(model, onnx_shape_inference=True)
    with accuracy.keeping_epsilons(model.graph):
        onnxscript.optimizer.optimize_ir(model)
    layouts.respell(model)
    origins = {}
    # The exporter's notes have paths of this machine.
    model.graph.metadata_props.clear()
    for node in model.graph.all_nodes():
        origins[str(node.name)] = tracing.origin(node.meta["node"]) if "node" in node.meta else None
        node.metadata_props.clear()
    return origins


def _values(graph: ir.Graph) -> list[Value]:
    inputs = [x for each in (graph, *graph.subgraphs()) for x in each.inputs]
    return inputs + [x for node in graph.all_nodes() for x in node.outputs]


def _name(graph: ir.Graph, inputs: list[str], outputs: list[str]) -> None:
    """Sizes are named after the inputs that have them. onnxruntime works out the others."""
    ends: dict[Value, str] = dict(
        zip([*graph.inputs, *graph.outputs], inputs + outputs, strict=True)
    )
    values = [*_values(graph), *graph.initializers.values()]
    taken = {value.name for value in values} | set(ends.values())
    for value in values:
        if value not in ends and value.name in ends.values():
            value.name = next(n for k in range(len(taken)) if (n := f"value_{k}") not in taken)
            taken.add(value.name)
    sizes: dict[object, str] = {}
    for value, name in ends.items():
        value.name = name
        for dim, size in enumerate(value.shape):
            sizes.setdefault(size, f"{name}_{dim}")
    for value in values:
        value.metadata_props.clear()
        if value.shape is not None:
            named = sizes if value in ends else {}
            value.shape = ir.Shape(n if isinstance(n, int) else named.get(n) for n in value.shape)


def _session(file: Path, origins: dict[str, str | None], opset: int, fuses_pairs: bool) -> Any:  # noqa: ANN401
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
    options.add_session_config_entry("session.disable_quant_qdq", "0" if fuses_pairs else "1")
    try:
        return onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    except Exception as error:  # Its errors have no base class of their own.
        node = next(filter(None, map(origins.get, re.findall(r"\w+", str(error)))), None)
        reason = str(error).rpartition(" failed:")[2].rpartition(" : ")[2]
        reason = reason.rpartition(" , Error ")[2]
        raise tracing.NodeError(
            node, f"onnxruntime refuses it at opset {opset}: {reason:.300}"
        ) from error


def _sizes(values: list[Value]) -> InputSpec:
    dtypes = {str(x): x for x in vars(torch).values() if isinstance(x, torch.dtype)}
    return {
        x.name: (
            tuple(size if isinstance(size, int) else None for size in x.shape),
            dtypes[f"torch.{x.dtype.numpy()}"],
        )
        for x in values
    }
