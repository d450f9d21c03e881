"""Compares a file's results with its module's."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from torch_paddle._exporting import trials
from torch_paddle._exporting.trials import Trial
from torch_paddle._programs import modules

Runner: TypeAlias = Callable[[list[Tensor]], list[Tensor]]

_TOLERANCE = 1e-4
# Smaller results are measured against this, since onnxruntime's tanh and erf have absolute errors.
_SMALLEST_SCALE = 1e-2
# No rounding excuses a larger distance.
_MOST_DISTANCE = 2e-2
_ATTEMPTS = 4


def distance(found: Tensor, expected: Tensor) -> float:
    """The root mean square of the difference, as a share of that of the result."""
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        return math.inf
    if torch.equal(found, expected):
        return 0.0
    if not (expected.is_floating_point() or expected.is_complex()):
        return float((found != expected).double().mean().sqrt())
    a, b = (x.to(torch.promote_types(x.dtype, torch.float64)) for x in (found, expected))
    errors = (a - b).masked_fill((a == b) | (a.isnan() & b.isnan()), 0).abs()
    # A mask's huge numbers would hide every other difference.
    is_huge = ~(b.abs() < 1e30)
    errors = torch.where(is_huge & (errors > 0), errors / b.abs(), errors)
    scale = b.abs().masked_fill(is_huge, 0).square().mean().sqrt().clamp(min=_SMALLEST_SCALE)
    return float((errors.square().mean().sqrt() / scale).nan_to_num(math.inf, math.inf))


def _distances(found: list[Tensor], expected: list[Tensor]) -> list[float]:
    return [distance(a, b) for a, b in zip(found, expected, strict=True)]


def check(model: nn.Module, run: Runner, trial: Trial, names: list[str]) -> float | None:
    """Returns the largest distance, or None if the trial says nothing. Raises if they differ.

    A near tie, as in a sort or at a threshold, may fall either way. Where the module shows one, the
    input is changed a little, and tried again.
    """
    for _ in range(_ATTEMPTS):
        where = f"on inputs of shape {trials.shapes_of(trial.inputs)}"
        try:
            found = run(trial.inputs)
        except Exception as error:
            if trial.is_extreme:
                return None
            reason = " ".join(str(error).split())
            raise RuntimeError(
                f"jit.export: no file was written, since it raises {where}: {reason:.500}"
            ) from error
        errors = _errors(model, found, trial)
        wrong = [n for n, error in enumerate(errors) if error > max(_TOLERANCE, 10 * _ulp(trial))]
        if wrong:
            noise = _noise(model, trial, [4, 8])
            wrong = [n for n in wrong if errors[n] > min(4 * noise[n], _MOST_DISTANCE)]
        if not wrong:
            return max(errors)
        jumps = _noise(model, trial, [16, 32, 64, 64])
        for n in wrong:
            # A jump that is itself beyond the limit may have any size.
            if jumps[n] < min(errors[n] / 2, _MOST_DISTANCE):
                raise RuntimeError(
                    f"jit.export: no file was written, since its output {names[n]!r} "
                    f"{_difference(found[n], trial.results[n], errors[n])} {where}"
                )
        others = trials.attempt(model, trials.jittered(trial.inputs, 0.2), trial.is_extreme)
        trial = others[0] if others else trial
    return None


def check_blank(model: nn.Module, run: Runner, inputs: list[Tensor], names: list[str]) -> None:
    """Zeros are all ties, so only NaN and infinity are compared. A loop may not end on them."""
    has_loop = any(isinstance(layer, modules.While) for layer in model.modules())
    for trial in [] if has_loop else trials.attempt(model, trials.blank(inputs), True):
        try:
            found = run(trial.inputs)
        except Exception:  # As on any extreme input, the file may raise.
            return
        for name, a, b in zip(names, found, trial.results, strict=True):
            if b.isfinite().all() and not a.isfinite().all():
                raise RuntimeError(
                    f"jit.export: no file was written, since its output {name!r} is not finite "
                    "on zeros, where the module's is"
                )


def _ulp(trial: Trial) -> float:
    floats = [x.dtype for x in [*trial.inputs, *trial.results] if x.is_floating_point()]
    return max(torch.finfo(dtype).eps for dtype in [torch.float32, *floats])


def _stable_topk(
    x: Tensor, k: int, dim: int = -1, largest: bool = True, *_: object, **__: object
) -> tuple[Tensor, Tensor]:
    values, indices = x.sort(dim=dim, descending=largest, stable=True)
    return values.narrow(dim, 0, k), indices.narrow(dim, 0, k)


class _StableTopk(torch.overrides.TorchFunctionMode):
    """Among equal values, ONNX takes the first, and torch takes any."""

    def __torch_function__(self, func: Any, _: object, args: Any = (), kwargs: Any = None) -> Any:  # noqa: ANN401
        return (_stable_topk if func in (torch.topk, Tensor.topk) else func)(*args, **kwargs or {})


def _errors(model: nn.Module, found: list[Tensor], trial: Trial) -> list[float]:
    """Of an output that is drawn at random, only the rank and dtype can be compared."""
    errors = _distances(found, trial.results)
    if max(errors) > _TOLERANCE and not trial.is_random:
        with _StableTopk():
            results = trials.results_of(model, trial.inputs)
        errors = min(errors, _distances(found, results), key=max)
    if max(errors) > _TOLERANCE and trial.is_random:
        repeats = [trials.results_of(model, trial.inputs) for _ in range(16)]
        for index, (a, b) in enumerate(zip(found, trial.results, strict=True)):
            varies = any(distance(each[index], b) > 0 for each in repeats)
            if varies and (a.dim(), a.dtype) == (b.dim(), b.dtype):
                errors[index] = 0.0
    return errors


def _noise(model: nn.Module, trial: Trial, ulps: list[int]) -> list[float]:
    """How far each output moves when the inputs and the weights move by some roundings."""
    noise = [0.0] * len(trial.results)
    for amount in (count * _ulp(trial) for count in ulps):
        weights = {
            name: x * (1 + amount * torch.randn_like(x))
            for name, x in model.named_parameters()
            if x.is_floating_point()
        }
        moved = functools.partial(_with_weights, model, weights)
        results = trials.results_of(moved, trials.jittered(trial.inputs, amount))
        noise = list(map(max, noise, _distances(results, trial.results)))
    return noise


def _with_weights(model: nn.Module, weights: dict[str, Tensor], *inputs: Tensor) -> object:
    return torch.func.functional_call(model, weights, inputs)


def _difference(found: Tensor, expected: Tensor, error: float) -> str:
    if (found.shape, found.dtype) == (expected.shape, expected.dtype):
        return f"differs from the module's by {error:.1e}"
    return (
        f"is {found.dtype} of shape {list(found.shape)}, where the module gives {expected.dtype} "
        f"of shape {list(expected.shape)},"
    )
