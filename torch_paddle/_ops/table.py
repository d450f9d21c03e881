"""The table of operators, from which vmap, DTensor, replay and ONNX take their rules.

Each schema has a row, whose class says how the operator treats a batch.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import torch
from torch import Tensor

from torch_paddle import _torch_private
from torch_paddle._ops.library import is_loaded, ops
from torch_paddle._torch_private import OpOverload

Route: TypeAlias = Literal["vmap", "dtensor", "replay", "onnx"]
Refusals: TypeAlias = Mapping[Route, str]


@dataclasses.dataclass(frozen=True)
class Operator:
    """An operator that needs no rule: it is composite, or takes no tensor."""

    op: OpOverload
    # The reason that the user is given, wherever the operator cannot run.
    refusals: Refusals = dataclasses.field(default_factory=dict, kw_only=True)

    @property
    def name(self) -> str:
        """The name without the namespace and the overload."""
        return self.op.__name__.partition(".")[0]

    @property
    def forms(self) -> tuple[OpOverload, ...]:
        """The operator, and its form for `check=False` if it has one."""
        unchecked = getattr(ops, f"{self.name}_unchecked", None)
        overload = self.op.__name__.partition(".")[2]
        return (self.op,) if unchecked is None else (self.op, getattr(unchecked, overload))

    @functools.cached_property
    def argument_names(self) -> list[str]:
        return [argument.name for argument in _torch_private.schema(self.op).arguments]

    def own_dims(self, position: int) -> int:
        """How many last dimensions of an argument belong to one row, for an operator on rows."""
        return int(position == 0 or self.argument_names[position] in ("key", "mask", "normalizers"))

    def on_meta(self, args: Sequence[Any]) -> Any:  # noqa: ANN401
        """Checks the arguments, and gives the shapes of the results."""

        def to_meta(tensor: Tensor) -> Tensor:
            return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")

        return self.op(*(to_meta(arg) if isinstance(arg, Tensor) else arg for arg in args))


class ThroughAten(Operator):
    """An operator that also has a kernel made of ATen calls, which vmap and DTensor see through."""


class RowWise(Operator):
    """An operator on the rows of its logits, to which its other tensors broadcast."""


class Unsplittable(Operator):
    """An operator whose every result depends on the whole of its first argument."""


@dataclasses.dataclass(frozen=True)
class Broadcasting(Operator):
    """An operator whose tensors broadcast, apart from the last dimensions of its first one."""

    # The number of dimensions in one item of the first argument, and in one item of the result.
    item_dims: int
    result_item_dims: int


@dataclasses.dataclass(frozen=True)
class Sampler(Operator):
    """An operator that draws, from its argument `key` or else from a generator.

    The first dimensions of its first argument and of its results count rows. Any other tensor
    broadcasts to them, a key or a mask with one more dimension of its own.
    """

    # The number of those dimensions, given the ranks of the first argument and of the key. Without
    # a key, its rank counts as 1.
    row_dims: Callable[[int, int], int]
    # If false, every tensor but the first and the key holds one number for the whole call.
    has_row_settings: bool = True

    @functools.cached_property
    def key_position(self) -> int:
        return self.argument_names.index("key")

    def key(self, args: Sequence[Any]) -> Tensor | None:
        """The dispatcher leaves out trailing arguments that have their default values."""
        return args[self.key_position] if len(args) > self.key_position else None

    def count_row_dims(self, args: Sequence[Any]) -> int:
        key = self.key(args)
        return self.row_dims(args[0].dim(), 1 if key is None else key.dim())


def _overloads(name: str) -> list[OpOverload]:
    packet = getattr(ops, name)
    return [getattr(packet, each) for each in packet.overloads()] if is_loaded else []


def _all_but_the_last(rank: int, _key_rank: int) -> int:
    return rank - 1


def _as_the_key(_rank: int, key_rank: int) -> int:
    """One key makes the whole input one row."""
    return key_rank - 1


_COMPOSITE = [
    *["top_p_sampling", "key", "batch_norm", "interpolate", "cast", "unsqueeze", "squeeze"],
    *["less_than", "less_equal", "greater_than", "greater_equal", "equal", "not_equal"],
    "_depthwise_conv2d",
]
_NO_KEYS: Refusals = {"onnx": "ONNX's random operators take no key"}
_NO_GRADIENTS: Refusals = {"onnx": "a graph holds no gradients"}
_NO_SCORES: Refusals = {"onnx": "a runtime has no faster form than log_softmax; export that"}
_IN_PLACE: Refusals = {
    "vmap": "it works in place; pass the whole batch, with a setting for each row",
    "dtensor": "it works in place; pass the local tensors",
}
_UNKNOWN_SIZES = "its results' sizes depend on the data"
_NMS_REFUSALS: Refusals = {
    "vmap": _UNKNOWN_SIZES,
    "dtensor": _UNKNOWN_SIZES,
    "onnx": "ONNX's own suppression has other rules; cut it off with jit.load's outputs",
}

_ROWS = [
    *(Operator(op) for name in _COMPOSITE for op in _overloads(name)),
    *(
        Sampler(
            op, _all_but_the_last, refusals={"replay": "Paddle has no such operator; pass a key"}
        )
        for op in _overloads("sample")
    ),
    Sampler(
        ops._top_p_draw.default,
        _all_but_the_last,
        refusals={"replay": "Paddle runs top_p_sampling on GPUs only"},
    ),
    *(
        RowWise(op, refusals={"onnx": "export sample itself, with the same filters"})
        for op in _overloads("kept_mask")
    ),
    *(Operator(op, refusals=_NO_SCORES) for op in _overloads("log_prob")),
    *(
        RowWise(op, refusals=_NO_SCORES)
        for op in _overloads("top_logprobs") + _overloads("_log_prob")
    ),
    RowWise(ops._log_prob_backward.default, refusals=_NO_GRADIENTS),
    *(Operator(op, refusals=_IN_PLACE) for op in _overloads("penalize_") + _overloads("_penalize")),
    Sampler(ops.multinomial.default, _all_but_the_last),
    Sampler(ops.bernoulli.default, _as_the_key),
    Operator(ops.bernoulli.Tensor),
    Operator(ops.dropout.default),
    Operator(ops.dropout.Tensor, refusals={"onnx": "ONNX needs p as a number"}),
    *(
        Sampler(op, _as_the_key, has_row_settings=False, refusals=_NO_KEYS)
        for op in _overloads("_keyed_dropout")
    ),
    Operator(
        ops._dropout_noise.default,
        refusals={
            **_NO_KEYS,
            "dtensor": "dropout of a DTensor needs a key",
            "replay": "a decomposed graph's dropout has no mask that Paddle would draw",
        },
    ),
    Operator(ops.fold_in.default, refusals=_NO_KEYS),
    Broadcasting(ops.fold_in.Tensor, 1, 1, refusals=_NO_KEYS),
    Operator(ops.paddle_generator.default),
    *(
        Broadcasting(op, 2, 0, refusals={"onnx": "ONNX has no singular value decomposition"})
        for op in _overloads("matrix_rank")
    ),
    ThroughAten(ops.multi_dot.default),
    ThroughAten(ops._multi_dot_backward.default, refusals=_NO_GRADIENTS),
    Operator(ops._multi_dot_order.default),
    ThroughAten(ops.stack.default),
    Unsplittable(ops.unique.default, refusals={"vmap": _UNKNOWN_SIZES}),
    Operator(ops._unique_shapes.default),
    Operator(ops.multiclass_nms3.default, refusals=_NMS_REFUSALS),
    Operator(ops._nms_select.default, refusals=_NMS_REFUSALS),
]

# An operator and its unchecked form have the same row. Without the library there are none.
OPERATORS: dict[OpOverload, Operator] = {op: r for r in _ROWS if is_loaded for op in r.forms}
SAMPLERS = {op: row for op, row in OPERATORS.items() if isinstance(row, Sampler)}


def refusal(row: Operator, route: Route) -> Callable[..., Any]:
    """A rule that raises with the row's reason."""

    def refuse(*_: object, **__: object) -> None:
        name = {"_penalize": "penalize_", "_log_prob": "log_prob"}.get(row.name, row.name)
        raise NotImplementedError(f"{name}: {row.refusals[route]}")

    return refuse
