"""Small changes to torch's normalising and recurrent layers."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from torch_paddle._programs.modules.sizes import are_known


def _exact(x: Tensor, channels: int) -> Tensor:
    """A single value normalises to 0, where torch's kernels leave its rounding error."""
    sizes = [channels] + list(x.shape[2:])  # noqa: RUF005
    return x * 0 if are_known(sizes) and max(sizes) == 1 else x


class SingleValue(nn.Module):
    def forward(self, x: Tensor, channels: int) -> Tensor:
        return _exact(x, channels)


class GroupNorm(nn.GroupNorm):
    """torch's own refuses a group of one value."""

    def forward(self, x: Tensor) -> Tensor:
        x = _exact(x, self.num_channels // self.num_groups)
        return torch.group_norm(x, self.num_groups, self.weight, self.bias, self.eps)


class InstanceNorm2d(nn.InstanceNorm2d):
    """torch's own refuses an image of one pixel."""

    def forward(self, x: Tensor) -> Tensor:
        x = _exact(x, 1)
        return torch.instance_norm(x, self.weight, self.bias, None, None, True, 0.0, self.eps, True)


class Pack(nn.Module):
    def forward(self, x: Tensor, lengths: Tensor) -> PackedSequence:
        return pack_padded_sequence(x, lengths.cpu(), enforce_sorted=False)


class Unpack(nn.Module):
    def forward(self, x: PackedSequence, length: int) -> Tensor:
        return pad_packed_sequence(x, total_length=length)[0]
