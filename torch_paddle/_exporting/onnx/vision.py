"""torchvision's operators, where the exporter's translation fails or has another meaning."""

import functools

import torch
from onnxscript import opset18 as op
from torch import Tensor

from torch_paddle._exporting.onnx.emitter import Emitter, Type
from torch_paddle._exporting.tracing import Rules
from torch_paddle._programs.modules import vision


def _pool(emit: Emitter, layer: vision.RoIPool, x: Tensor, boxes: Tensor) -> Tensor:
    options = {"pooled_shape": layer.output_size, "spatial_scale": layer.spatial_scale}
    result = Type(x.dtype, (boxes.size(0), x.size(1), *layer.output_size))
    return emit(functools.partial(op.MaxRoiPool, **options), [x, boxes], result)[0]


def _suppress(_: Emitter, layer: vision.Nms, boxes: Tensor) -> Tensor:
    """A box with swapped corners has no area, but ONNX would turn it round."""
    return layer(torch.cat([boxes[:, :2], boxes[:, 2:].maximum(boxes[:, :2])], 1))  # type: ignore[no-any-return]


RULES: Rules = {vision.RoIPool: _pool, vision.Nms: _suppress}
