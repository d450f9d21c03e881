"""The one form that both of Paddle's program formats are read into. It has PIR's operators."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from torch_paddle._programs.releases import Release

MAX_FILE_BYTES = 2**28
MAX_ELEMENTS = 2**32
MAX_RANK = 16
MAX_NESTING = 16
MAX_OPERANDS = 2**22


class RefusalError(ValueError):
    """Completes a sentence that begins with a file's name."""


class DamageError(Exception):
    """Says what no Paddle would have written. It completes a sentence about an operation."""


def require(condition: object, fault: str) -> None:
    if not condition:
        raise DamageError(fault)


@dataclasses.dataclass(eq=False)
class Weight:
    """A stored tensor, in Paddle's layout unless a Linear has taken it."""

    name: str
    is_trainable: bool
    tensor: Tensor = dataclasses.field(init=False)


@dataclasses.dataclass(eq=False)
class Variable:
    """It may be written more than once, and from a block deeper than its own.

    Attributes:
        shape: As declared, with None for a size that is known only at run time.
        depth: How many loops and branches enclose its declaration.
        is_array: Whether it is a tensor array. Then its dtype and shape say nothing.
    """

    dtype: torch.dtype
    shape: tuple[int | None, ...]
    depth: int = 0
    weight: Weight | None = None
    is_array: bool = False

    def __post_init__(self) -> None:
        check_shape(self.shape)


@dataclasses.dataclass(frozen=True)
class Foreign:
    """A variable of a type that is not supported. `kind` names it, with its article."""

    kind: str


# A Variable, a list of them, a Foreign, None for an absent one, or a literal: a number or a list.
Operand: TypeAlias = Any


@dataclasses.dataclass(eq=False)
class Operation:
    """`overwrites` is an input that it changes in place, into a result of another type."""

    name: str
    inputs: list[Operand]
    outputs: list[Operand]
    attributes: dict[str, Any] = dataclasses.field(default_factory=dict)
    blocks: list["Block"] = dataclasses.field(default_factory=list)
    overwrites: Variable | None = None


@dataclasses.dataclass(eq=False)
class Block:
    arguments: list[Variable] = dataclasses.field(default_factory=list)
    operations: list[Operation] = dataclasses.field(default_factory=list)
    results: list[Variable] = dataclasses.field(default_factory=list)

    def blocks(self) -> Iterator["Block"]:
        """This one, and all inside it."""
        yield self
        for operation in self.operations:
            for block in operation.blocks:
                yield from block.blocks()


@dataclasses.dataclass(eq=False)
class Program:
    """`weights` has the names in the files, and `input_names` those of the body's arguments.

    Attributes:
        size: In bytes. What loading may cost is in proportion to it.
    """

    writer: Release
    size: int
    body: Block = dataclasses.field(default_factory=Block)
    input_names: list[str] = dataclasses.field(default_factory=list)
    output_names: list[str] = dataclasses.field(default_factory=list)
    weights: dict[str, Variable] = dataclasses.field(default_factory=dict)


def variables(operands: Iterable[Operand]) -> Iterator[Variable]:
    for operand in operands:
        if isinstance(operand, list):
            yield from variables(operand)
        elif isinstance(operand, Variable):
            yield operand


def declared_array(depth: int) -> Variable:
    return Variable(torch.float32, (), depth, is_array=True)


def declared_shape(sizes: Iterable[object]) -> tuple[int | None, ...]:
    """Paddle writes a negative number for a size that varies."""
    return tuple(None if size < 0 else size for size in sizes)  # type: ignore[misc, operator]


def check_shape(shape: Sequence[int | None]) -> None:
    if len(shape) > MAX_RANK:
        raise RefusalError(f"declares a tensor of more than the limit of {MAX_RANK} dimensions")
    if not all(size is None or type(size) is int for size in shape):
        raise TypeError("a shape is not made of integers")
    check_size(extent(shape))


def extent(shape: Iterable[int | None]) -> int:
    """The number of elements if every empty or unknown size were 1, as a reduction makes it."""
    return math.prod(max(size or 1, 1) for size in shape)


def refuse_training(names: Iterable[str]) -> None:
    if any(name.removesuffix("_").endswith("_grad") for name in names):
        raise RefusalError(
            "is a training program, with gradients; export the model with paddle.jit.save or "
            "paddle.static.save_inference_model"
        )


def check_size(elements: float) -> None:
    if elements > MAX_ELEMENTS:
        raise RefusalError(f"declares a tensor of more than the limit of {MAX_ELEMENTS:,} elements")


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise RefusalError(f"nests loops and branches deeper than the limit of {MAX_NESTING}")


def quoted(text: object) -> str:
    """For a message that shows something from a file."""
    return f"{text!r:.100}"
