"""Products of vectors and matrices that have no layer of their own."""

from __future__ import annotations

import re
from typing import Annotated

import torch
from torch import Tensor

from torch_paddle._programs.builder import Builder, is_known, may_be
from torch_paddle._programs.operands import dim_of
from torch_paddle._programs.program import require
from torch_paddle._programs.registry import UnsupportedError, translates

_EQUATION = re.compile(r"[a-zA-Z., ]*(->[a-zA-Z. ]*)?")


@translates()
def einsum(g: Builder, x: list[Tensor], *, equation: Annotated[str, _EQUATION.fullmatch]) -> Tensor:
    require(equation.count(",") + 1 == len(x), "has too few or many operands")
    labels = [label for label in equation.partition("->")[2] if label.isalpha()]
    if len(set(labels)) < len(labels):
        raise UnsupportedError("with a label that its result repeats")
    result: Tensor = g.call(torch.einsum, equation, x)
    return result.to(g.result.dtype) if g.result.dtype == torch.int32 else result


@translates()
def dot(x: Tensor, y: Tensor) -> Tensor:
    """It takes rows of vectors too."""
    products = x * y
    return products.sum(-1).type_as(products)


@translates("bmm", "mv")
def _product(x: Tensor, y: Tensor) -> Tensor:
    return torch.bmm(x, y) if x.ndim == 3 else torch.matmul(x, y)


@translates("addmm", "baddbmm")
def _added_product(
    addend: Tensor, x: Tensor, y: Tensor, *, beta: float = 1.0, alpha: float = 1.0
) -> Tensor:
    function = torch.addmm if x.ndim == 2 else torch.baddbmm
    return function(addend, x, y, beta=beta, alpha=alpha)


@translates()
def bilinear(g: Builder, x: Tensor, y: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """torch's own does not reach ONNX."""
    out: Tensor = (g.call(torch.einsum, "ni,oij->noj", [x, weight]) * y.unsqueeze(1)).sum(2)
    return out if bias is None else out + bias


@translates(promotes=True)
def kron(x: Tensor, y: Tensor) -> Tensor:
    """torch's own fails on some strides."""
    rank = max(x.ndim, y.ndim)
    left, right = ([1] * (rank - each.ndim) + list(each.shape) for each in (x, y))
    products = x.reshape([n for size in left for n in (size, 1)]) * y.reshape(
        [n for size in right for n in (1, size)]
    )
    return products.reshape([a * b for a, b in zip(left, right, strict=True)])


@translates()
def cross(x: Tensor, y: Tensor, *, axis: int = 9) -> Tensor:
    """An axis of 9 stands for the first of size 3."""
    if axis == 9:
        axis, *others = [dim for dim, size in enumerate(x.shape) if may_be(size, 3)] or [9]
        if others and not is_known(x.shape[axis]):
            raise UnsupportedError("without an axis, after a size that varies")
    dim = dim_of(x, axis)
    return x.roll(-1, dim) * y.roll(1, dim) - x.roll(1, dim) * y.roll(-1, dim)
