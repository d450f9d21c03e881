"""The private operator behind an optimised model's depthwise convolutions."""

import pytest
import torch
import torch.nn.functional as F  # noqa: N812

from torch_paddle._ops.library import ops

ACTIVATIONS = {"none": torch.clone, "relu": F.relu, "relu6": F.relu6, "hardswish": F.hardswish}


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    ("channels", "window", "stride", "padding"),
    [
        (19, (3, 3), (1, 1), (1, 1)),
        (16, (5, 7), (3, 2), (4, 0)),
        # ATen serves these.
        (8, (3, 3), (1, 1), (1, 1)),
        (16, (9, 3), (1, 1), (4, 1)),
        (16, (3, 4), (1, 1), (1, 1)),
        (16, (3, 3), (1, 3), (1, 1)),
    ],
)
def test_it_shifts_convolves_and_activates(channels, window, stride, padding, activation):
    x, weight = torch.randn(2, channels, 21, 9).transpose(2, 3), torch.randn(channels, 1, *window)
    bias, shift = torch.randn(channels, 2).unbind(1)
    x[0, 1, 4, 4] = torch.nan
    sums = F.conv2d(x + shift[:, None, None], weight, bias, stride, padding, groups=channels)
    found = ops._depthwise_conv2d(x, weight, bias, shift, stride, padding, activation)
    torch.testing.assert_close(
        found, ACTIVATIONS[activation](sums), rtol=1e-5, atol=2e-5, equal_nan=True
    )


def test_what_does_not_fit_is_refused():
    x, weight, bias = torch.ones(1, 16, 2, 2), torch.ones(16, 1, 3, 3), torch.ones(16)
    with pytest.raises(ValueError, match=r"x has the shape \[1, 15, 2, 2\]"):
        ops._depthwise_conv2d(x[:, 1:], weight, bias, bias, 1, 1, "none")
    with pytest.raises(ValueError, match=r"stride is \[0, 0\]"):
        ops._depthwise_conv2d(x, weight, bias, bias, 0, 1, "none")
    with pytest.raises(RuntimeError, match="Kernel size can't be greater than actual input size"):
        ops._depthwise_conv2d(x, weight, bias, bias, 1, 0, "none")
