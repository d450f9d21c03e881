"""Layers for what takes more than a line of torch. They need only ATen once they are scripted.

A pickled model names these classes, so their names and attributes are a stored format.
"""

from torch_paddle._programs.modules.arithmetic import (
    Atan2,
    EqualAll,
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
from torch_paddle._programs.modules.pooling import (
    AdaptiveIndices,
    AdaptivePool2d,
    AdaptivePool3d,
    FractionalMaxPool,
    IndexedMaxPool,
    Pool2d,
    Pool3d,
    SameMargins,
    SamePad2d,
    SamePad3d,
    SumPool,
    same_padding,
)
from torch_paddle._programs.modules.resizing import Bilinear, NearestGrid, Resize
from torch_paddle._programs.modules.searching import Diagonal, Median, Repeats, SearchSorted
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
    "AdaptiveIndices",
    "AdaptivePool2d",
    "AdaptivePool3d",
    "Atan2",
    "Bilinear",
    "Diagonal",
    "EqualAll",
    "Extreme",
    "FloorDivide",
    "FractionalMaxPool",
    "GroupNorm",
    "If",
    "IndexedMaxPool",
    "InstanceNorm2d",
    "IntegerProduct",
    "IntegerSum",
    "Item",
    "Marked",
    "Mean",
    "Median",
    "NearestGrid",
    "Pack",
    "Pool2d",
    "Pool3d",
    "Range",
    "Remainder",
    "Repeats",
    "Resize",
    "ReversedBounds",
    "SameMargins",
    "SamePad2d",
    "SamePad3d",
    "SearchSorted",
    "SingleValue",
    "Squeeze",
    "SumPool",
    "TensorRange",
    "Tracer",
    "Unpack",
    "Unrounded",
    "While",
    "same_padding",
]
