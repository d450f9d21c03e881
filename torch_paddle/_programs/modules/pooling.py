"""Paddle's padding and pooling."""

import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor, nn
from torch.jit import is_scripting  # type: ignore[attr-defined]

from torch_paddle._programs.modules.sizes import are_known, is_exporting, larger


def same_padding(size: int, window: int, stride: int) -> list[int]:
    if window < stride:
        padding = larger(window - 1 - (size - 1) % stride, 0)
    else:
        # In this form the padded size simplifies, so a symbolic one does not grow with each layer.
        padding = (size - 1) // stride * stride + window - size
    return [padding // 2, padding - padding // 2]


class SamePad2d(nn.Module):
    """Pads with zeros, so that a strided window leaves size / stride positions, rounded up."""

    def __init__(self, window: list[int], stride: list[int]) -> None:
        super().__init__()
        self.window, self.stride = window, stride

    def forward(self, x: Tensor) -> Tensor:
        rows = same_padding(x.size(2), self.window[0], self.stride[0])
        return F.pad(x, same_padding(x.size(3), self.window[1], self.stride[1]) + rows)


class Pool2d(nn.Module):
    """Paddle's pooling: padding may be uneven or wide, and a window may reach beyond the input.

    `padding` is top, bottom, left and right, or empty for Paddle's SAME.
    """

    def __init__(
        self,
        is_max: bool,
        window: list[int],
        stride: list[int],
        padding: list[int],
        ceil_mode: bool,
        exclusive: bool,
    ) -> None:
        super().__init__()
        self.is_max, self.window, self.stride = is_max, window, stride
        self.is_same, self.padding = not padding, padding or [0] * 4
        self.ceil_mode, self.exclusive = ceil_mode, exclusive
        is_narrow = all(2 * side <= size for side, size in zip(padding[::2], window, strict=False))
        # Whether torch's own pooling is the same, as long as the window fits.
        self.is_plain = (
            not (self.is_same or ceil_mode) and padding[::2] == padding[1::2] and is_narrow
        )

    def extra_repr(self) -> str:
        padding = "same" if self.is_same else self.padding
        kind = "max" if self.is_max else "avg"
        return f"{kind}, {self.window}, stride={self.stride}, padding={padding}"

    def forward(self, x: Tensor) -> Tensor:
        top, left = self.padding[0], self.padding[2]
        # An export may assume two pixels, since onnxruntime treats one as Paddle does.
        is_small = max(self.window[0] - 2 * top, self.window[1] - 2 * left) <= 2
        if (
            self.is_plain
            and (is_small or are_known([x.size(2), x.size(3)]))
            and x.size(2) + 2 * top >= self.window[0]
            and x.size(3) + 2 * left >= self.window[1]
        ):
            x = self._trimmed(x) if top + left == 0 else x
            if self.is_max:
                return F.max_pool2d(x, self.window, self.stride, [top, left])
            return F.avg_pool2d(x, self.window, self.stride, [top, left], False, not self.exclusive)
        top, bottom = self._margins(x.size(2), 0)
        left, right = self._margins(x.size(3), 1)
        margins = [left, right, top, bottom]
        if self.is_max:
            padded = self._trimmed(F.pad(x, margins, value=float("-inf")))
            out = F.max_pool2d(padded, self.window, self.stride)
            # An empty window gives the lowest float32.
            return out.clamp(min=-3.4028234663852886e38) if x.element_size() >= 4 else out
        means = F.avg_pool2d(self._trimmed(F.pad(x, margins)), self.window, self.stride)
        rows, columns = self._share(x, means, 0, top), self._share(x, means, 1, left)
        return means / (rows.unsqueeze(1) * columns)

    def _trimmed(self, x: Tensor) -> Tensor:
        """torch 2.11 exports pooling only for sizes that leave a remainder if the example does."""
        if not is_scripting():  # noqa: SIM102
            if is_exporting() and torch.__version__ < "2.12":
                for dim, (window, stride) in enumerate(zip(self.window, self.stride), 2):  # noqa: B905
                    length = (x.size(dim) - window) // stride * stride + window
                    x = x.index_select(dim, torch.arange(length, device=x.device))
        return x

    def _share(self, x: Tensor, means: Tensor, dim: int, before: int) -> Tensor:
        """How much of each window counts. As in Paddle, it is negative far outside the input."""
        window, size = self.window[dim], x.size(dim + 2)
        starts = torch.arange(means.size(dim + 2), device=x.device) * self.stride[dim] - before
        if self.exclusive:
            counts = (starts + window).clamp(max=size) - starts.clamp(min=0)
        else:  # Paddle counts as much padding after the input as there is before it.
            counts = (starts + window).clamp(max=size + before) - starts
        return counts.to(means.dtype) / window

    def _margins(self, size: int, dim: int) -> tuple[int, int]:
        """What to add before and after, so that the last window fits."""
        window, stride = self.window[dim], self.stride[dim]
        before, after = (
            same_padding(size, window, stride)
            if self.is_same
            else self.padding[2 * dim : 2 * dim + 2]
        )
        after = after + stride - 1 if self.ceil_mode else after
        if self.is_same or before + 1 + after >= window:
            return before, after
        return before, larger(after, window - size - before)


class AdaptivePool2d(nn.Module):
    """torch's exporter keeps the example's bins at every size, and lacks the maximum."""

    def __init__(self, is_max: bool) -> None:
        super().__init__()
        self.is_max = is_max

    def extra_repr(self) -> str:
        return "max" if self.is_max else "avg"

    def forward(self, x: Tensor, size: list[int]) -> Tensor:
        if self.is_max and not is_exporting():
            pooled: Tensor = F.adaptive_max_pool2d(x, size)
            return pooled
        if not self.is_max and are_known([x.size(2), x.size(3), size[0], size[1]]):
            return F.adaptive_avg_pool2d(x, size)  # type: ignore[arg-type]
        rows = self._along_rows(x, size[0])
        return self._along_rows(rows.transpose(2, 3), size[1]).transpose(2, 3)

    def _along_rows(self, x: Tensor, bins: int) -> Tensor:
        edges = torch.arange(bins + 1, device=x.device).unsqueeze(1) * x.size(2)
        count = edges.new_full([], bins)
        starts, ends = torch.floor_divide(edges[:-1], count), -torch.floor_divide(-edges[1:], count)
        rows = starts + torch.arange(x.size(2) // bins + 2, device=x.device)
        windows = x[:, :, torch.minimum(rows, ends - 1)]
        if self.is_max:
            return windows.amax(3)
        shares = windows / (ends - starts).unsqueeze(2).to(x.dtype)
        return shares.masked_fill((rows >= ends).unsqueeze(2), 0.0).sum(3)
