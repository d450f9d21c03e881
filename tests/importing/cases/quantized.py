"""Quantised programs."""

import numpy as np
import paddle
import torch

from importing.cases.case import Case, case, sizes


def quantizer_inputs(r):
    """Halves lie on ties once the scale is the largest integer."""
    x = torch.randn(*sizes(r, 2), 3)
    return [x, torch.randint(-600, 600, x.shape) / 2]


@case
def quantization(r):
    bits, rounding, axis = r.choice([4, 8]), r.randrange(2), r.randrange(2)
    ops, inputs = paddle._C_ops, quantizer_inputs(r)
    scales = torch.rand(inputs[0].shape[axis]).numpy() + 1

    def scale(value=2.0):
        return paddle.to_tensor(np.array(value, "float32").reshape(-1))

    def linear(x, scale, axis, rounding):
        options = axis, 8, -128, 127, rounding, True, False
        return ops.quantize_linear(x, scale, scale * 0, scale[0], scale[0], *options)[0]

    def stored(function):
        return lambda x, _: function(x, scale(), None, None, 0.9, bits, True, rounding)[0]

    calls = [
        lambda x, halves: linear(x, scale(scales), axis, rounding),
        lambda x, halves: [linear(halves, scale(127.0), -1, each) for each in (0, 1)],
        lambda x, _: ops.fake_quantize_abs_max(x, bits, rounding),
        lambda x, _: ops.fake_quantize_dequantize_abs_max(x, bits, rounding),
        lambda x, _: ops.fake_channel_wise_quantize_dequantize_abs_max(x, bits, rounding, axis),
        stored(ops.fake_quantize_moving_average_abs_max),
        stored(ops.fake_quantize_dequantize_moving_average_abs_max),
        lambda x, _: ops.fake_quantize_range_abs_max(x, scale(), None, 9, bits, True, rounding)[0],
        lambda x, _: ops.fake_dequantize_max_abs(x, scale(), 127.0),
        lambda x, _: ops.dequantize_abs_max((x * 30).astype("int8"), scale(), 127.0),
        lambda x, _: ops.fake_channel_wise_dequantize_max_abs(x, [scale(scales)], [bits], axis, 1),
        lambda x, _: ops.fake_channel_wise_dequantize_max_abs(
            x, [scale([1.0] + [2.0] * (x.shape[1] - 1)), scale()], [bits, 8], 0, 1
        ),
    ]
    return Case(calls, inputs, (2,))
