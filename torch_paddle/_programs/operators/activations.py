"""Activations."""

from __future__ import annotations

from typing import Annotated

import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor

from torch_paddle._programs.builder import Builder
from torch_paddle._programs.operands import dim_of, unflatten
from torch_paddle._programs.operators.convolution import Count
from torch_paddle._programs.operators.elementwise import translate_unary
from torch_paddle._programs.operators.manipulation import equal_parts
from torch_paddle._programs.registry import UnsupportedError, translates

translate_unary(
    {
        "hardswish": F.hardswish,
        "relu": torch.relu,
        "relu6": F.relu6,
        "sigmoid": torch.sigmoid,
        "silu": F.silu,
        "softsign": F.softsign,
        "swish": F.silu,
        "tanh": torch.tanh,
        "tanh_shrink": F.tanhshrink,
    }
)


@translates()
def logsigmoid(x: Tensor) -> Tensor:
    """ONNX would take the logarithm of torch's own from a sigmoid that has underflowed."""
    return -F.softplus(-x, 1.0, 40.0)


@translates()
def hardtanh(x: Tensor, *, t_min: float = 0.0, t_max: float = 24.0) -> Tensor:
    if t_min > t_max:
        raise UnsupportedError("with t_min above t_max")
    return F.hardtanh(x, float(t_min), float(t_max))


@translates()
def hardsigmoid(x: Tensor, *, slope: float = 0.2, offset: float = 0.5) -> Tensor:
    # Paddle's layer has 0.1666667 for a sixth, which only float64 can tell apart.
    if abs(slope - 1 / 6) < 1e-7 and offset == 0.5 and x.dtype != torch.float64:
        return F.hardsigmoid(x)
    return (x * slope + offset).clamp(0.0, 1.0)


@translates()
def gelu(x: Tensor, *, approximate: bool = False) -> Tensor:
    return F.gelu(x, approximate="tanh") if approximate else F.gelu(x)


@translates()
def leaky_relu(g: Builder, x: Tensor, *, negative_slope: float = 0.02) -> Tensor:
    if negative_slope > 1 and g.writer.is_paddle_1:
        return torch.maximum(x, x * negative_slope)
    return F.leaky_relu(x, negative_slope)


@translates()
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.elu(x, float(alpha))


@translates()
def softplus(x: Tensor, *, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    return F.softplus(x, beta, threshold)


@translates()
def mish(x: Tensor, *, lambda_: float = 20.0) -> Tensor:
    return F.mish(x) if lambda_ >= 20 else x * F.softplus(x, 1.0, lambda_).tanh()


@translates()
def celu(x: Tensor, *, alpha: Annotated[float, bool] = 1.0) -> Tensor:
    if alpha > 0 and x.dtype != torch.float64:  # ONNX has it only for float32.
        return F.celu(x, float(alpha))
    return torch.where(x > 0, x, alpha * (x.clamp(max=0) / alpha).expm1())


@translates()
def selu(
    x: Tensor, *, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772
) -> Tensor:
    return F.elu(x, float(alpha)) * scale


@translates()
def stanh(x: Tensor, *, scale_a: float = 0.67, scale_b: float = 1.7159) -> Tensor:
    return (x * scale_a).tanh() * scale_b


@translates()
def hardshrink(x: Tensor, *, threshold: float = 0.5) -> Tensor:
    return x * (x.abs() > threshold)


@translates()
def softshrink(x: Tensor, *, threshold: Annotated[float, lambda t: t >= 0] = 0.5) -> Tensor:
    return x - x.clamp(-threshold, threshold)


@translates()
def thresholded_relu(x: Tensor, *, threshold: float = 1.0, value: float = 0.0) -> Tensor:
    return x.masked_fill(x <= threshold, value)


@translates()
def rrelu(
    x: Tensor, *, lower: float = 1 / 8, upper: float = 1 / 3, is_test: bool = False
) -> Tensor:
    if is_test:
        return F.leaky_relu(x, (lower + upper) / 2)
    return torch.where(x >= 0, x, x * (lower + torch.rand_like(x) * (upper - lower)))


@translates(promotes=True)
def swiglu(x: Tensor, y: Tensor | None) -> Tensor:
    if y is None:
        halves = equal_parts(x, dim_of(x, -1), 2)
        x, y = halves[0], halves[1]
    return F.silu(x) * y


@translates()
def maxout(x: Tensor, *, groups: Count, axis: int = 1) -> Tensor:
    dim = dim_of(x, axis)
    return unflatten(x, dim, [x.shape[dim] // groups, groups]).max(dim + 1)[0]


@translates()
def label_smooth(x: Tensor, prior: Tensor | None, *, epsilon: float = 0.0) -> Tensor:
    shares = x.new_ones([]) / x.size(-1) if prior is None else prior.flatten()
    return x * (1 - epsilon) + shares * epsilon
