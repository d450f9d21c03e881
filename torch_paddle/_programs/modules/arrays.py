"""Tensor arrays, which Paddle's loops fill.

An array is a value: a write gives another array, and leaves its operand as it was. It is a list
with the number of items that count, so that an array can share its list with one that is longer.
"""

import torch
from torch import Tensor, nn

Array = tuple[list[Tensor | None], int]


def _place(array: Array, index: int) -> int:
    if not -array[1] <= index < array[1]:
        raise IndexError(f"jit.load: a tensor array of {array[1]} items has no item {index}")
    return index % array[1]


def _item(array: Array, index: int) -> Tensor:
    item = array[0][_place(array, index)]
    if item is None:
        raise IndexError(f"jit.load: item {index} of a tensor array was never written")
    return item


def _of_rank(x: Tensor, rank: int) -> Tensor:
    """Paddle guesses it from one of the writes, and what follows was translated for that guess."""
    if x.dim() != rank:
        raise ValueError(
            f"jit.load: a tensor array gave {x.dim()} dimensions, where the program declares {rank}"
        )
    return x


class NewArray(nn.Module):
    def forward(self) -> Array:
        items: list[Tensor | None] = []
        return items, 0


class ArrayWrite(nn.Module):
    def forward(self, array: Array, x: Tensor, index: int) -> Array:
        items, length = array
        index = _place(array, index) if index < 0 else index
        # Appending, which is what loops do, copies nothing.
        if index < length or length < len(items):
            items = items[:length]
        while len(items) <= index:
            items.append(None)
        items[index] = x
        return items, len(items)


class ArrayRead(nn.Module):
    def forward(self, array: Array, index: int, rank: int) -> Tensor:
        return _of_rank(_item(array, index), rank)


class ArrayLength(nn.Module):
    def forward(self, array: Array) -> int:
        return array[1]


class ArraySlice(nn.Module):
    def forward(self, array: Array, start: int, end: int) -> Array:
        items = array[0][: array[1]][start:end]
        return items, len(items)


class ArrayToTensor(nn.Module):
    """Also gives each item's size along the axis."""

    def __init__(self, dim: int, stacks: bool) -> None:
        super().__init__()
        self.dim, self.stacks = dim, stacks

    def forward(self, array: Array, rank: int) -> tuple[Tensor, Tensor]:
        if array[1] == 0:
            raise ValueError("jit.load: a tensor array without items cannot become a tensor")
        items = [_item(array, index) for index in range(array[1])]
        sizes = [x.size(self.dim) if self.dim < x.dim() else 1 for x in items]
        joined = torch.stack(items, self.dim) if self.stacks else torch.cat(items, self.dim)
        return _of_rank(joined, rank), torch.tensor(sizes, dtype=torch.int32, device=joined.device)
