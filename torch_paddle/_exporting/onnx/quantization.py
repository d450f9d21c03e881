"""Quantised tensors as QuantizeLinear and DequantizeLinear, for integer kernels.

What those cannot hold stays floating-point arithmetic: more than 8 bits, a scale that is measured
at run time, and a layer that computes on the integers themselves.
"""

import functools
from collections.abc import Callable
from typing import Any

import onnx_ir as ir
import torch
from onnxscript import opset18 as op
from torch import Tensor, fx

from torch_paddle._exporting.onnx.emitter import Emitter, Type, Value
from torch_paddle._programs.modules.quantization import Dequantize, Quantize
from torch_paddle._programs.outline import drop_unused

# With signed weights, onnxruntime's sums overflow on processors without VNNI, and results move by
# several percent. So levels are stored unsigned, around this zero point.
_ZERO = 128


def _constant(x: Tensor) -> Value:
    return op.Constant(value=ir.tensor(x.detach().contiguous().numpy()))


def _linear(operator: Any, x: Value, step: Tensor, axis: int) -> Value:  # noqa: ANN401
    step = step.flatten() if step.numel() > 1 else step.reshape([])
    zero = torch.full_like(step, _ZERO, dtype=torch.uint8)
    return operator(x, _constant(step), _constant(zero), axis=max(axis, 0))


def _stored(levels: Tensor, step: Tensor, axis: int, _: Value) -> Value:
    return _linear(op.DequantizeLinear, _constant((levels + _ZERO).to(torch.uint8)), step, axis)


def _rounded(layer: Quantize, scale: Tensor, step: Tensor, axis: int, x: Value) -> Value:
    unit = scale / layer.largest
    if not layer.ties_to_even:  # A step that is just smaller takes a tie away from zero.
        unit, step = (each * (1 - 2.0**-22) for each in (unit, step))
    if layer.largest < 127 or not layer.ties_to_even:
        shape = [-1 if dim == layer.axis else 1 for dim in range(len(x.shape))]
        low, high = -scale - unit * layer.ties_to_even, scale
        if scale.numel() == 1:
            x = op.Clip(x, _constant(low.reshape([])), _constant(high.reshape([])))
        else:
            x = op.Min(op.Max(x, _constant(low.reshape(shape))), _constant(high.reshape(shape)))
    levels = _linear(op.QuantizeLinear, x, unit, layer.axis)
    return _linear(op.DequantizeLinear, levels, step, axis)


def _constants(model: fx.GraphModule) -> dict[fx.Node, Any]:
    """The values that quantising layers read, and that depend on no input."""
    interpreter, varying, needed = fx.Interpreter(model), set[fx.Node](), set[fx.Node]()
    for node in model.graph.nodes:
        if node.op == "placeholder" or not varying.isdisjoint(node.all_input_nodes):
            varying.add(node)
    for node in reversed(model.graph.nodes):
        if node in needed or isinstance(_layer(model, node), Quantize | Dequantize):
            needed.update(set(node.all_input_nodes) - varying)
    for node in filter(needed.__contains__, model.graph.nodes):
        interpreter.env[node] = interpreter.run_node(node)
    return interpreter.env


def _layer(model: fx.GraphModule, node: fx.Node) -> Any:  # noqa: ANN401
    return model.get_submodule(str(node.target)) if node.op == "call_module" else None


def _is_scale(x: Tensor | None) -> bool:
    return x is not None and x.dtype == torch.float32 and bool(((x > 1e-30) & x.isfinite()).all())


def _fits_int8(layer: object) -> bool:
    return isinstance(layer, Quantize) and layer.largest <= 127


def _weight(emit: Emitter, levels: Tensor, step: Tensor, axis: int) -> Callable[[], Tensor]:
    nodes = functools.partial(_stored, levels, step, axis)
    return lambda: emit(nodes, [torch.zeros([])], Type(torch.float32, levels.shape))[0]


def _activation(emit: Emitter, nodes: Callable[[Value], Value]) -> Callable[[Tensor], Tensor]:
    return lambda x: emit(nodes, [x.float()], Type(torch.float32, x.shape))[0].to(x.dtype)


def pair_up(model: fx.GraphModule, emit: Emitter) -> None:
    """Changes the graph, which afterwards runs only under torch.export."""
    values = _constants(model)
    for node in model.graph.nodes:
        layer = _layer(model, node)
        if not (isinstance(layer, Dequantize) and _is_scale(values.get(node.args[1]))):
            continue
        source, step = node.args[0], values[node.args[1]] / layer.largest
        first, levels = _layer(model, source), values.get(source)
        if levels is not None and torch.equal(levels.to(torch.int8).float(), levels):
            node.op, node.args = "call_function", ()
            node.target = _weight(emit, levels, step, layer.axis)
        elif _fits_int8(first) and _is_scale(values.get(source.args[1])):
            nodes = functools.partial(_rounded, first, values[source.args[1]], step, layer.axis)
            node.op, node.args = "call_function", source.args[:1]
            node.target = _activation(emit, nodes)
    drop_unused(model.graph)
