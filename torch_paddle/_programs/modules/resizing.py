"""Paddle's placing of pixels, where it is not torch's or not that of torch's exporter."""

import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor, nn
from torch.jit import is_scripting  # type: ignore[attr-defined]

from torch_paddle._ops import library
from torch_paddle._programs.modules.quantization import round_away
from torch_paddle._programs.modules.sizes import are_known, as_size, is_exporting, smaller


def _in_float32(number: float) -> float:
    """Rounds with arithmetic alone, which the compiler can follow."""
    split = number * (2.0**29 + 1)
    return split - (split - number)


class Bilinear(nn.Module):
    """torch's linear interpolation, except that a side of one pixel takes the first."""

    def forward(self, x: Tensor, size: list[int]) -> Tensor:
        for dim, side in enumerate(size):
            if not are_known([side]):
                x = x.narrow(dim + 2, 0, smaller(x.size(dim + 2), 1 + (side - 1) * (1 << 20)))
            elif side == 1:
                x = x.narrow(dim + 2, 0, 1)
        mode = ["linear", "bilinear", "trilinear"][len(size) - 1]
        resized: Tensor = F.interpolate(x, size, mode=mode, align_corners=False)
        return resized


class Resize(nn.Module):
    """Any of Paddle's resizes, by gathers. It calls torch's kernel or ours where that is the same.

    Attributes:
        scales: Empty if the sizes are given.
        from_origin: Whether pixels are placed by their corners, and not by their centres.
        single_from_start: Whether a side of one pixel takes the first.
        has_float32_scales: Whether a size is multiplied by its scale in float32.
    """

    scales: list[float]

    def __init__(
        self,
        mode: str,
        scales: list[float],
        align_corners: bool,
        from_origin: bool,
        single_from_start: bool,
        has_float32_scales: bool,
    ) -> None:
        super().__init__()
        self.mode, self.scales, self.has_scales = mode, scales or [1.0], bool(scales)
        self.align_corners, self.from_origin = align_corners, from_origin or mode == "nearest"
        self.single_from_start = single_from_start
        self.has_float32_scales = has_float32_scales

    def extra_repr(self) -> str:
        return self.mode + (f", scales={self.scales}" if self.has_scales else "")

    def forward(self, x: Tensor, size: list[int]) -> Tensor:
        old = list(x.shape[2:])
        if self.has_scales:
            size = [self._scaled(side, scale) for side, scale in zip(old, self.scales)]  # noqa: B905
        if self._is_torchs(x, old, size):
            corners = None if self.mode == "nearest" else self.align_corners
            out: Tensor = F.interpolate(x, size, None, self.mode, corners)
            return out
        if not is_scripting():  # noqa: SIM102
            if library.is_loaded and not is_exporting() and self._is_native(x):
                amounts = (None, self.scales) if self.has_scales else (size, None)
                options = self.mode, self.align_corners, int(self.from_origin)
                resized: Tensor = library.ops.interpolate(x, *amounts, *options)
                return resized
        return self._by_gathers(x, old, size)

    def _scaled(self, side: int, scale: float) -> int:
        if scale * 64 == int(scale * 64):
            return side * int(scale * 64) // 64
        if are_known([side]):
            return int(_in_float32(side * scale) if self.has_float32_scales else side * scale)
        dtype = torch.float32 if self.has_float32_scales else torch.float64
        factor = torch.tensor(scale, dtype=dtype, device="cpu")
        return as_size(torch.full([], side, device="cpu").to(dtype) * factor)

    def _is_torchs(self, x: Tensor, old: list[int], size: list[int]) -> bool:
        if not x.is_floating_point() or not are_known(old + size):
            return False
        is_exact = self.mode != "nearest" or not (is_exporting() or x.element_size() > 4)
        is_same = not (self.align_corners if self.mode == "nearest" else self.from_origin)
        for dim, side in enumerate(size):
            if self.has_scales:
                is_same = is_same and side == old[dim] * self.scales[dim]
            if self.mode != "nearest":
                is_same = is_same and side > 1
            elif self.has_scales or not is_exact:
                # Every way to compute a position agrees if the ratio is a power of two.
                is_same = is_same and side in [old[dim] << bits for bits in range(6)]
        return is_same

    def _is_native(self, x: Tensor) -> bool:
        if self.mode == "nearest" and self.align_corners:
            return False
        return not self.has_float32_scales and self.single_from_start == (x.dim() == 4)

    def _by_gathers(self, x: Tensor, old: list[int], size: list[int]) -> Tensor:
        is_nearest = self.mode == "nearest"
        out = x if is_nearest or x.dtype == torch.float64 else x.float()
        # Paddle copies an image whose sizes all stay, whatever the scales are.
        changes = 0
        for dim, side in enumerate(size):
            changes = changes + (side - old[dim]) * (side - old[dim])
        stays = x.new_full([], changes, dtype=torch.int64) == 0
        # The last dimension goes first, because gathering along it is the slowest.
        for dim in range(len(size) - 1, -1, -1):
            is_long = are_known([old[dim], size[dim]]) and max(old[dim], size[dim]) > 2**14
            is_wide = is_long or (x.dtype == torch.float64 and not is_nearest)
            one = x.new_ones([], dtype=torch.float64 if is_wide else torch.float32)
            step = torch.where(stays, one, self._step(one, old[dim], size[dim], dim))
            pixels = torch.arange(size[dim], device=x.device).to(one.dtype)
            is_centred = not (self.from_origin or self.align_corners)
            positions = (pixels + 0.5) * step - 0.5 if is_centred else pixels * step
            # Rounding must not take an exact position to the pixel before it.
            positions = positions * (1 + 2.0**-50) if is_long and is_nearest else positions
            out = self._take(out, positions, dim + 2)
        if not (is_nearest or x.is_floating_point()):
            out = out.round().clamp(0, 255)
        return out.to(x.dtype)

    def _step(self, one: Tensor, old: int, new: int, dim: int) -> Tensor:
        """The distance between neighbouring pixels of the result, in old pixels."""
        before, after = one.new_full([], old), one.new_full([], new)
        if self.align_corners:
            return (before - 1) / (after - 1).clamp(min=1)
        step = one * (1 / self.scales[dim]) if self.has_scales else before / after
        return step * (after > 1) if self.single_from_start else step

    def _take(self, x: Tensor, positions: Tensor, dim: int) -> Tensor:
        last = x.new_full([], x.size(dim) - 1, dtype=torch.int64)
        if self.mode == "nearest":
            places = round_away(positions) if self.align_corners else positions
            return x.index_select(dim, torch.minimum(places.long(), last))
        reach, parts = 2 if self.mode == "bicubic" else 1, []
        for offset in range(1 - reach, reach + 1):
            places = positions.floor() + offset
            d = (places - positions).abs()
            if reach == 1:
                weights = 1 - d
            elif offset in [0, 1]:  # This is Keys's cubic, with -0.75 for its parameter.
                weights = (1.25 * d - 2.25) * d * d + 1
            else:
                weights = ((-0.75 * d + 3.75) * d - 6) * d + 3
            taken = x.index_select(dim, torch.minimum(places.clamp(min=0).long(), last))
            parts.append(taken * weights.to(x.dtype).reshape([-1] + [1] * (x.dim() - 1 - dim)))
        total = parts[0]
        for part in parts[1:]:
            total = total + part
        return total


class NearestGrid(nn.Module):
    """Moves a grid to the centres of the pixels that older Paddle takes: it rounds halves away."""

    def __init__(self, padding_mode: str, align_corners: bool) -> None:
        super().__init__()
        self.padding_mode, self.align_corners = padding_mode, align_corners

    def forward(self, x: Tensor, grid: Tensor) -> Tensor:
        wide = grid.to(torch.promote_types(grid.dtype, torch.float32))
        sides = torch.stack([wide.new_full([], x.size(d)) for d in range(x.dim() - 1, 1, -1)])
        span, margin = (sides - 1, 0.0) if self.align_corners else (sides, 0.5)
        places = (wide + 1) * (span / 2) - margin
        if self.padding_mode == "reflection":
            period, distance = 2 * span.clamp(min=1), (places + margin).abs()
            distance = distance - (distance / period).floor() * period
            places = torch.minimum(distance, period - distance) - margin
        if self.padding_mode != "zeros":
            places = torch.minimum(places.clamp(min=0), sides - 1)
        centres = ((2 * round_away(places) + 1) / sides - 1).to(grid.dtype)
        return F.grid_sample(x, centres, "nearest", "zeros", False)
