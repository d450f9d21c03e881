"""torchvision's operators. It is optional, so only a model that uses them imports this."""

import torch
from torch import Tensor, nn
from torchvision.ops import RoIAlign, RoIPool, deform_conv2d, nms  # type: ignore[import-untyped]

__all__ = ["DeformConv2d", "Nms", "RoIAlign", "RoIPool"]


class DeformConv2d(nn.Module):
    """Its weight is an operand, since a program may compute it."""

    def __init__(self, stride: list[int], padding: list[int], dilation: list[int]) -> None:
        super().__init__()
        self.stride, self.padding, self.dilation = ((h, w) for h, w in (stride, padding, dilation))

    def forward(self, x: Tensor, offset: Tensor, weight: Tensor, mask: Tensor | None) -> Tensor:
        # torchvision lacks bfloat16.
        dtype, wide = x.dtype, torch.float32 if x.dtype == torch.bfloat16 else x.dtype
        x, offset, weight = x.to(wide), offset.to(wide), weight.to(wide)
        mask = None if mask is None else mask.to(wide)
        out: Tensor = deform_conv2d(
            x, offset, weight, None, self.stride, self.padding, self.dilation, mask
        )
        return out.to(dtype)


class Nms(nn.Module):
    """For boxes that are in order of their scores."""

    def __init__(self, threshold: float) -> None:
        super().__init__()
        self.threshold = threshold

    def forward(self, boxes: Tensor) -> Tensor:
        kept: Tensor = nms(boxes, -boxes.new_ones([boxes.size(0)]).cumsum(0), self.threshold)
        return kept
