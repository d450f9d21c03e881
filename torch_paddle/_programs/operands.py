"""Converts an operand to what a translation's annotation asks for."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torch_paddle._programs import modules, precision
from torch_paddle._programs.builder import Builder, Integers, Scalar, Sizes, Value
from torch_paddle._programs.program import require
from torch_paddle._programs.registry import Translation, UnsupportedError

MAX_INTEGERS = 1024


def shortest_float32(g: Builder, value: Any) -> Any:  # noqa: ANN401
    """Spells a float32 as 0.1 and not 0.10000000149, unless the operation can tell them apart."""
    if type(value) is not float or g.result.dtype == torch.float64 or not abs(value) < 2**23:
        return value
    return float(str(single)) if float(single := np.float32(value)) == value else value


def numbers(operand: Any) -> list[Any] | None:  # noqa: ANN401
    """The items of a literal, a short constant or a shape. None if they are only in a tensor."""
    if isinstance(operand, list):
        parts = [numbers(each) for each in operand]
        total = sum(len(part or []) for part in parts)
        require(total <= len(operand) + MAX_INTEGERS, "has a list of too many integers")
        return None if None in parts else [item for part in parts for item in part or []]
    if type(operand) in (bool, int, float):
        return [operand]
    require(isinstance(operand, Value), "has an operand that is neither a tensor nor a number")
    if isinstance(content := operand.content, Tensor) and content.numel() <= MAX_INTEGERS:
        return None if content.is_complex() else content.flatten().tolist()
    return list(content.items) if isinstance(content, Integers) else None


def _integer(number: float) -> int:
    require(-(2**63) <= number < 2**63, f"has {number} for an integer")
    return int(number)


def _sizes(g: Builder, operand: Any) -> Sizes:  # noqa: ANN401
    if (known := numbers(operand)) is not None:
        return [_integer(item) if isinstance(item, int | float) else item for item in known]
    if isinstance(operand, list):
        return [item for each in operand for item in _item_of_list(g, each)]
    if None in operand.shape or math.prod(operand.shape) > MAX_INTEGERS:
        raise UnsupportedError("with a list of integers whose length is unknown or too great")
    items, item = g.tensor(_value(g, operand)).flatten(), g.layer(modules.Item())
    return [item(items[index]) for index in range(math.prod(operand.shape))]


def _item_of_list(g: Builder, operand: Any) -> Sizes:  # noqa: ANN401
    """Each tensor in a list of integers holds one, also where its length is not declared."""
    if isinstance(operand, Value) and None in operand.shape:
        return [g.layer(modules.Item())(g.tensor(_value(g, operand)).reshape([]))]
    return _sizes(g, operand)


def _constants(_g: Builder, operand: Any) -> list[float]:  # noqa: ANN401
    known = numbers(operand)
    if known is None or not all(isinstance(item, int | float) for item in known):
        raise UnsupportedError("with an axis, step or rate that is computed at run time")
    return known


def scalar(g: Builder, operand: Any) -> Scalar:  # noqa: ANN401
    if (known := numbers(operand)) is not None:
        return shortest_float32(g, _only(known))  # type: ignore[no-any-return]
    x: Tensor = g.tensor(_value(g, operand)).reshape([])
    # Paddle converts it to the result's dtype, where torch would promote integers.
    is_kept = g.result.dtype.is_floating_point or g.result.dtype == operand.variable.dtype
    return x if is_kept else x.to(g.result.dtype)


def _setting(g: Builder, operand: Any) -> Any:  # noqa: ANN401
    value: Any = scalar(g, operand)
    return value.detach() if numbers(operand) is None else value


def _only(items: list[Any]) -> Any:  # noqa: ANN401
    require(len(items) == 1, f"has {len(items)} numbers in place of one")
    return items[0]


def _value(_g: Builder, operand: object) -> Value:
    require(isinstance(operand, Value), "has an operand that is not a tensor")
    assert isinstance(operand, Value)
    if operand.variable.is_array:
        raise UnsupportedError("on a tensor array")
    return operand


def _array(g: Builder, operand: Any) -> Any:  # noqa: ANN401
    require(isinstance(operand, Value) and operand.variable.is_array, "lacks its tensor array")
    return g.tensor(operand)


def _values(g: Builder, operand: object) -> list[Value]:
    require(isinstance(operand, list) and operand, "has an operand that is not a list of tensors")
    return [_value(g, each) for each in operand]  # type: ignore[attr-defined]


def _absent(_g: Builder, _operand: object) -> None:
    raise UnsupportedError("with an optional operand that it does not take")


# Size, Sizes, Scalar and Setting may be computed at run time, whereas int and float are constants.
_CONVERSIONS: dict[str, Callable[[Builder, Any], object]] = {
    "Tensor": lambda g, operand: g.tensor(_value(g, operand)),
    "list[Tensor]": lambda g, operand: [g.tensor(each) for each in _values(g, operand)],
    "Array": _array,
    "Value": _value,
    "list[Value]": _values,
    "Size": lambda g, operand: _only(_sizes(g, operand)),
    "Sizes": _sizes,
    "Scalar": scalar,
    "Setting": _setting,
    "int": lambda g, operand: _integer(_only(_constants(g, operand))),
    "list[int]": lambda g, operand: [_integer(item) for item in _constants(g, operand)],
    "float": lambda g, operand: shortest_float32(g, _only(_constants(g, operand))),
    "list[float]": _constants,
    "None": _absent,
}


def values_in(given: list[Any]) -> list[Value]:
    nested = (values_in(each) if isinstance(each, list) else [each] for each in given)
    return [value for each in nested for value in each if isinstance(value, Value)]


def arguments(
    g: Builder, translation: Translation, given: list[Any], attributes: dict[str, Any]
) -> list[object]:
    """The translation's positional arguments."""
    positional = [p for p in translation.parameters if p.kind is not p.KEYWORD_ONLY]
    args: list[object] = [g] if positional and positional[0].annotation == "Builder" else []
    positional = positional[len(args) :]
    if not sum(p.default is p.empty for p in positional) <= len(given) <= len(positional):
        raise UnsupportedError(f"with {len(given)} operands")
    kinds = [p.annotation for p in positional][: len(given)]
    if not g.is_folding:
        g.conversions = _conversions(g, translation, kinds, given, attributes)
    reasons: list[str] = []
    for kind, operand in zip(kinds, given, strict=True):
        require(operand is not None or kind.endswith("None"), "lacks an operand")
        try:
            convert = _CONVERSIONS[kind.removesuffix(" | None")]
            args.append(None if operand is None else convert(g, operand))
        except UnsupportedError as error:
            reasons += error.args
    if reasons:
        raise UnsupportedError(*reasons)
    return args


def _conversions(
    g: Builder,
    translation: Translation,
    kinds: list[str],
    given: list[Any],
    attributes: dict[str, Any],
) -> dict[Value, Callable[[Any], Any]]:
    """A wide operand that meets a layer takes the model's dtype, and otherwise widens the rest."""
    literals = [each for each in [*given, *attributes.values()] if type(each) is float]
    has_wide_number = any(map(precision.is_beyond_half, literals))
    if not (g.is_wide or has_wide_number):
        return {}
    are_tensors = ["Tensor" in kind or "Value" in kind for kind in kinds]
    tensors = values_in(list(itertools.compress(given, are_tensors)))
    floats = [value for value in tensors if value.variable.dtype == torch.float32]
    if not translation.promotes and any(value.is_weight for value in floats):
        g.is_wide = False
        return {value: g.narrowed for value in floats if value.is_wide}
    if not translation.promotes and len(floats) > 1:
        return dict.fromkeys(floats, g.widened)
    # torch promotes to neither a number nor a tensor without dimensions.
    if has_wide_number or any(v.is_wide and set(v.shape) <= {1} for v in values_in(given)):
        return {value: g.widened for value in floats if not value.is_wide}
    return {}


def dim_of(x: Tensor, axis: int) -> int:
    """As in torch, a tensor without dimensions counts as having one."""
    rank = max(x.ndim, 1)
    require(-rank <= axis < rank, f"has the axis {axis} for a tensor of {x.ndim} dimensions")
    return axis % rank


def unflatten(x: Tensor, dim: int, sizes: Sizes) -> Tensor:
    """The function of torch 2.7 refuses a proxy for the first size, and the method does not."""
    return x.unflatten(dim, sizes)  # type: ignore[no-any-return, no-untyped-call]


def require_rank(x: Tensor | Value, *ranks: int) -> None:
    rank = len(x.shape) if isinstance(x, Value) else x.ndim
    require(rank in ranks, f"has an operand of {rank} dimensions")
