"""Arithmetic that would lose digits or NaN in ONNX.

torch's exporter rounds a quotient of floats before it takes the remainder, and onnxruntime reduces
integers in float64, and gives no NaN for a mean of nothing or an extreme of NaN.
"""

import torch
from torch import Tensor, nn

from torch_paddle._programs.modules.sizes import is_exporting, smaller


def _truncated_remainder(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """It comes with whether the floored quotient is one below the truncated one."""
    rest = torch.fmod(x, y)
    return rest, (rest != 0) & ((rest < 0) ^ (y < 0))


class Remainder(nn.Module):
    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        if not is_exporting():
            return torch.remainder(x, y)
        rest, is_below = _truncated_remainder(x, y)
        return torch.where(is_below, rest + y, rest)


class FloorDivide(nn.Module):
    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        if not is_exporting():
            return torch.div(x, y, rounding_mode="floor")
        rest, is_below = _truncated_remainder(x, y)
        return torch.where(y == 0, x / y, ((x - rest) / y).round() - is_below.to(rest.dtype))


class IntegerSum(nn.Module):
    def forward(self, x: Tensor, dims: list[int], keepdim: bool) -> Tensor:
        if not is_exporting():
            return x.sum(dims, keepdim)
        unit = 1 << 26
        low, rest = x % unit, torch.floor_divide(x, unit)
        high = torch.floor_divide(rest, unit).sum(dims, keepdim)
        return (high * unit + (rest % unit).sum(dims, keepdim)) * unit + low.sum(dims, keepdim)


class IntegerProduct(nn.Module):
    def forward(self, x: Tensor, dim: int, keepdim: bool) -> Tensor:
        if not is_exporting() or x.dim() == 0:
            return x.prod(dim, keepdim)
        # Short of overflow, at most 63 factors are beyond 1.
        ones = torch.ones_like(x.sum([dim], True))
        factors = torch.cat([x.abs()] + [ones] * 64, dim).topk(64, dim)[0]
        for half in [32, 16, 8, 4, 2, 1]:
            factors = factors.narrow(dim, 0, half) * factors.narrow(dim, half, half)
        product = factors * x.sign().prod(dim, True)
        return product if keepdim else product.squeeze(dim)


class Mean(nn.Module):
    def forward(self, x: Tensor, dims: list[int], keepdim: bool) -> Tensor:
        mean = x.mean(dims, keepdim)
        if not is_exporting():
            return mean
        return mean.masked_fill(x.new_full([], x.numel(), dtype=torch.int64) == 0, float("nan"))


class Extreme(nn.Module):
    def __init__(self, is_max: bool) -> None:
        super().__init__()
        self.is_max = is_max

    def forward(self, x: Tensor, dims: list[int], keepdim: bool) -> Tensor:
        found = x.amax(dims, keepdim) if self.is_max else x.amin(dims, keepdim)
        if not is_exporting():
            return found
        return found.masked_fill(x.isnan().to(x.dtype).sum(dims, keepdim) > 0, float("nan"))


class Atan2(nn.Module):
    def forward(self, y: Tensor, x: Tensor) -> Tensor:
        if not is_exporting():
            return torch.atan2(y, x)
        # The reciprocals tell -0 from 0.
        is_left, is_below = (x < 0) | (1 / x < 0), (y < 0) | (1 / y < 0)
        slopes = torch.where(x.abs() == y.abs(), (y != 0).to(y.dtype), (y / x).abs())
        angles = torch.where(is_left, torch.pi - slopes.atan(), slopes.atan())
        return torch.where(is_below, -angles, angles)


class EqualAll(nn.Module):
    """Tensors of different shapes are unequal. Numbers may differ by less than `gap`."""

    def forward(self, x: Tensor, y: Tensor, gap: float) -> Tensor:
        differences = x.new_full([], int(x.dim() != y.dim()), dtype=torch.int64)
        for dim in range(min(x.dim(), y.dim())):
            differences = differences + (differences.new_full([], x.size(dim) - y.size(dim)) != 0)
        count = smaller(x.numel(), y.numel())
        a, b = x.flatten()[:count], y.flatten()[:count]
        are_equal = (a == b) | ((a - b).abs() < gap) if gap > 0 else a == b
        return differences + (~are_equal).sum() == 0
