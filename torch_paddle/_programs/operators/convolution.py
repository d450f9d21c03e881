"""Convolutions, and the layouts and paddings that other operators share with them."""

from __future__ import annotations

from typing import Annotated, Any, Literal, TypeAlias

import torch.nn.functional as F  # noqa: N812
from torch import Tensor, nn

from torch_paddle._programs import modules
from torch_paddle._programs.builder import Builder, Size, Sizes, Value, is_known
from torch_paddle._programs.operands import require_rank
from torch_paddle._programs.program import require
from torch_paddle._programs.registry import UnsupportedError, translates

Layout: TypeAlias = Literal["NCHW", "NHWC", "NCDHW", "NDHWC", "AnyLayout"]
Algorithm: TypeAlias = Literal["EXPLICIT", "SAME", "VALID"]
Pair: TypeAlias = Annotated[list[int], lambda pair: len(pair) == 2 and min(pair) > 0]
# These have a number for each side of an image or a volume, and paddings may have two.
Steps: TypeAlias = Annotated[list[int], lambda steps: len(steps) in (2, 3) and min(steps) > 0]
Paddings: TypeAlias = Annotated[
    list[int], lambda sides: len(sides) in (2, 3, 4, 6) and min(sides) >= 0
]
Count: TypeAlias = Annotated[int, lambda count: count > 0]


def channels_first(x: Tensor, layout: str) -> Tensor:
    return x.movedim(-1, 1) if layout.endswith("C") and layout != "NC" else x


def restore(x: Tensor, layout: str) -> Tensor:
    return x.movedim(1, -1) if layout.endswith("C") and layout != "NC" else x


def require_sides(x: Tensor, *settings: Sizes) -> None:
    """Each setting has a number for each side of the images or volumes `x`."""
    require_rank(x, 4, 5)
    require(all(len(each) == x.ndim - 2 for each in settings), "lacks a setting for a side")


def sides_of(paddings: list[int], algorithm: str, dims: int) -> list[int]:
    """Before and after, from the first dimension on."""
    require(len(paddings) in (dims, 2 * dims), "lacks a padding")
    sides = paddings if len(paddings) > dims else [p for p in paddings for _ in range(2)]
    return [0] * len(sides) if algorithm == "VALID" else sides


def last_first(sides: list[int]) -> list[int]:
    """The order of torch's paddings."""
    return [side for pair in zip(sides[-2::-2], sides[::-2], strict=True) for side in pair]


def _window(weight: Value) -> list[int]:
    window = [side for side in weight.shape[2:] if side]
    if len(window) != len(weight.shape) - 2:
        raise UnsupportedError("with SAME padding and a filter of unknown size")
    return window


def _convolve(
    g: Builder,
    x: Tensor,
    weight: Value,
    bias: Value | None,
    **options: Any,  # noqa: ANN401
) -> Tensor:
    """It is transposed if it has an `output_padding`."""
    is_transposed, dims = "output_padding" in options, len(options["stride"])
    if not (weight.is_weight and (bias is None or bias.is_weight)):
        function = getattr(F, f"conv{'_transpose' * is_transposed}{dims}d")
        result: Tensor = function(x, g.tensor(weight), g.tensor(bias) if bias else None, **options)
        return result
    first, second, *window = weight.stored_shape(dims + 2)
    require(first % options["groups"] == 0, "has groups that do not divide its channels")
    channels = [second * options["groups"], first][:: -1 if is_transposed else 1]
    settings = {name: tuple(v) if isinstance(v, list) else v for name, v in options.items()}
    kind = getattr(nn, f"Conv{'Transpose' * is_transposed}{dims}d")
    layer = kind(*channels, tuple(window), bias=bias is not None, device="meta", **settings)
    out: Tensor = g.layer(layer, weight=weight, bias=bias)(x)
    return out


@translates(
    "conv2d", "conv3d", "depthwise_conv2d", "depthwise_conv2d_bias", "depthwise_conv3d_bias"
)
def _convolution(
    g: Builder,
    x: Tensor,
    weight: Value,
    bias: Value | None = None,
    *,
    strides: Steps,
    paddings: Paddings,
    dilations: Steps,
    groups: Count = 1,
    padding_algorithm: Algorithm = "EXPLICIT",
    data_format: Layout = "NCHW",
) -> Tensor:
    require_sides(x, strides, dilations)
    require_rank(weight, x.ndim)
    dims = len(strides)
    x, sides = channels_first(x, data_format), sides_of(paddings, padding_algorithm, dims)
    if padding_algorithm == "SAME":
        # Paddle drops the dilation here.
        window, dilations = _window(weight), [1] * dims
        if max(strides) == 1:
            sides = [side for size in window for side in modules.same_padding(1, size, 1)]
        else:
            kind = modules.SamePad2d if dims == 2 else modules.SamePad3d
            x, sides = g.layer(kind(window, strides))(x), [0] * 2 * dims
    if sides[::2] != sides[1::2]:
        x, sides = F.pad(x, last_first(sides)), [0] * 2 * dims
    options = {"stride": strides, "padding": sides[::2], "dilation": dilations, "groups": groups}
    return restore(_convolve(g, x, weight, bias, **options), data_format)


@translates("conv2d_transpose", "conv3d_transpose", "depthwise_conv2d_transpose")
def _transposed(
    g: Builder,
    x: Tensor,
    weight: Value,
    sizes: Sizes | None,
    bias: Value | None = None,
    *,
    strides: Steps,
    paddings: Paddings,
    dilations: Steps,
    output_padding: list[int] | None = None,
    groups: Count = 1,
    padding_algorithm: Algorithm = "EXPLICIT",
    data_format: Layout = "NCHW",
) -> Tensor:
    dims = len(strides)
    extra = output_padding or [0] * dims
    require_sides(x, strides, dilations, extra, sizes or extra)
    require_rank(weight, x.ndim)
    sides, old = sides_of(paddings, padding_algorithm, dims), x.shape
    if padding_algorithm == "SAME":
        # Paddle crops what it would add to the input of a convolution.
        old = old[1:-1] if data_format.endswith("C") else old[2:]
        dilations, sides = [1] * dims, []
        for size, window, stride in zip(old, _window(weight), strides, strict=True):
            sides += _same_padding(g, size if stride > 1 else 1, window, stride)
    x = channels_first(x, data_format)
    options: dict[str, Any] = {"stride": strides, "dilation": dilations, "groups": groups}
    if not all(0 <= e < max(s, d) for e, s, d in zip(extra, strides, dilations, strict=True)):
        raise UnsupportedError("with an output_padding that is not below the stride or dilation")
    if not sizes and all(map(is_known, sides)) and sides[::2] == sides[1::2]:
        out = _convolve(g, x, weight, bias, padding=sides[::2], output_padding=extra, **options)
        return restore(out, data_format)
    # The largest result that Paddle allows is computed, and then cropped.
    most = [stride - 1 for stride in strides] if sizes else extra
    out = _convolve(g, x, weight, bias, output_padding=most, **options)
    for dim, (before, after) in enumerate(zip(sides[::2], sides[1::2], strict=True), 2):
        out = out.narrow(dim, before, sizes[dim - 2] if sizes else out.size(dim) - before - after)
    return restore(out, data_format)


def _same_padding(g: Builder, size: Size, window: int, stride: int) -> Sizes:
    if is_known(size):
        return modules.same_padding(size, window, stride)
    sides = g.layer(modules.SameMargins())(size, window, stride)
    return [sides[0], sides[1]]
