"""Recurrent layers as ONNX's own. torch.export would unroll them, for one number of steps."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import onnx_ir as ir
import torch
from onnxscript import opset18 as op
from torch import Tensor, nn

from torch_paddle._exporting.onnx.emitter import Emitter, Type, Value

# ONNX's operator, and the places in torch's weights of its gates.
_MODES = {
    "LSTM": (op.LSTM, [0, 3, 1, 2]),
    "GRU": (op.GRU, [1, 0, 2]),
    "RNN_TANH": (op.RNN, [0]),
    "RNN_RELU": (op.RNN, [0]),
}


class _Packed(NamedTuple):
    steps: Tensor
    lengths: Tensor | None


def pack(_emit: Emitter, _layer: object, x: Tensor, lengths: Tensor) -> _Packed:
    return _Packed(x, lengths.int())


def unpack(_emit: Emitter, _layer: object, x: Tensor, _length: int) -> Tensor:
    return x


def _weights(layer: nn.RNNBase, depth: int, *kinds: str) -> Value:
    def gates(name: str) -> Tensor:
        weight = getattr(layer, name).detach()
        return torch.cat([weight.split(layer.hidden_size)[n] for n in _MODES[layer.mode][1]])

    sides = ["", "_reverse"][: 1 + layer.bidirectional]
    parts = [torch.cat([gates(f"{kind}_l{depth}{side}") for kind in kinds]) for side in sides]
    return op.Constant(value=ir.tensor(torch.stack(parts).numpy()))


def _layer(layer: nn.RNNBase, depth: int, count: int, x: Value, *values: Value) -> Sequence[Value]:
    states, lengths = values[:count], values[count] if values[count:] else None
    options: dict[str, Any] = {"linear_before_reset": 1} if layer.mode == "GRU" else {}
    if layer.mode == "RNN_RELU":
        options["activations"] = ["Relu"] * (1 + layer.bidirectional)
    return _MODES[layer.mode][0](  # type: ignore[no-any-return]
        x,
        _weights(layer, depth, "weight_ih"),
        _weights(layer, depth, "weight_hh"),
        _weights(layer, depth, "bias_ih", "bias_hh") if layer.bias else None,
        lengths,
        *states,
        hidden_size=layer.hidden_size,
        direction="bidirectional" if layer.bidirectional else "forward",
        **options,
    )


def run(
    emit: Emitter, layer: nn.RNNBase, x: Tensor | _Packed, state: Tensor | tuple[Tensor, ...]
) -> tuple[Tensor, Tensor | list[Tensor]]:
    steps, lengths = x if isinstance(x, _Packed) else (x, None)
    states = [state] if isinstance(state, Tensor) else state
    (length, batch, _), sides, finals = steps.shape, 1 + layer.bidirectional, []
    final = Type(steps.dtype, (sides, batch, layer.hidden_size))
    for depth in range(layer.num_layers):
        inputs = [steps, *(each.narrow(0, depth * sides, sides) for each in states)]
        out, *last = emit(
            functools.partial(_layer, layer, depth, len(states)),
            inputs if lengths is None else [*inputs, lengths],
            Type(steps.dtype, (length, *final.shape)),
            *[final] * len(states),
        )
        steps = out.transpose(1, 2).flatten(2)
        finals.append(last)
    joined = [torch.cat(each) for each in zip(*finals, strict=True)]
    return steps, joined[0] if isinstance(state, Tensor) else joined
