"""Operators that rearrange tensors."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Annotated

import torch
from torch import Tensor, fx

from torch_paddle._programs import modules
from torch_paddle._programs.builder import Builder, Size, Sizes, is_known, may_be
from torch_paddle._programs.operands import dim_of
from torch_paddle._programs.program import MAX_RANK, extent, require
from torch_paddle._programs.registry import sum_of_elements, translates
from torch_paddle._programs.shapes import aside, product


def _is(size: Size, number: int) -> bool:
    """A size that is computed at run time cannot be compared."""
    return is_known(size) and size == number


def _is_read(size: object) -> bool:
    """Whether it is an element of a tensor, and so may hold one of Paddle's marks."""
    return isinstance(size, fx.Proxy) and size.node.op == "call_module"


@translates(fold_size=sum_of_elements)
def reshape(g: Builder, x: Tensor, shape: Sizes) -> Tensor:
    """A size of 0 stands for the present one."""
    copied = [dim for dim, size in enumerate(shape) if _is(size, 0)]
    require(all(dim < x.ndim for dim in copied), "keeps a size that its operand lacks")
    sizes = [x.size(dim) if dim in copied else size for dim, size in enumerate(shape)]
    for dim, size in enumerate(shape[: x.ndim]):
        if _is_read(size):
            sizes[dim] = g.layer(modules.Marked())(size, 0, x.size(dim))
    free = [dim for dim, size in enumerate(shape) if _is(size, -1)]
    # torch could not infer the free size if a copied one turned out empty.
    if free and any(may_be(x.shape[dim], 0) for dim in copied):
        rest = [x.size(dim) for dim in range(x.ndim) if dim not in copied]
        given = [size for dim, size in enumerate(sizes) if dim not in [*copied, free[0]]]
        require(all(not _is(size, -1) for size in given), "leaves several sizes open")
        sizes[free[0]] = aside(operator.floordiv, product(rest), product(given))
    return x.reshape(sizes)


@translates(fold_size=sum_of_elements)
def flatten(x: Tensor, *, start_axis: int, stop_axis: int) -> Tensor:
    return x.flatten(start_axis, stop_axis)


@translates(fold_size=sum_of_elements)
def transpose(x: Tensor, *, perm: list[int]) -> Tensor:
    require(sorted(dim_of(x, axis) for axis in perm) == [*range(x.ndim)], "has no permutation")
    return x.permute(perm)


@translates(fold_size=sum_of_elements)
def squeeze(g: Builder, x: Tensor, axes: list[int]) -> Tensor:
    if not axes or not x.ndim:
        return x.squeeze()
    # A size that is declared to be another than 1 stays, and ONNX would refuse to squeeze it.
    dims = {dim for dim in (dim_of(x, axis) for axis in axes) if may_be(x.shape[dim], 1)}
    shape = x.shape
    for dim in sorted(dims, reverse=True):
        is_one = is_known(shape[dim])
        x = x.squeeze(dim) if is_one else g.layer(modules.Squeeze(), "squeeze")(x, dim)
    return x


@translates(fold_size=sum_of_elements)
def unsqueeze(x: Tensor, axes: list[int]) -> Tensor:
    require(x.ndim + len(axes) <= MAX_RANK, "makes too many dimensions")
    for axis in axes:
        x = x.unsqueeze(axis)
    return x


@translates(
    fold_size=lambda x, shape: extent(map(max, reversed(shape), [*reversed(x.shape), *shape]))
)
def expand(x: Tensor, shape: Sizes) -> Tensor:
    return x.expand(shape)


@translates()
def expand_as(x: Tensor, y: Tensor | None, *, target_shape: list[int]) -> Tensor:
    return x.expand(target_shape) if y is None else x.expand_as(y)


@translates(fold_size=lambda x, repeats: extent([*x.shape, *repeats]))
def tile(x: Tensor, repeats: Sizes) -> Tensor:
    return x.repeat([1] * (x.ndim - len(repeats)) + repeats)


@translates(fold_size=sum_of_elements, promotes=True)
def concat(x: list[Tensor], axis: int) -> Tensor:
    return torch.cat(x, dim_of(x[0], axis))


@translates(fold_size=sum_of_elements, promotes=True)
def stack(x: list[Tensor], *, axis: int = 0) -> Tensor:
    return torch.stack(x, axis)


@translates(fold_size=sum_of_elements)
def split(g: Builder, x: Tensor, sections: Sizes, axis: int) -> tuple[Sequence[Tensor]]:
    require(len(sections) == g.result_count, "has too few or many results")
    known = [size for size in sections if not _is(size, -1)]
    require(len(known) >= len(sections) - 1, "leaves several sizes open")
    sizes = [x.size(axis) - sum(known) if _is(size, -1) else size for size in sections]
    if any(map(_is_read, sizes)):
        left = aside(
            operator.sub,
            x.size(axis),
            functools.reduce(functools.partial(aside, operator.add), sizes, 1),
        )
        sizes = [g.layer(modules.Marked())(n, -1, left) if _is_read(n) else n for n in sizes]
    return (x.split_with_sizes(sizes, axis),)


@translates(fold_size=sum_of_elements)
def split_with_num(g: Builder, x: Tensor, axis: int, *, num: int) -> tuple[Sequence[Tensor]]:
    require(num == g.result_count, "has too few or many results")
    return (equal_parts(x, dim_of(x, axis), num),)


def equal_parts(x: Tensor, dim: int, count: int) -> Sequence[Tensor]:
    require(x.ndim, "has nothing to split")
    if is_known(x.shape[dim]) and x.shape[dim]:
        return x.chunk(count, dim)
    # chunk would keep the example's sizes in ONNX.
    return x.split_with_sizes([aside(operator.floordiv, x.size(dim), count)] * count, dim)


@translates("unbind", "unstack")
def _unbind(x: Tensor, *, axis: int = 0, num: int = 0) -> tuple[Sequence[Tensor]]:
    """`num` only repeats the number of results."""
    return (x.unbind(axis),)


@translates(fold_size=lambda x, *, repeats, **_: x.numel() * repeats)
def repeat_interleave(
    x: Tensor, *, repeats: Annotated[int, lambda n: n >= 0], axis: int = 0, output_size: int = -1
) -> Tensor:
    """`output_size` only spares Paddle a count."""
    dim = dim_of(x, axis)
    sizes = [repeats if each == dim + 1 else -1 for each in range(x.ndim + 1)]
    return x.unsqueeze(dim + 1).expand(sizes).flatten(dim, dim + 1)


@translates()
def repeat_interleave_with_tensor_index(
    g: Builder, x: Tensor, repeats: Tensor, *, axis: int = 0, output_size: int = -1
) -> Tensor:
    dim = dim_of(x, axis)
    return x.index_select(dim, g.layer(modules.Repeats())(repeats.long().expand([x.size(dim)])))


@translates(fold_size=lambda g, x: len(x) * extent(each.numel() for each in x))
def meshgrid(g: Builder, x: list[Tensor]) -> tuple[Sequence[Tensor]]:
    return (g.call(torch.meshgrid, x, indexing="ij"),)


@translates()
def broadcast_tensors(x: list[Tensor]) -> tuple[Sequence[Tensor]]:
    """torch's own does not reach ONNX."""
    common = functools.reduce(
        operator.or_, (torch.zeros_like(each, dtype=torch.bool) for each in x)
    )
    return ([each.expand_as(common) for each in x],)


@translates(fold_size=sum_of_elements)
def share_data(x: Tensor) -> Tensor:
    """Paddle exports detach() as this."""
    return x.detach()


@translates(fold_size=sum_of_elements)
def memcpy(x: Tensor, *, dst_place_type: int = 0) -> Tensor:
    """Paddle exports cpu() and cuda() as this. The module's device is for its user to choose."""
    return x


@translates(fold_size=sum_of_elements)
def flip(x: Tensor, *, axis: list[int]) -> Tensor:
    return x.flip(sorted({dim_of(x, each) for each in axis}))


@translates(fold_size=sum_of_elements)
def roll(g: Builder, x: Tensor, shifts: Sizes, *, axis: list[int]) -> Tensor:
    dims = [dim_of(x, each) for each in axis]
    require(len(shifts) == max(len(dims), 1), "lacks a shift")
    sizes = [x.shape[dim] for dim in dims if x.ndim] or x.shape
    out = x if axis else x.flatten()
    if all(map(is_known, [*shifts, *sizes])):
        out = out.roll(shifts, dims or [0])
    else:  # torch's own takes no shift that varies to ONNX, and fails there on an empty axis.
        for dim, shift in zip(dims or [0], shifts, strict=True):
            places = g.call(torch.arange, out.size(dim), device=g.device())
            size = g.full([], out.size(dim), torch.int64).clamp(min=1)
            out = out.index_select(dim, (places - shift) % size)
    return out if axis else out.reshape_as(x)
