"""Compares one training step of a Paddle layer and of a torch module."""

import contextlib
import dataclasses
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx, nn

from torch_paddle._checkpoints.interop import (
    as_torch,
    import_paddle,
    is_tensor,
)
from torch_paddle._ops import library
from torch_paddle._parity.adapters import Adapter, PaddleAdapter, TorchAdapter
from torch_paddle._parity.distance import Tolerance, gap, norm
from torch_paddle._parity.divergence import first_divergence, first_other_setting
from torch_paddle._parity.gradients import Roots, roots_of
from torch_paddle._parity.trace import Trace
from torch_paddle._parity.trees import map_leaves, pair_up
from torch_paddle._parity.weights import Weight, first_difference
from torch_paddle._random import paddle_generator

_Outputs = list[tuple[str, Any, Any]]

# How many times its measured rounding noise a gradient may be off.
_NOISE_MARGIN = 10
# The stream is searched in chunks of this size, and no further than the limit.
_CHUNK, _SEARCH_LIMIT = 1 << 18, 1 << 28


@torch.inference_mode(False)
@torch.enable_grad()
def assert_model_parity(
    paddle_layer: Any,  # noqa: ANN401
    torch_module: Callable[..., object],
    /,
    *args: object,
    seed: int = 0,
    check_grad: bool = True,
    tolerance: float | None = None,
    **kwargs: object,
) -> None:
    """Run both models on one random stream, and raise ``AssertionError`` where they first differ.

    It compares outputs, layers' outputs and settings, the amount drawn, buffers, and gradients.
    Layers and tensors pair up by their values, so names and structure may differ. Both models run
    in the mode that they are in, and are left as they were found.

    Args:
        paddle_layer: On the CPU. A model from :func:`torch_paddle.jit.load` can stand for it, and
            then Paddle is not needed.
        torch_module: With the same weights, as :func:`torch_paddle.load_state_dict` leaves it.
        *args: As in :func:`assert_parity`.
        seed: Both models draw what Paddle draws after ``paddle.seed(seed)``.
        check_grad: Whether to compare the gradients of parameters, and of inputs that require grad,
            for one random gradient of the outputs.
        tolerance: A difference's norm as a share of the tensor's, and half an element's error as
            a share of the largest. By default 2e-5 for float32,
            1e-6 for float64, 4e-3 for float16 and 3e-2 for bfloat16.
        **kwargs: Like ``args``.
    """
    is_imported = isinstance(paddle_layer, fx.GraphModule)
    if not is_imported and not isinstance(paddle_layer, import_paddle().nn.Layer):
        raise TypeError(
            "assert_model_parity: the first argument must be a paddle.nn.Layer or come from "
            f"torch_paddle.jit.load, but it is {type(paddle_layer)}"
        )
    if tolerance is not None and not tolerance >= 0:
        raise ValueError(
            f"assert_model_parity: tolerance must be at least 0, but it is {tolerance}"
        )
    module = torch_module if isinstance(torch_module, nn.Module) else _Function(torch_module)
    limit = Tolerance(tolerance)
    theirs = _Run((TorchAdapter if is_imported else PaddleAdapter)(paddle_layer), Trace(limit))
    ours = _Run(TorchAdapter(module), Trace(limit, guide=theirs.trace))

    recording = contextlib.nullcontext() if is_imported else import_paddle().enable_grad()
    with theirs.adapter.preserved(), ours.adapter.preserved(), recording:
        forward = _Run.forward if library.is_loaded else _Run.forward_without_draws
        their_next, our_next = (forward(run, seed, args, kwargs) for run in (theirs, ours))
        outputs = list(pair_up(theirs.output, ours.output, "output"))
        wrong_output = _output_difference(outputs, limit)
        problems = [
            first_divergence(theirs.trace, ours.trace, outputs_agree=wrong_output is None),
            wrong_output,
            _stream_difference(seed, their_next, our_next),
        ]
        if not any(problems):
            _check_something_was_compared(outputs)
            problems = [first_other_setting(theirs.trace, ours.trace)]
        if not any(problems) and check_grad:
            problems = [_backward(theirs, ours, outputs)]
        if not any(problems):
            theirs.allow_for_statistics()
            problems = [first_difference(theirs.weights, ours.weights, limit)]
    if any(problems):
        if module is torch_module and module.training != paddle_layer.training:
            side = "torch" if module.training else "Paddle"
            problems.append(f"Only the {side} model is in training mode.")
        raise AssertionError("\n".join(filter(None, problems)))


class _Function(nn.Module):
    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__()
        self.forward = function


@dataclasses.dataclass
class _Run:
    adapter: Adapter
    trace: Trace
    output: object = None
    inputs: dict[str, Any] = dataclasses.field(default_factory=dict)
    weights: list[Weight] = dataclasses.field(default_factory=list)

    def forward(self, seed: int, args: object, kwargs: object) -> float:
        """Returns the next number in the random stream."""
        given = map_leaves(self._adopt, {"args": args, "kwargs": kwargs}, "")
        before = self.adapter.values()
        with self.trace.recording(self.adapter.layers), self.adapter.running(seed) as draw:
            self.output = self.adapter.model(*given["args"], **given["kwargs"])
            next_number = draw()
        for name, after in self.adapter.values().items():
            start = before.get(name, after)
            self.weights.append(Weight(name, start, start if torch.equal(start, after) else after))
        return next_number

    def forward_without_draws(self, seed: int, args: object, kwargs: object) -> float:
        """Without replay, layers that draw would differ however right they are."""
        with self.adapter.running(seed) as draw:
            first_number = draw()
        if self.forward(seed, args, kwargs) != first_number:
            library.refuse("assert_model_parity cannot compare layers that draw: that")
        return 0.0

    def backward(self, roots: Roots) -> None:
        """A gradient that is zero in theory, such as a bias's before a batch norm, is all noise.

        No share of its norm can allow for that, so a second pass, slightly scaled, measures it.
        """
        scale = 1 + max(1e-3, 0, *(torch.finfo(u.dtype).eps * 3 for _, u in roots))
        first = self.adapter.gradients(roots, self.inputs)
        second = self.adapter.gradients([(root, u * scale) for root, u in roots], self.inputs)
        for weight in self.weights:
            if weight.name in first:
                weight.gradient = first[weight.name]
                noise = gap(weight.gradient, second.pop(weight.name).div_(scale))
                weight.gradient_noise = _NOISE_MARGIN * noise if math.isfinite(noise) else 0.0

    def allow_for_statistics(self) -> None:
        """A running mean may be near zero, but it has the rounding of its layer's input."""
        inputs = {call.name: call.input for call in self.trace.calls}
        for weight in self.weights:
            source = inputs.get(weight.name.rpartition(".")[0])
            if source is not None and source.is_floating_point() and source.numel():
                typical = norm(source) * math.sqrt(weight.after.numel() / source.numel())
                weight.value_noise = 4 * torch.finfo(source.dtype).eps * typical

    def _adopt(self, path: str, value: object) -> object:
        if not is_tensor(value):
            return value
        leaf = self.adapter.adopt(as_torch(value))
        if not getattr(value, "requires_grad", False):
            return leaf
        leaf.requires_grad = True
        self.inputs[path], copy = leaf, _as_compared(value)
        self.weights.append(Weight(path, copy, copy))
        return leaf.clone()  # so that the model may write to it


def _as_compared(value: Any) -> Tensor:  # noqa: ANN401
    if is_tensor(value):
        return as_torch(value).detach().cpu()
    # A Python float is usually the item() of a float32.
    return torch.tensor(value, dtype=torch.float32 if isinstance(value, float) else None)


def _output_difference(outputs: _Outputs, tolerance: Tolerance) -> str | None:
    for path, *pair in outputs:
        theirs, ours = map(_as_compared, pair)
        if not tolerance.admits(theirs, ours):
            return f"The model's {path} {tolerance.explain(theirs, ours)}."
    return None


def _check_something_was_compared(outputs: _Outputs) -> None:
    if not any(_as_compared(ours).to(torch.complex128).isfinite().any() for _, _, ours in outputs):
        raise ValueError(
            "assert_model_parity: no output has a finite element, so nothing was compared; pass "
            "inputs that are neither empty nor NaN"
        )


def _backward(theirs: _Run, ours: _Run, outputs: _Outputs) -> str | None:
    if (roots := roots_of(outputs)) is None:
        raise ValueError(
            "assert_model_parity: gradients need a floating-point output; pass check_grad=False"
        )
    theirs.backward(roots[0])
    ours.backward(roots[1])
    has_gradients = [any(w.gradient is not None for w in run.weights) for run in (theirs, ours)]
    if has_gradients == [False, True]:
        return (
            "Paddle gave no gradient at all, and torch did. A layer from paddle.jit.load has none "
            "in eval mode: put both models in training mode, or pass check_grad=False."
        )
    return None


def _stream_difference(seed: int, their_next: float, our_next: float) -> str | None:
    if their_next == our_next:
        return None
    return (
        f"The models drew different amounts of randomness: {_position(seed, their_next)} numbers "
        f"in Paddle, {_position(seed, our_next)} in torch."
    )


def _draw(generator: torch.Generator, count: int) -> Tensor:
    return torch.rand(count, dtype=torch.float64, device="cpu", generator=generator)


def _position(seed: int, number: float) -> str:
    """How many numbers come before this one in the stream."""
    generator = paddle_generator(seed)
    for start in range(0, _SEARCH_LIMIT, _CHUNK):
        if found := (_draw(generator, _CHUNK) == number).nonzero().tolist():
            return str(start + found[0][0])
    return f"over {_SEARCH_LIMIT}"
