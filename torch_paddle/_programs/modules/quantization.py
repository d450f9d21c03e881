"""Symmetric quantisation, whose integers stay in floating point."""

import torch
from torch import Tensor, nn


def round_away(x: Tensor) -> Tensor:
    """Ties go away from zero. Adding 0.5 would also lift the number just below a tie."""
    whole = x.trunc()
    return whole + (2 * (x - whole)).trunc()


def _along(scale: Tensor, x: Tensor, axis: int) -> Tensor:
    """A negative axis means one scale for all. It gets at least the precision of float32."""
    shape = [-1 if dim == axis else 1 for dim in range(x.dim())]
    return scale.detach().reshape(shape).to(torch.promote_types(x.dtype, torch.float32))


class Quantize(nn.Module):
    """Maps `scale` to the integer `largest`. The gradient passes straight through.

    With `ties_to_even` it is ONNX's QuantizeLinear, and reaches -largest - 1. Otherwise ties go
    away from zero, and it reaches -largest.
    """

    def __init__(self, largest: int, axis: int, ties_to_even: bool) -> None:
        super().__init__()
        self.largest, self.axis, self.ties_to_even = largest, axis, ties_to_even

    def extra_repr(self) -> str:
        return f"largest={self.largest}, axis={self.axis}, ties_to_even={self.ties_to_even}"

    def forward(self, x: Tensor, scale: Tensor) -> Tensor:
        scale = _along(scale, x, self.axis)
        factor = self.largest * torch.where(scale <= 1e-30, scale + 1e-6, scale).reciprocal()
        values = x.detach().to(scale.dtype)
        if self.ties_to_even:
            levels = (factor * values).round().clamp(-self.largest - 1, self.largest)
        else:
            levels = round_away(factor * values.maximum(-scale).minimum(scale))
        if x.requires_grad:
            levels = levels + factor * (x - values).nan_to_num()
        return levels.to(x.dtype)


class Dequantize(nn.Module):
    def __init__(self, largest: float, axis: int) -> None:
        super().__init__()
        self.largest, self.axis = largest, axis

    def extra_repr(self) -> str:
        return f"largest={self.largest:g}, axis={self.axis}"

    def forward(self, levels: Tensor, scale: Tensor) -> Tensor:
        # So many levels are a layer's sums of products of levels.
        if levels.dtype == torch.float16 and self.largest > 2048:
            raise RuntimeError(
                "jit.load: float16 cannot hold this quantised model's sums; use bfloat16"
            )
        dtype = levels.dtype if levels.is_floating_point() else scale.dtype
        return (levels * _along(scale, levels, self.axis) / self.largest).to(dtype)
