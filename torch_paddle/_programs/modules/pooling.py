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


class SameMargins(nn.Module):
    def forward(self, size: int, window: int, stride: int) -> list[int]:
        # No term is negative, since torch's exporter may rearrange them, and divides towards zero.
        padding = larger(window - stride + size * (stride - 1) % stride, 0)
        return [padding // 2, padding - padding // 2]


class _SamePad(nn.Module):
    """Pads with zeros, so that a strided window leaves size / stride positions, rounded up."""

    def __init__(self, window: list[int], stride: list[int]) -> None:
        super().__init__()
        self.window, self.stride = window, stride

    def forward(self, x: Tensor) -> Tensor:
        margins: list[int] = []
        for dim, window in enumerate(self.window):
            margins = same_padding(x.size(dim + 2), window, self.stride[dim]) + margins
        return F.pad(x, margins)


class SamePad2d(_SamePad):
    pass


class SamePad3d(_SamePad):
    pass


class _Pool(nn.Module):
    """Paddle's pooling: padding may be uneven or wide, and a window may reach beyond the input.

    `padding` is before and after, from the first dimension on, or empty for Paddle's SAME.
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
        self.is_same, self.padding = not padding, padding or [0] * 2 * len(window)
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

    def _pooled(self, x: Tensor) -> Tensor:
        before, none = self.padding[::2], [0] * len(self.window)
        if self.is_plain and self._fits(x):
            return self._torchs(self._trimmed(x) if max(before) == 0 else x, before)
        if self.is_max:
            return _finite(self._torchs(self._padded(x, float("-inf")), none))
        means = self._torchs(self._padded(x, 0.0), none)
        shares = self._share(x, means, 0)
        for dim in range(1, len(self.window)):
            shares = shares.unsqueeze(-1) * self._share(x, means, dim)
        return means / shares

    def _fits(self, x: Tensor) -> bool:
        for dim, window in enumerate(self.window):
            # torch averages volumes only if they hold the window without their padding.
            is_counted = self.is_max or len(self.window) == 2
            least = window - 2 * self.padding[2 * dim] if is_counted else window
            # An export may assume two pixels, since onnxruntime treats one as Paddle does.
            if not ((least <= 2 or are_known([x.size(dim + 2)])) and x.size(dim + 2) >= least):
                return False
        return True

    def _torchs(self, x: Tensor, padding: list[int]) -> Tensor:
        window, stride, counts_padding = self.window, self.stride, not self.exclusive
        if len(window) == 2:
            if self.is_max:
                return F.max_pool2d(x, window, stride, padding)
            return F.avg_pool2d(x, window, stride, padding, False, counts_padding)
        if self.is_max:
            return F.max_pool3d(x, window, stride, padding)
        wide = x.to(torch.promote_types(x.dtype, torch.float32))  # The CPU has no other kernel.
        return F.avg_pool3d(wide, window, stride, padding, False, counts_padding).to(x.dtype)

    def _padded(self, x: Tensor, value: float) -> Tensor:
        margins: list[int] = []
        for dim in range(len(self.window)):
            margins = self._margins(x.size(dim + 2), dim) + margins
        return self._trimmed(F.pad(x, margins, value=value))

    def _trimmed(self, x: Tensor) -> Tensor:
        """torch 2.11 exports pooling only for sizes that leave a remainder if the example does."""
        if not is_scripting():  # noqa: SIM102
            if is_exporting() and torch.__version__ < "2.12":
                for dim, (window, stride) in enumerate(zip(self.window, self.stride), 2):  # noqa: B905
                    length = (x.size(dim) - window) // stride * stride + window
                    x = x.index_select(dim, torch.arange(length, device=x.device))
        return x

    def _share(self, x: Tensor, means: Tensor, dim: int) -> Tensor:
        """How much of each window counts. As in Paddle, it is negative far outside the input."""
        window, size = self.window[dim], x.size(dim + 2)
        before = self._margins(size, dim)[0]
        starts = torch.arange(means.size(dim + 2), device=x.device) * self.stride[dim] - before
        if self.exclusive:
            counts = (starts + window).clamp(max=size) - starts.clamp(min=0)
        else:  # Paddle counts as much padding after the input as there is before it.
            counts = (starts + window).clamp(max=size + before) - starts
        return counts.to(means.dtype) / window

    def _margins(self, size: int, dim: int) -> list[int]:
        """What to add before and after, so that the last window fits."""
        window, stride = self.window[dim], self.stride[dim]
        before, after = (
            same_padding(size, window, stride)
            if self.is_same
            else self.padding[2 * dim : 2 * dim + 2]
        )
        after = after + stride - 1 if self.ceil_mode else after
        if self.is_same or before + 1 + after >= window:
            return [before, after]
        return [before, larger(after, window - size - before)]


def _finite(maxima: Tensor) -> Tensor:
    """An empty window gives the lowest float32. TorchScript reads no global number."""
    return maxima.clamp(min=-3.4028234663852886e38) if maxima.element_size() >= 4 else maxima


class Pool2d(_Pool):
    def forward(self, x: Tensor) -> Tensor:
        return self._pooled(x)


class Pool3d(_Pool):
    def forward(self, x: Tensor) -> Tensor:
        return self._pooled(x)


class SumPool(_Pool):
    def forward(self, x: Tensor) -> Tensor:
        return self._torchs(self._padded(x, 0.0), [0, 0]) * (self.window[0] * self.window[1])


class IndexedMaxPool(_Pool):
    """It also gives each maximum's place in its channel, and -1 for an empty window."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        padded = self._padded(x, float("-inf"))
        if len(self.window) == 2:
            maxima, places = F.max_pool2d_with_indices(padded, self.window, self.stride)
        else:
            maxima, places = F.max_pool3d_with_indices(padded, self.window, self.stride)
        own = _places(x).unsqueeze(0).unsqueeze(0)
        return _finite(maxima), self._padded(own, -1.0).flatten()[places]


def _places(x: Tensor) -> Tensor:
    count = 1
    for size in x.shape[2:]:
        count = count * size
    return torch.arange(count, device=x.device).reshape(x.shape[2:])


class _AdaptivePool(nn.Module):
    """torch's exporter keeps the example's bins at every size, and lacks the maximum."""

    def __init__(self, is_max: bool) -> None:
        super().__init__()
        self.is_max = is_max

    def extra_repr(self) -> str:
        return "max" if self.is_max else "avg"

    def forward(self, x: Tensor, size: list[int]) -> Tensor:
        if self.is_max and not is_exporting():
            return _adaptive_maxima(x, size)[0]
        if not self.is_max and len(size) == 2 and are_known(list(x.shape[2:]) + size):
            return F.adaptive_avg_pool2d(x, size)  # type: ignore
        if not self.is_max and not is_exporting():
            return F.adaptive_avg_pool3d(x, size)  # type: ignore
        for dim, bins in enumerate(size):
            rows, is_inside = _bins(x, dim + 2, bins)
            windows = _windows(x, dim + 2, rows)
            if self.is_max:
                pooled = windows.amax(-1)
            else:
                shares = windows / is_inside.sum(1, True).to(x.dtype)
                pooled = shares.masked_fill(~is_inside, 0.0).sum(-1)
            x = pooled.movedim(-1, dim + 2)
        return x


class AdaptivePool2d(_AdaptivePool):
    pass


class AdaptivePool3d(_AdaptivePool):
    pass


class AdaptiveIndices(nn.Module):
    """The place in its channel of each bin's first maximum."""

    def forward(self, x: Tensor, size: list[int]) -> Tensor:
        if not is_exporting():
            return _adaptive_maxima(x, size)[1]
        return _maxima(x, [_bins(x, dim + 2, bins)[0] for dim, bins in enumerate(size)])[1]


class FractionalMaxPool(nn.Module):
    """`u`, from 0 to 1, shifts the bins. A `window` of 0 reaches to the next bin."""

    def __init__(self, size: list[int], window: list[int]) -> None:
        super().__init__()
        self.size, self.window = size, window

    def forward(self, x: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
        return _maxima(x, [self._rows(x.size(dim + 2), dim, u) for dim in range(len(self.size))])

    def _rows(self, side: int, dim: int, u: Tensor) -> Tensor:
        bins, window = self.size[dim], self.window[dim]
        step = u.new_full([], side - window) / max(bins - min(window, 1), 1)
        if window == 0:  # No bin may be more than one pixel longer than another.
            least = u.new_full([], side // bins)
            u = u * torch.minimum((least + 2) / step - 1, (side + 1 - least) / step - (bins - 1))
        counts = torch.arange(bins + 1, device=u.device).float().unsqueeze(1)
        edges = ((counts + u) * step).long() - (u * step).long()
        ends = edges[1:] if window == 0 else edges[:-1] + window
        offsets = torch.arange(side // bins + 3 if window == 0 else window, device=u.device)
        return torch.minimum(edges[:-1] + offsets, ends.clamp(max=side) - 1)


def _maxima(x: Tensor, rows: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The first maximum of each bin, and its place. `rows` has the bins of each side."""
    places = _places(x).expand_as(x)
    for dim in range(len(rows) + 1, 1, -1):
        maxima, best = _windows(x, dim, rows[dim - 2]).max(-1)
        places = _windows(places, dim, rows[dim - 2]).gather(-1, best.unsqueeze(-1)).squeeze(-1)
        x, places = maxima.movedim(-1, dim), places.movedim(-1, dim)
    return x, places


def _adaptive_maxima(x: Tensor, size: list[int]) -> tuple[Tensor, Tensor]:
    if len(size) == 2:
        return F.adaptive_max_pool2d_with_indices(x, size)  # type: ignore
    return F.adaptive_max_pool3d_with_indices(x, size)  # type: ignore


def _windows(x: Tensor, dim: int, rows: Tensor) -> Tensor:
    """Takes `dim` away, and adds the bins and their elements at the end."""
    return torch.unflatten(x.movedim(dim, -1).index_select(-1, rows.flatten()), -1, rows.shape)


def _bins(x: Tensor, dim: int, bins: int) -> tuple[Tensor, Tensor]:
    """Each bin's positions, filled up with its last, and which of them are its own."""
    edges = torch.arange(bins + 1, device=x.device).unsqueeze(1) * x.size(dim)
    count = edges.new_full([], bins)
    starts, ends = torch.floor_divide(edges[:-1], count), -torch.floor_divide(-edges[1:], count)
    rows = starts + torch.arange(x.size(dim) // bins + 2, device=x.device)
    return torch.minimum(rows, ends - 1), rows < ends
