"""Settings of rows, which reach an operator as numbers or as tensors."""

import itertools
from typing import Any, TypeAlias, cast

import numpy as np
import torch
from torch import Tensor

from torch_paddle._ops import arguments
from torch_paddle._ops.library import ops
from torch_paddle._torch_private import OpOverload

# One for all rows, or a tensor that broadcasts to them.
Setting: TypeAlias = float | Tensor


class Overloads:
    """An operator's overloads for numbers and for tensors, checked and unchecked.

    Args:
        name: The operator's.
        defaults: Each setting's, which also gives its type.
    """

    def __init__(self, name: str, **defaults: float) -> None:
        self._name, self._defaults = name, defaults
        # An int serves as a float.
        self._plain_types = set(itertools.product(*({int, type(v)} for v in defaults.values())))
        packets = [getattr(ops, f"{name}_unchecked", getattr(ops, name)), getattr(ops, name)]
        self._with_numbers = [packet.default for packet in packets]
        self._with_tensors = [packet.Tensor for packet in packets]

    def choose(self, logits: Tensor, check: bool, *values: Any) -> tuple[OpOverload, Any]:  # noqa: ANN401
        """The overload for these settings, and the settings as it takes them."""
        # torch.compile would compile again for each value of a float argument.
        compiling, form = torch.compiler.is_compiling(), 1 if check else 0
        is_plain = not compiling and tuple(map(type, values)) in self._plain_types
        # A top_k may be too large for the schema.
        if is_plain and max(values) < 2**63 and min(values) >= 0 and isinstance(logits, Tensor):
            return self._with_numbers[form], values
        logits = arguments.tensor(self._name, "logits", logits)
        pairs = zip(self._defaults, values, strict=True)
        settings = [setting(self._name, name, value) for name, value in pairs]
        if not compiling and not any(isinstance(each, arguments.TENSORS) for each in settings):
            return self._with_numbers[form], settings
        tensors = zip(settings, self._defaults.values(), strict=True)
        return self._with_tensors[form], [_as_tensor(*pair, logits) for pair in tensors]


def setting(op: str, name: str, value: Any) -> Any:  # noqa: ANN401
    """A number of the schema's type, or a tensor."""
    if isinstance(value, (*arguments.TENSORS, torch.SymInt, torch.SymFloat)):
        return value
    if not isinstance(value, (int, float)):
        if getattr(value, "ndim", 0) > 0:
            return torch.from_numpy(value.copy())
        if isinstance(value, (list, tuple)):
            return _from_list(value, None if name == "top_k" else torch.float64)
        value = value.item() if hasattr(value, "item") else value
    if not isinstance(value, int if name == "top_k" else (int, float)):
        kind = "an integer" if name == "top_k" else "a number"
        raise TypeError(
            f"{op}: {name} must be {kind} or a tensor, but it is {arguments.type_name(value)}"
        )
    return max(min(value, 2**62), 0) if name == "top_k" else float(value)


def _holds_tensors(value: object) -> bool:
    if isinstance(value, (list, tuple)):
        return any(type(each) is not float and _holds_tensors(each) for each in value)
    return isinstance(value, Tensor)


def _from_list(values: Any, dtype: torch.dtype | None) -> Tensor:  # noqa: ANN401
    """torch.tensor would drop the gradients of tensors in the list."""
    if isinstance(values, Tensor):
        return values.to("cpu", dtype).squeeze()
    if _holds_tensors(values):
        return torch.stack([_from_list(each, dtype) for each in values])
    return torch.tensor(values, dtype=dtype)


def _as_tensor(value: Any, default: float, logits: Tensor) -> Tensor | None:  # noqa: ANN401
    if isinstance(value, arguments.TENSORS):
        return arguments.to_device_of(cast("Tensor", value), logits)
    dtype = torch.int64 if isinstance(default, int) else torch.float64
    return None if value == default else arguments.as_tensor(value, logits, dtype)


def operand(op: str, name: str, value: Any, logits: Tensor) -> Tensor:  # noqa: ANN401
    """A mask or tokens, as a tensor that an operator on `logits` takes."""
    if not isinstance(value, arguments.TENSORS):
        # Grammar engines fill NumPy arrays.
        if not hasattr(value, "__array__"):
            raise TypeError(
                f"{op}: {name} must be a tensor, but it is {arguments.type_name(value)}"
            )
        value = torch.from_numpy(np.array(value))
    return arguments.to_device_of(cast("Tensor", value), logits)
