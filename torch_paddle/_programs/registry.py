"""The translation of each operator, with the checks that its signature implies.

A translation's positional parameters are the operator's operands, after an optional Builder, and
their annotations name the conversions in operands.py. Its keyword parameters are the attributes.
An attribute that it does not name, or whose value its annotation does not admit, is refused.
A translation raises UnsupportedError for what it lacks, and calls `require` on what the file must
hold. Any other exception is a fault of ours.
"""

import dataclasses
import functools
import inspect
import itertools
import math
import types
import typing
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from torch import Tensor

from torch_paddle._programs.program import Operation, extent, quoted

_Function = TypeVar("_Function", bound=Callable[..., object])


class UnsupportedError(Exception):
    """Completes a sentence that begins with an operator's name."""


@dataclasses.dataclass
class Translation:
    """`fold_size` takes the function's arguments, and bounds the elements that folding would make.

    Unless it `promotes` operands of several floating-point dtypes, it is given them in one.
    """

    function: Callable[..., Any]
    fold_size: Callable[..., float] | None
    promotes: bool

    @functools.cached_property
    def parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())

    @functools.cached_property
    def _attributes(self) -> dict[str, Any]:
        hints = typing.get_type_hints(self.function, include_extras=True)
        return {
            p.name.rstrip("_"): hints[p.name] for p in self.parameters if p.kind is p.KEYWORD_ONLY
        }

    def admits(self, name: str, value: object) -> bool:
        return name in self._attributes and _admits(self._attributes[name], value)

    def problems(self, operation: Operation) -> Iterator[str]:
        for name, value in operation.attributes.items():
            if not self.admits(name, value):
                yield f"with {quoted(name)[1:-1]}={quoted(value)}"
        yield from (f"without its attribute {name}" for name in self.missing(operation.attributes))

    def missing(self, attributes: dict[str, Any]) -> list[str]:
        required = (
            p.name for p in self.parameters if p.kind is p.KEYWORD_ONLY and p.default is p.empty
        )
        return [name for name in required if name.rstrip("_") not in attributes]


TRANSLATIONS: dict[str, Translation] = {}


def translates(
    *names: str, fold_size: Callable[..., float] | None = None, promotes: bool = False
) -> Callable[[_Function], _Function]:
    """An operator with a `fold_size` is folded where its operands are constants."""

    def register(function: _Function) -> _Function:
        for name in names or [function.__name__.rstrip("_")]:
            if name in TRANSLATIONS:
                raise ValueError(f"{name} has a translation already")
            TRANSLATIONS[name] = Translation(function, fold_size, promotes)
        return function

    return register


def sum_of_elements(*args: object, **_: object) -> int:
    """The size of a result that is no larger than its operands together."""
    nested = sum(sum_of_elements(*x) for x in args if isinstance(x, list))
    return nested + sum(extent(x.shape) for x in args if isinstance(x, Tensor))


def broadcast(*args: object, **_: object) -> int:
    shapes = (reversed(getattr(x, "shape", ())) for x in args)
    return math.prod(map(max, itertools.zip_longest(*shapes, fillvalue=1)))


def _admits(hint: Any, value: object) -> bool:  # noqa: ANN401
    if type(value) is hint and hint is not int:
        return True
    origin, options = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Literal:
        return any(type(value) is type(option) and value == option for option in options)
    if origin in (types.UnionType, typing.Union):
        return any(_admits(option, value) for option in options)
    if origin is typing.Annotated:  # It gives a test of the value.
        return _admits(options[0], value) and options[1](value)
    if origin is list:
        return isinstance(value, list) and all(_admits(options[0], item) for item in value)
    if type(value) is int:
        return hint in (int, float) and -(2**63) <= value < 2**63
    return type(value) is hint
