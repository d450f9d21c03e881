"""Convolutions, and the layouts and paddings that other operators share with them."""

from __future__ import annotations

from typing import Annotated, Any, Literal, TypeAlias

import torch.nn.functional as F  # noqa: N812
from torch import Tensor, nn

from torch_paddle._programs import modules
from torch_paddle._programs.builder import Builder, Sizes, Value
from torch_paddle._programs.operands import require_rank
from torch_paddle._programs.program import require
from torch_paddle._programs.registry import UnsupportedError, translates

Layout: TypeAlias = Literal["NCHW", "NHWC", "AnyLayout"]
Algorithm: TypeAlias = Literal["EXPLICIT", "SAME", "VALID"]
Pair: TypeAlias = Annotated[list[int], lambda pair: len(pair) == 2 and min(pair) > 0]
Paddings: TypeAlias = Annotated[list[int], lambda sides: len(sides) in (2, 4) and min(sides) >= 0]
Count: TypeAlias = Annotated[int, lambda count: count > 0]


def channels_first(x: Tensor, layout: str) -> Tensor:
    return x.movedim(-1, 1) if layout.endswith("C") and layout != "NC" else x


def restore(x: Tensor, layout: str) -> Tensor:
    return x.movedim(1, -1) if layout.endswith("C") and layout != "NC" else x


def sides_of(paddings: list[int], algorithm: str) -> list[int]:
    """Top, bottom, left and right."""
    top, bottom, left, right = (
        paddings if len(paddings) == 4 else [p for p in paddings for _ in range(2)]
    )
    return [0] * 4 if algorithm == "VALID" else [top, bottom, left, right]


def _convolve(
    g: Builder,
    kind: type[nn.Module],
    x: Tensor,
    weight: Value,
    bias: Value | None,
    **options: Any,  # noqa: ANN401
) -> Tensor:
    is_transposed = kind is nn.ConvTranspose2d
    require_rank(weight, 4)
    if not (weight.is_weight and (bias is None or bias.is_weight)):
        function = F.conv_transpose2d if is_transposed else F.conv2d
        return function(x, g.tensor(weight), g.tensor(bias) if bias else None, **options)
    first, second, *window = weight.stored_shape(4)
    require(first % options["groups"] == 0, "has groups that do not divide its channels")
    channels = [second * options["groups"], first][:: -1 if is_transposed else 1]
    settings = {name: tuple(v) if isinstance(v, list) else v for name, v in options.items()}
    layer = kind(*channels, tuple(window), bias=bias is not None, device="meta", **settings)
    result: Tensor = g.layer(layer, weight=weight, bias=bias)(x)
    return result


@translates("conv2d", "depthwise_conv2d", "depthwise_conv2d_bias")
def _conv2d(
    g: Builder,
    x: Tensor,
    weight: Value,
    bias: Value | None = None,
    *,
    strides: Pair,
    paddings: Paddings,
    dilations: Pair,
    groups: Count = 1,
    padding_algorithm: Algorithm = "EXPLICIT",
    data_format: Layout = "NCHW",
) -> Tensor:
    require_rank(x, 4)
    x, sides = channels_first(x, data_format), sides_of(paddings, padding_algorithm)
    if padding_algorithm == "SAME":
        # Paddle drops the dilation here.
        window, dilations = [side for side in weight.shape[2:] if side], [1, 1]
        if len(window) != 2:
            raise UnsupportedError("with SAME padding and a filter of unknown size")
        if strides == [1, 1]:
            sides = [side for size in window for side in modules.same_padding(1, size, 1)]
        else:
            x, sides = g.layer(modules.SamePad2d(window, strides))(x), [0] * 4
    if sides[::2] != sides[1::2]:
        x, sides = F.pad(x, sides[2:] + sides[:2]), [0] * 4
    options = {"stride": strides, "padding": sides[::2], "dilation": dilations, "groups": groups}
    return restore(_convolve(g, nn.Conv2d, x, weight, bias, **options), data_format)


@translates("conv2d_transpose", "depthwise_conv2d_transpose")
def _conv2d_transpose(
    g: Builder,
    x: Tensor,
    weight: Value,
    output_size: Sizes | None,
    bias: Value | None = None,
    *,
    strides: Pair,
    paddings: Paddings,
    dilations: Pair,
    output_padding: Annotated[list[int], lambda pair: len(pair) in (0, 2)] | None = None,
    groups: Count = 1,
    padding_algorithm: Literal["EXPLICIT", "VALID"] = "EXPLICIT",
    data_format: Layout = "NCHW",
) -> Tensor:
    require_rank(x, 4)
    x, sides = channels_first(x, data_format), sides_of(paddings, padding_algorithm)
    options: dict[str, Any] = {"stride": strides, "dilation": dilations, "groups": groups}
    extra = output_padding or [0, 0]
    require(not output_size or len(output_size) == 2, "has an output_size without two sides")
    if not all(0 <= e < max(s, d) for e, s, d in zip(extra, strides, dilations, strict=True)):
        raise UnsupportedError("with an output_padding that is not below the stride or dilation")
    if not output_size and sides[::2] == sides[1::2]:
        out = _convolve(
            g,
            nn.ConvTranspose2d,
            x,
            weight,
            bias,
            padding=sides[::2],
            output_padding=extra,
            **options,
        )
        return restore(out, data_format)
    # The largest result that Paddle allows is computed, and then cropped.
    most = [stride - 1 for stride in strides] if output_size else extra
    out = _convolve(g, nn.ConvTranspose2d, x, weight, bias, output_padding=most, **options)
    for dim, before, after in zip((2, 3), sides[::2], sides[1::2], strict=True):
        out = out.narrow(
            dim, before, output_size[dim - 2] if output_size else out.size(dim) - before - after
        )
    return restore(out, data_format)
