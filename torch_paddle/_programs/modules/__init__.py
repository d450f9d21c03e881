"""Layers for what takes more than a line of torch. They need only ATen once they are scripted.

A pickled model names these classes, so their names and attributes are a stored format.
"""

from torch_paddle._programs.modules.arithmetic import (
    Extreme,
    FloorDivide,
    IntegerProduct,
    IntegerSum,
    Mean,
    Remainder,
)
from torch_paddle._programs.modules.layers import (
    GroupNorm,
    InstanceNorm2d,
    Pack,
    SingleValue,
    Unpack,
)
from torch_paddle._programs.modules.pooling import AdaptivePool2d, Pool2d, SamePad2d, same_padding
from torch_paddle._programs.modules.resizing import Bilinear, NearestGrid, Resize
from torch_paddle._programs.modules.sizes import (
    Item,
    Marked,
    Range,
    ReversedBounds,
    Squeeze,
    TensorRange,
)
from torch_paddle._programs.modules.structure import If, Tracer, Unrounded, While

__all__ = [
    "AdaptivePool2d",
    "Bilinear",
    "Extreme",
    "FloorDivide",
    "GroupNorm",
    "If",
    "InstanceNorm2d",
    "IntegerProduct",
    "IntegerSum",
    "Item",
    "Marked",
    "Mean",
    "NearestGrid",
    "Pack",
    "Pool2d",
    "Range",
    "Remainder",
    "Resize",
    "ReversedBounds",
    "SamePad2d",
    "SingleValue",
    "Squeeze",
    "TensorRange",
    "Tracer",
    "Unpack",
    "Unrounded",
    "While",
    "same_padding",
]
