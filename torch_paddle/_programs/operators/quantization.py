"""The operators of quantised programs, as they run once the scales are fixed."""

from __future__ import annotations

from typing import Annotated, Literal, TypeAlias

from torch import Tensor

from torch_paddle._programs.builder import Builder, Value
from torch_paddle._programs.modules import quantization
from torch_paddle._programs.program import Weight, require
from torch_paddle._programs.registry import UnsupportedError, translates

_Bits: TypeAlias = Annotated[int, lambda bits: 2 <= bits <= 16]
# Ties go to the even integer with 0, and away from zero with 1.
_Rounding: TypeAlias = Literal[0, 1]
_FLOAT8_MAXIMA = 448, 57344


def _largest(bits: int) -> int:
    return (1 << (bits - 1)) - 1


def _stored(g: Builder, scale: Value) -> Tensor:
    """A scale was measured, and is not trained."""
    if isinstance(scale.content, Weight):
        scale.content.is_trainable = False
    tensor: Tensor = g.tensor(scale)
    return tensor


def _quantize(
    g: Builder, x: Tensor, scale: Tensor, largest: int, axis: int, rounding: int
) -> Tensor:
    require(axis < x.ndim, f"has the axis {axis} for a tensor of {x.ndim} dimensions")
    layer = quantization.Quantize(largest, axis, rounding == 0)
    levels: Tensor = g.layer(layer)(x, scale)
    return levels


def _dequantize(g: Builder, levels: Tensor, scale: Tensor, largest: float, axis: int) -> Tensor:
    x: Tensor = g.layer(quantization.Dequantize(float(largest), axis))(levels, scale)
    return x


def _linear(is_inverse: bool) -> None:
    @translates("dequantize_linear" if is_inverse else "quantize_linear")
    def translate(
        g: Builder,
        x: Tensor,
        scale: Value,
        zero_point: Value | None,
        total: Value | None = None,
        state: Value | None = None,
        *,
        quant_axis: int = 0,
        bit_length: _Bits = 8,
        qmin: int | None = None,
        qmax: Annotated[int, lambda qmax: 0 < qmax < 2**16] | None = None,
        round_type: _Rounding | None = None,
        is_test: Literal[True] = True,
        only_observer: bool = False,
        moving_rate: float = 0.9,
    ) -> Tensor:
        """Paddle reads neither the zero point nor qmin, and the averages only in training."""
        if qmax in _FLOAT8_MAXIMA:
            raise UnsupportedError("to float8")
        largest = qmax or _largest(bit_length)
        if only_observer:
            return x.clone()
        if is_inverse:
            return _dequantize(g, x, _stored(g, scale), largest, quant_axis)
        rounding = int(g.writer.quantizes_ties_away) if round_type is None else round_type
        return _quantize(g, x, _stored(g, scale), largest, quant_axis, rounding)


def _by_abs_max(is_undone: bool) -> None:
    def run(g: Builder, x: Tensor, bits: int, axis: int, rounding: int) -> tuple[Tensor, Tensor]:
        others = [dim for dim in range(x.ndim) if dim != axis]
        sizes = x.detach().abs()
        scale = (sizes.amax(others) if others else sizes).reshape([-1])
        levels = _quantize(g, x, scale, largest := _largest(bits), axis, rounding)
        return _dequantize(g, levels, scale, largest, axis) if is_undone else levels, scale

    verb = "quantize_dequantize" if is_undone else "quantize"

    @translates(f"fake_{verb}_abs_max")
    def whole(
        g: Builder, x: Tensor, *, bit_length: _Bits = 8, round_type: _Rounding = 1
    ) -> tuple[Tensor, Tensor]:
        return run(g, x, bit_length, -1, round_type)

    @translates(f"fake_channel_wise_{verb}_abs_max")
    def by_channel(
        g: Builder,
        x: Tensor,
        stored: Value | None = None,
        *,
        bit_length: _Bits = 8,
        round_type: _Rounding = 1,
        quant_axis: Literal[0, 1] = 0,
        is_test: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        if not is_test:
            return run(g, x, bit_length, quant_axis, round_type)
        if stored is None or is_undone:
            raise UnsupportedError("with is_test=True, and no stored scales")
        largest = _largest(bit_length)
        return _quantize(g, x, _stored(g, stored), largest, quant_axis, round_type), None


def _by_stored_scale(*names: str, is_undone: bool) -> None:
    @translates(*names)
    def translate(
        g: Builder,
        x: Tensor,
        scale: Value,
        total: Value | None = None,
        state: Value | None = None,
        *,
        is_test: Literal[True],
        bit_length: _Bits = 8,
        round_type: _Rounding = 1,
        moving_rate: float = 0.9,
        window_size: int = 10000,
    ) -> Tensor:
        stored, largest = _stored(g, scale), _largest(bit_length)
        levels = _quantize(g, x, stored, largest, -1, round_type)
        return _dequantize(g, levels, stored, largest, -1) if is_undone else levels


for _is_undone in False, True:
    _linear(_is_undone)
    _by_abs_max(_is_undone)
_by_stored_scale(
    "fake_quantize_moving_average_abs_max", "fake_quantize_range_abs_max", is_undone=False
)
_by_stored_scale("fake_quantize_dequantize_moving_average_abs_max", is_undone=True)


@translates("fake_dequantize_max_abs", "dequantize_abs_max")
def _dequantize_whole(g: Builder, levels: Tensor, scale: Value, *, max_range: float) -> Tensor:
    return _dequantize(g, levels, _stored(g, scale), max_range, -1)


@translates()
def fake_channel_wise_dequantize_max_abs(
    g: Builder,
    levels: Tensor,
    scales: list[Value],
    *,
    quant_bits: list[_Bits] | None = None,
    quant_axis: Literal[0, 1] = 0,
    x_num_col_dims: Annotated[int, lambda dims: dims > 0] = 1,
) -> Tensor:
    """Two scales undo a layer whose weight and input were both quantised."""
    bits, (scale, *rest) = quant_bits or [8], (_stored(g, each) for each in scales)
    require(len(scales) <= min(2, len(bits)), "has scales without their numbers of bits")
    if not rest:
        return _dequantize(g, levels, scale, _largest(bits[0]), quant_axis)
    largest = _largest(bits[0]) * _largest(bits[1])
    return _dequantize(g, levels, scale * rest[0].reshape([]), largest, x_num_col_dims)


@translates()
def moving_average_abs_max_scale(
    x: Tensor,
    total: Value | None,
    state: Value | None,
    *,
    is_test: Literal[True],
    moving_rate: float = 0.9,
) -> Tensor:
    """It only observes, in training."""
    return x.clone()
