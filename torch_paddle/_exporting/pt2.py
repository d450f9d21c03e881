"""Writes what torch.export.load reads."""

import functools
from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from torch_paddle import _torch_private
from torch_paddle._exporting import tracing, trials
from torch_paddle._programs import modules
from torch_paddle._programs.modules import arrays, portable, suppression


def _recurrent_results(x: Tensor, state: Tensor | list[Tensor], *options: Any) -> Sequence[Tensor]:  # noqa: ANN401
    states, sides = [state] if isinstance(state, Tensor) else state, 1 + options[-2]
    return x.new_empty(*x.shape[:2], sides * states[0].size(2)), *map(torch.empty_like, states)


def _stand_in(name: str) -> tuple[Any, Any]:
    """torch.export would follow a recurrent operator step by step, and so fix the length."""
    real, qualified = getattr(torch.ops.aten, name).input, f"torch_paddle_export::{name}"
    schema = str(_torch_private.schema(real))
    torch.library.define(qualified, schema[schema.index("(") :])
    torch.library.register_fake(qualified, _recurrent_results)
    return getattr(torch.ops.torch_paddle_export, name).default, real


_RECURRENT = {name: _stand_in(name) for name in ("lstm", "gru", "rnn_tanh", "rnn_relu")}


def _recur(layer: nn.RNNBase, x: Tensor, state: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, Any]:
    weights = [each for direction in layer.all_weights for each in direction]
    options = layer.bias, layer.num_layers, 0.0, False, layer.bidirectional, False
    steps, *last = _RECURRENT[layer.mode.lower()][0](x, state, weights, *options)
    return steps, last if last[1:] else last[0]


def _refuse(reason: str, *_: object) -> NoReturn:
    raise NotImplementedError(reason)


_REFUSALS = {
    modules.Pack: "it is a recurrent layer with sequence_length, which only ONNX holds",
    portable.MulticlassNms3: "only ONNX holds it without torch_paddle's native library",
    suppression.PolygonNms: "its boxes are polygons",
    arrays.NewArray: "it is a tensor array, which only ONNX holds",
}
_RULES: tracing.Rules = dict.fromkeys([nn.LSTM, nn.GRU, nn.RNN], _recur) | {
    layer: functools.partial(_refuse, reason) for layer, reason in _REFUSALS.items()
}


def _sizes(x: Tensor) -> tuple[tuple[int | None, ...], torch.dtype]:
    return tuple(size if isinstance(size, int) else None for size in x.shape), x.dtype


def write(request: tracing.Request) -> tracing.Written:
    model, spec, inputs, example, names, file, announce = request
    announce("tracing the model")
    with tracing.quietly():
        program = tracing.trace(tracing.editable(model), _RULES, spec, inputs)
        for stand_in, real in _RECURRENT.values():
            for node in program.graph.find_nodes(op="call_function", target=stand_in):
                node.target = real
        for graph in program.graph_module.modules():
            # A branch's results were computed once outside it, for their shapes alone.
            graph.graph.eliminate_dead_code()
            for node in graph.graph.nodes:
                node.meta.pop("stack_trace", None)  # It has paths of this machine.
        # Its guards are about strides, and would refuse a batch of 1. The check tries such sizes.
        _torch_private.guards_code(program).clear()
        program.example_inputs = tuple(example), {}
        torch.export.save(program, file)
        loaded = torch.export.load(file).module()
    values = {node.name: node.meta.get("val") for node in program.graph.nodes}
    signature = program.graph_signature
    taken = {str(name): _sizes(values[name]) for name in signature.user_inputs}
    given = dict(zip(names, (_sizes(values[n]) for n in signature.user_outputs), strict=True))
    return tracing.Written(functools.partial(trials.results_of, loaded), taken, given)
