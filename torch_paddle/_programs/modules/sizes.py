"""Sizes and ranges that are known only at run time.

An exported graph must serve every value of a dynamic size, so nothing here branches on one.
TorchScript does not compile what stands under ``not is_scripting()``.
"""

import torch
from torch import Tensor, nn
from torch.jit import is_scripting  # type: ignore[attr-defined]


def is_exporting() -> bool:
    if not is_scripting():
        return torch.compiler.is_exporting()
    return False


def _are_static(sizes: list[int]) -> bool:
    from torch.fx.experimental.symbolic_shapes import has_static_value  # It is slow to import.

    return all(map(has_static_value, sizes))


def _is_one(size: int) -> bool:
    """A size that comes from data has no value in an export, and counts as 1."""
    from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

    return has_free_unbacked_symbols(size) or size == 1


def are_known(sizes: list[int]) -> bool:
    """Whether a branch on them holds for every input."""
    if not is_scripting():
        return not torch.compiler.is_exporting() or _are_static(sizes)
    return True


def larger(a: int, b: int) -> int:
    if not is_scripting():
        return torch.sym_max(a, b)  # type: ignore
    return max(a, b)


def smaller(a: int, b: int) -> int:
    if not is_scripting():
        return torch.sym_min(a, b)  # type: ignore
    return min(a, b)


def as_size(x: Tensor) -> int:
    """TorchScript needs int(), which torch.export cannot take of a value that it does not know."""
    if not is_scripting():
        return x.long().item()  # type: ignore[return-value]
    return int(x)


class Item(nn.Module):
    def forward(self, x: Tensor) -> int:
        return as_size(x)


class Marked(nn.Module):
    """For a size that is read from a tensor, and may be Paddle's mark for `otherwise`."""

    def forward(self, size: int, mark: int, otherwise: int) -> int:
        return otherwise if are_known([size]) and size == mark else size


class Squeeze(nn.Module):
    """The ONNX exporter takes a size that varies for another than 1, unless it is asked."""

    def forward(self, x: Tensor, dim: int) -> Tensor:
        if not is_scripting():  # noqa: SIM102
            if not are_known([x.size(dim)]) and _is_one(x.size(dim)):
                return x.reshape(x.shape[:dim] + x.shape[dim + 1 :])
        return x.squeeze(dim)


class Range(nn.Module):
    """torch's own raises for bounds in the wrong order, where Paddle's is empty."""

    def forward(self, start: int, end: int, step: int, device: torch.device) -> Tensor:
        end = larger(start, end) if step > 0 else smaller(start, end)
        return torch.arange(start, end, step, device=device)


class TensorRange(nn.Module):
    """Paddle counts the steps in the precision of the bounds, and torch in float64."""

    def forward(self, start: Tensor, end: Tensor, step: Tensor) -> Tensor:
        if step.is_floating_point():
            count = ((end - start) / step).ceil()
        else:
            count = -torch.floor_divide(start - end, step)
        length = larger(as_size(count), 0)
        return start + step * torch.arange(length, device=step.device).to(step.dtype)


class ReversedBounds(nn.Module):
    """A backward slice's bounds in the flipped tensor, as Paddle 2 reads them."""

    def __init__(self, misses_first: bool) -> None:
        super().__init__()
        self.misses_first = misses_first

    def forward(self, start: int, end: int, size: int) -> tuple[int, int]:
        is_open = 1 // (end * end + 1)  # It is 1 for an end of 0, and else 0.
        bounded = smaller(end, size - 1) if self.misses_first else end
        return smaller(start, size - 1), bounded + is_open * (size - bounded)
