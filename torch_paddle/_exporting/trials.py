"""The inputs on which a module is traced, and compared with its file."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from torch_paddle._listing import listing
from torch_paddle._programs.inputs import InputSpec

# For the sizes that vary beside the batch, in turn. Many models need multiples of 32, or one size.
_SIDES = [(64, 96), (128, 160), (8, 12), (224, 224), (320, 320), (512, 512), (640, 640)]
_MOST_ELEMENTS = 2**24


class _NoTensorError(ValueError):
    pass


class Trial(NamedTuple):
    """A file may raise on an input that is `extreme`, but not give another result."""

    inputs: list[Tensor]
    results: list[Tensor]
    is_extreme: bool
    is_random: bool


def results_of(model: Callable[..., Any], inputs: list[Tensor]) -> list[Tensor]:
    results = model(*inputs)
    results = list(results) if isinstance(results, tuple | list) else [results]
    if not all(isinstance(each, Tensor) for each in results):
        raise _NoTensorError("jit.export: outputs must name tensors, but one is a size or a tuple")
    return results


def _tried(model: nn.Module, inputs: list[Tensor], is_extreme: bool = False) -> Trial:
    state = torch.get_rng_state()
    results = results_of(model, inputs)
    return Trial(inputs, results, is_extreme, not torch.equal(state, torch.get_rng_state()))


def shapes_of(inputs: list[Tensor]) -> str:
    return ", ".join(str(list(x.shape)) for x in inputs)


def jittered(inputs: list[Tensor], amount: float) -> list[Tensor]:
    """A small input is likely to hold sizes or scales, and stays as it is."""
    return [
        x * (1 + amount * torch.randn_like(x)) if x.is_floating_point() and _is_data(x) else x
        for x in inputs
    ]


def blank(inputs: list[Tensor]) -> list[Tensor]:
    return [torch.zeros_like(x) if x.is_floating_point() and _is_data(x) else x for x in inputs]


def _is_data(x: Tensor) -> bool:
    return x.dim() > 2 or (x.dim() > 0 and x.size(-1) > 2)


def find(model: nn.Module, spec: InputSpec, example: Mapping[str, Any] | None) -> list[Trial]:
    """The example, and each input of another size that the module takes."""
    if example is None:
        first = _first_that_runs(model, _made_up(model, spec), "no input that was made up")
        first = _loudest(model, first)
    else:
        first = _first_that_runs(model, iter([_given(model, spec, example)]), "not the example")
    trials, seen = [first], {shapes_of(first.inputs)}
    for resized_batch, sides, is_extreme in _RESIZINGS:
        for side in sides:
            batch = resized_batch if _has_batch(first.inputs) else side
            pairs = zip(first.inputs, spec.values(), strict=True)
            inputs = jittered([_resized(x, shape, batch, side) for x, (shape, _) in pairs], 0.2)
            if shapes_of(inputs) not in seen:
                seen.add(shapes_of(inputs))
                if ran := attempt(model, inputs, is_extreme):
                    trials += ran
                    break
    return trials


def _has_batch(inputs: Iterable[Tensor]) -> bool:
    """A model that takes only vectors, as speech synthesis does, takes one sequence."""
    return any(x.dim() > 1 for x in inputs)


def for_tracing(found: list[Trial]) -> list[list[Tensor]]:
    """The inputs to trace with, in turn. Only their shapes matter.

    torch may take a size that is 1 for a constant, as a deep feature map's is in a small image. So
    the sizes that vary are first made large, which costs a trace nothing.
    """
    usual = [trial.inputs for trial in found if not trial.is_extreme]
    real = max(usual, key=lambda inputs: [1 not in x.shape[:1] for x in inputs])
    shapes = [
        torch.Size(
            size * -(-512 // size)
            if dim >= _has_batch(real) and any(x.size(dim) != size for x in versions)
            else size
            for dim, size in enumerate(chosen.shape)
        )
        for chosen, *versions in zip(real, *usual, strict=True)
    ]
    if shapes == [x.shape for x in real] or any(shape.numel() > 2**28 for shape in shapes):
        return [real]
    return [[x.new_empty(shape) for x, shape in zip(real, shapes, strict=True)], real]


# What becomes of the batch, and of the other sizes that vary: the first that the module takes.
_RESIZINGS: list[tuple[Callable[[int], int], list[Callable[[int], int]], bool]] = [
    (lambda n: n + 1, [lambda n: n], False),
    (lambda _: 1, [lambda n: n + 32, lambda n: 2 * n, lambda n: -(-n // 2), lambda n: n], False),
    (lambda _: 1, [lambda n: n + 7], False),
    (lambda _: 1, [lambda n: min(n, 32)], True),
    (lambda _: 1, [lambda _: 1], True),
]


def attempt(model: nn.Module, inputs: list[Tensor], is_extreme: bool) -> list[Trial]:
    """It is empty if the module refuses these inputs, as many do at sizes that they leave open."""
    try:
        return [_tried(model, inputs, is_extreme)]
    except Exception:
        return []


def _first_that_runs(model: nn.Module, candidates: Iterator[list[Tensor]], what: str) -> Trial:
    failures = []
    for inputs in candidates:
        try:
            return _tried(model, inputs)
        except _NoTensorError:
            raise
        except Exception as error:
            failures.append((f"on {shapes_of(inputs)} it raises {error!r:.200}", error))
    reason, cause = failures[0] if failures else ("its inputs are too large", None)
    raise ValueError(
        f"jit.export: the model takes {what}, so pass real inputs as example=; {reason}"
    ) from cause


def _loudest(model: nn.Module, first: Trial) -> Trial:
    """A text detector answers noise with zeros, which check little, but often answers patches."""

    def peak(trial: Trial) -> float:
        floats = (x for x in trial.results if x.is_floating_point() and x.numel())
        return max((float(x.abs().max()) for x in floats), default=math.inf)

    def patchy(x: Tensor) -> Tensor:
        patches = torch.rand(len(x), 1, *(side // 16 + 1 for side in x.shape[2:])) < 0.3
        contrast = nn.functional.interpolate(patches + 0.01, x.shape[2:])
        return (x[:, :1].sign() + x / 8) * contrast.to(x.dtype)

    best, are_images = first, [x.dim() == 4 and x.is_floating_point() for x in first.inputs]
    for _ in range(8):
        if peak(best) < 0.01 and any(are_images):
            inputs = [patchy(x) if a else x for x, a in zip(first.inputs, are_images, strict=True)]
            best = max([best, *attempt(model, inputs, False)], key=peak)
    return best


def _resized(
    x: Tensor,
    declared: tuple[int | None, ...],
    batch: Callable[[int], int],
    side: Callable[[int], int],
) -> Tensor:
    """It repeats elements, since a real input's tokens and lengths are known to be valid."""
    for dim, (old, fixed) in enumerate(zip(x.shape, declared, strict=True)):
        if fixed is None and old:
            new = (side if dim else batch)(old)
            x = x.index_select(dim, torch.cat([torch.arange(old), torch.randint(old, [new])])[:new])
    return x


def _dtype(model: nn.Module, declared: torch.dtype) -> torch.dtype:
    """A floating-point input follows a model that was converted, as by ``.double()``."""
    dtypes = [x.dtype for x in model.parameters() if x.is_floating_point()]
    is_converted = declared == torch.float32 and dtypes
    return dtypes[0] if is_converted else declared


def _given(model: nn.Module, spec: InputSpec, example: Mapping[str, Any]) -> list[Tensor]:
    if not isinstance(example, Mapping):
        raise TypeError(
            f"jit.export: example must be a dict of the inputs {listing(list(spec))}, but it is a "
            f"{type(example).__name__}"
        )
    if example.keys() != spec.keys():
        raise ValueError(
            f"jit.export: example must have the inputs {listing(list(spec))}, but it has "
            f"{listing(list(example)) or 'none'}"
        )
    inputs = []
    for name, (shape, dtype) in spec.items():
        given = example[name]  # A flipped array has strides that torch does not take.
        x = given.detach().cpu() if isinstance(given, Tensor) else torch.tensor(np.array(given))
        if x.isnan().any():
            raise ValueError(f"jit.export: the example's {name!r} has NaN, which checks nothing")
        fits = x.dim() == len(shape) and all(
            wanted in (None, size) for wanted, size in zip(shape, x.shape, strict=True)
        )
        if not (fits and torch.can_cast(x.dtype, dtype)):
            raise ValueError(
                f"jit.export: the example's {name!r} must be {dtype} of shape {list(shape)}, but "
                f"it is {x.dtype} of shape {list(x.shape)}"
            )
        inputs.append(x.to(_dtype(model, dtype)).clone(memory_format=torch.contiguous_format))
    return inputs


def _made_up(model: nn.Module, spec: InputSpec) -> Iterator[list[Tensor]]:
    seen: set[object] = set()
    # Integers are tokens, lengths or masks, so ever smaller ones are tried.
    has_integers = not all(dtype.is_floating_point for _, dtype in spec.values())
    ranges = [(1, 8), (0, 2), (0, 1)] if has_integers else [(0, 1)]
    for sides, batch, bounds in itertools.product(_SIDES, (2, 1), ranges):
        shapes = tuple(_filled(shape, batch, sides) for shape, _ in spec.values())
        is_small = all(shape.numel() <= _MOST_ELEMENTS for shape in shapes)
        if (shapes, bounds) not in seen and (is_small or not seen):
            seen.add((shapes, bounds))
            image = next((shape[2:] for shape in shapes if len(shape) == 4), sides)
            yield [
                _values(name, shape, _dtype(model, dtype), bounds, image)
                for (name, (_, dtype)), shape in zip(spec.items(), shapes, strict=True)
            ]


def _filled(declared: tuple[int | None, ...], batch: int, sides: tuple[int, ...]) -> torch.Size:
    others = itertools.cycle(sides)
    return torch.Size(
        (next(others) if dim else batch) if size is None else size
        for dim, size in enumerate(declared)
    )


def _values(
    name: str,
    shape: torch.Size,
    dtype: torch.dtype,
    bounds: tuple[int, int],
    image: tuple[int, ...],
) -> Tensor:
    # PaddleDetection's models take the image's size and scale under these names.
    if name in ("im_shape", "scale_factor") and shape[-1:] == (2,):
        return torch.tensor(image if name == "im_shape" else (1, 1), dtype=dtype).repeat(
            *shape[:-1], 1
        )
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(shape, dtype=dtype)
    return torch.randint(*((0, 2) if dtype == torch.bool else bounds), shape, dtype=dtype)
