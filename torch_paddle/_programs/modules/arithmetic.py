"""Arithmetic that would lose digits or NaN in ONNX.

torch's exporter rounds a quotient of floats before it takes the remainder, and onnxruntime reduces
integers in float64, and gives no NaN for a mean of nothing or an extreme of NaN.
"""

import torch
from torch import Tensor, nn

from torch_paddle._programs.modules.sizes import is_exporting


def _remainder(x: Tensor, y: Tensor) -> Tensor:
    rest = torch.fmod(x, y)
    return torch.where((rest != 0) & ((rest < 0) ^ (y < 0)), rest + y, rest)


class Remainder(nn.Module):
    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return _remainder(x, y) if is_exporting() else torch.remainder(x, y)


class FloorDivide(nn.Module):
    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        if not is_exporting():
            return torch.div(x, y, rounding_mode="floor")
        rest = torch.fmod(x, y)
        is_below = (rest != 0) & ((rest < 0) ^ (y < 0))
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
