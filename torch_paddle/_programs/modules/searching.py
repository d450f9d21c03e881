"""Searches and selections that ONNX has no operator for."""

import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor, nn

from torch_paddle._programs.modules.sizes import as_size, is_exporting, larger, smaller


class SearchSorted(nn.Module):
    def __init__(self, right: bool) -> None:
        super().__init__()
        self.right = right

    def forward(self, sequence: Tensor, values: Tensor) -> Tensor:
        if not is_exporting():
            return torch.searchsorted(sequence.contiguous(), values.contiguous(), right=self.right)
        column = values.unsqueeze(-1)
        row = sequence if sequence.dim() == 1 else sequence.unsqueeze(-2)
        return (~(row > column if self.right else row >= column)).sum(-1)


class Repeats(nn.Module):
    """Gives each position of `counts` as often as it says."""

    def forward(self, counts: Tensor) -> Tensor:
        if not is_exporting():
            return torch.repeat_interleave(counts)
        total = larger(as_size(counts.sum()), 0)
        marks = counts.new_zeros([total + 1])
        marks = marks.scatter_add(0, counts.cumsum(0), torch.ones_like(counts))
        return marks.cumsum(0).narrow(0, 0, total)


class Median(nn.Module):
    """Of each row. Between two values it takes their mean, or else the lower one and its index."""

    def __init__(self, skips_nan: bool, averages: bool) -> None:
        super().__init__()
        self.skips_nan, self.averages = skips_nan, averages

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        size = x.size(-1)
        if x.is_floating_point():  # So even an empty row has an element to give.
            x = F.pad(x, [0, 1], value=float("nan"))
        is_nan = x != x
        keys = x.masked_fill(is_nan, float("inf")) if x.is_floating_point() else x
        values, order = keys.sort(-1)
        count = (~is_nan).sum(-1, True)
        lower = torch.floor_divide((count - 1).clamp(min=0), 2)
        median, index = values.gather(-1, lower), order.gather(-1, lower)
        if self.averages:
            median = median / 2 + values.gather(-1, torch.floor_divide(count, 2)) / 2
        if not x.is_floating_point():
            return median, index
        if self.skips_nan:
            return median.masked_fill(count == 0, float("nan")), index.masked_fill(count == 0, -1)
        has_nan = count < size
        index = torch.where(has_nan, is_nan.int().argmax(-1, True), index)
        return median.masked_fill(has_nan, float("nan")), index


class Diagonal(nn.Module):
    """torch's exporter multiplies by a mask, which spreads NaN and infinities."""

    def forward(self, x: Tensor, offset: int, first: int, second: int) -> Tensor:
        if not is_exporting():
            return x.diagonal(offset, first, second)
        top, left = max(-offset, 0), max(offset, 0)
        length = larger(smaller(x.size(first) - top, x.size(second) - left), 0)
        steps = torch.arange(length, device=x.device)
        places = (steps + top) * x.size(second) + steps + left
        return x.movedim([first, second], [-2, -1]).flatten(-2).index_select(-1, places)
