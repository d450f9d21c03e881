"""Does arithmetic on shapes with Python integers.

As tensors, they would make a GPU wait, and would hide from torch.export how sizes are related.
"""

import functools
import math
import operator
from typing import Any

import torch
from torch import fx

from torch_paddle._programs.builder import Integers, Value
from torch_paddle._programs.operands import MAX_INTEGERS, numbers
from torch_paddle._programs.program import Operation, Variable, require, variables
from torch_paddle._programs.releases import Release

_WIDE_FLOATS = (torch.float32, torch.float64)
_NEVER_NEGATIVE = {operator.add, operator.mul, operator.floordiv, operator.mod}


def is_natural(size: Any) -> bool:  # noqa: ANN401
    """Whether it cannot be negative, as far as the way to it shows."""
    return size.node.meta.get("is_natural", False) if isinstance(size, fx.Proxy) else size >= 0  # type: ignore[no-any-return]


def natural(size: Any) -> Any:  # noqa: ANN401
    if isinstance(size, fx.Proxy):
        size.node.meta["is_natural"] = True
    return size


def aside(function: Any, a: Any, b: Any) -> Any:  # noqa: ANN401
    """Arithmetic that the program does not spell. Its nodes take no number from the program's."""
    proxy = a if isinstance(a, fx.Proxy) else b
    if not isinstance(proxy, fx.Proxy):
        return function(a, b)
    return proxy.tracer.create_proxy("call_function", function, (a, b), {}, name="count")


def _combine(function: Any, a: Any, b: Any) -> Any:  # noqa: ANN401
    are_natural = is_natural(a) and is_natural(b)
    if function in (operator.floordiv, operator.mod):
        require(isinstance(b, fx.Proxy) or b != 0, "divides a size by 0")
    # torch's exporter divides sizes towards zero, so what it gets must divide evenly.
    if function is operator.floordiv and not are_natural:
        a = aside(operator.sub, a, aside(operator.mod, a, b))
    result = function(a, b)
    require(isinstance(result, fx.Proxy) or abs(result) < 2**63, "makes a size beyond 64 bits")
    return natural(result) if are_natural and function in _NEVER_NEGATIVE else result


def product(sizes: list[Any]) -> Any:  # noqa: ANN401
    return functools.reduce(functools.partial(aside, operator.mul), sizes or [1])


_ARITHMETIC = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
}


def on_integers(
    operation: Operation, operands: list[Any], writer: Release
) -> Integers | list[Integers] | None:
    """The operation's result, or None if it has to be computed by tensors."""
    values = [v for each in operands for v in (each if isinstance(each, list) else [each])]
    if not any(isinstance(v, Value) and isinstance(v.content, Integers) for v in values):
        return None
    if any(isinstance(v, Value) and len(v.shape) > 1 for v in values):
        return None
    # A size that is cast to floating point is still the same number.
    is_exact = operation.name == "cast" and operation.attributes["dtype"] in _WIDE_FLOATS
    if None in values or not (is_exact or all(map(_is_index_vector, variables(operation.outputs)))):
        return None
    lists: list[Any] = [numbers(each) for each in operands]
    if not lists[0] or any(each is None or len(each) > MAX_INTEGERS for each in lists):
        return None
    are_natural = all(is_natural(item) for each in lists for item in each)
    truncates = {
        "floor_divide": writer.truncates_floor_division,
        "remainder": writer.truncates_remainders,
    }
    if truncates.get(operation.name) and not are_natural:
        return None
    return _evaluate(operation, lists, [isinstance(v, Value) and not v.shape for v in values])


def _is_index_vector(variable: Variable) -> bool:
    return variable.dtype in (torch.int32, torch.int64) and len(variable.shape) <= 1


def _evaluate(
    operation: Operation, lists: list[list[Any]], are_scalars: list[bool]
) -> Integers | list[Integers] | None:
    attributes, (x, *rest) = operation.attributes, lists
    if operation.name in _ARITHMETIC and len(rest) == 1:
        (y,) = rest
        x, y = x * len(y) if len(x) == 1 else x, y * len(x) if len(y) == 1 else y
        require(len(x) == len(y), "has operands that do not broadcast")
        items = [_combine(_ARITHMETIC[operation.name], *pair) for pair in zip(x, y, strict=True)]
        return Integers(items, all(are_scalars))
    if any(isinstance(item, fx.Proxy) for each in rest for item in each):
        return None
    places = range(-len(x), len(x))
    match operation.name, rest:
        case "cast" | "share_data", _:
            return Integers(x, are_scalars[0])
        case "concat" | "flatten" | "stack" | "unsqueeze", _:
            return Integers(x)
        case "reshape" | "full_with_tensor", [[] | [1] | [-1] as shape] if len(x) == 1:
            return Integers(x, not shape)
        case "squeeze", _:
            return Integers(x, len(x) == 1)
        case "slice", [[int() as start], [int() as end]]:
            if not attributes.get("decrease_axis"):
                return Integers(x[start:end])
            require(start in places, "takes a size that its operand lacks")
            return Integers([x[start]], True)
        case "gather" | "index_select", [indices, *_] if all(i in places for i in indices):
            return Integers([x[int(index)] for index in indices], are_scalars[1])
        case "split_with_num", _ if attributes["num"] == len(x):
            return [Integers([item]) for item in x]
        case "unbind", _:
            return [Integers([item], True) for item in x]
        case "prod", _:
            total = functools.reduce(functools.partial(_combine, operator.mul), x)
            return Integers([total], not attributes.get("keepdim"))
        case "scale", [[factor]] if math.isfinite(factor + attributes.get("bias", 0)):
            factor, bias = int(factor), int(attributes.get("bias", 0))
            bias *= 1 if attributes.get("bias_after_scale", True) else factor
            x = x if factor == 1 else [_combine(operator.mul, item, factor) for item in x]
            x = [_combine(operator.add, item, bias) for item in x] if bias else x
            return Integers(x, are_scalars[0])
    return None
