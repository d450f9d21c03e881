"""Complex numbers, Fourier transforms, and the frames of a signal. None is in half precision."""

from __future__ import annotations

from typing import Annotated, Literal, TypeAlias

import torch
from torch import Tensor

from torch_paddle._programs import modules
from torch_paddle._programs.builder import Builder
from torch_paddle._programs.operands import dim_of
from torch_paddle._programs.operators.convolution import Count
from torch_paddle._programs.operators.elementwise import translate_unary
from torch_paddle._programs.program import require
from torch_paddle._programs.registry import broadcast, sum_of_elements, translates

_Normalization: TypeAlias = Literal["backward", "forward", "ortho"]
_Axes: TypeAlias = Annotated[list[int], bool]

translate_unary({"as_real": torch.view_as_real, "imag": torch.imag, "real": torch.real})


@translates(fold_size=broadcast, promotes=True)
def complex_(g: Builder, real: Tensor, imag: Tensor) -> Tensor:
    return torch.complex(g.widened(real), g.widened(imag))


@translates(fold_size=sum_of_elements)
def as_complex(g: Builder, x: Tensor) -> Tensor:
    """torch's view needs the pairs to be aligned in memory."""
    pairs = g.widened(x)
    return torch.complex(pairs.select(-1, 0), pairs.select(-1, 1))


@translates(fold_size=sum_of_elements)
def conj(x: Tensor) -> Tensor:
    """torch's own only sets a flag, which NumPy and views refuse."""
    return torch.complex(torch.real(x), -torch.imag(x)) if x.dtype.is_complex else x


@translates()
def angle(g: Builder, x: Tensor) -> Tensor:
    if not x.dtype.is_complex:
        return torch.where(x.isnan(), x, (x < 0).type_as(x) * torch.pi)
    angles: Tensor = g.layer(modules.Atan2(), "angle")(torch.imag(x), torch.real(x))
    return angles


def _dims(x: Tensor, axes: list[int]) -> list[int]:
    dims = [dim_of(x, axis) for axis in axes]
    require(len(set(dims)) == len(dims), "repeats an axis")
    return dims


@translates()
def fft_c2c(x: Tensor, *, axes: _Axes, normalization: _Normalization, forward: bool) -> Tensor:
    transform = torch.fft.fftn if forward else torch.fft.ifftn
    spectrum: Tensor = transform(x, None, _dims(x, axes), normalization)
    return spectrum


@translates()
def fft_r2c(
    g: Builder,
    x: Tensor,
    *,
    axes: _Axes,
    normalization: _Normalization,
    forward: bool,
    onesided: bool,
) -> Tensor:
    if not onesided:
        transform = torch.fft.fftn if forward else torch.fft.ifftn
    else:
        transform = torch.fft.rfftn if forward else torch.fft.ihfftn
    spectrum: Tensor = transform(g.widened(x), None, _dims(x, axes), normalization)
    return spectrum.resolve_conj()


@translates()
def fft_c2r(
    x: Tensor,
    *,
    axes: _Axes,
    normalization: _Normalization,
    forward: bool,
    last_dim_size: Annotated[int, lambda size: size >= 0] = 0,
) -> Tensor:
    sizes = [-1] * (len(axes) - 1) + [last_dim_size] if last_dim_size else None
    transform = torch.fft.hfftn if forward else torch.fft.irfftn
    signal: Tensor = transform(x, sizes, _dims(x, axes), normalization)
    return signal


@translates()
def frame(
    x: Tensor, *, frame_length: Count, hop_length: Count, axis: Literal[0, -1] = -1
) -> Tensor:
    frames = x.unfold(dim_of(x, axis), frame_length, hop_length)
    return frames.transpose(-1, -2) if axis else frames.movedim(-1, 1)


@translates()
def overlap_add(g: Builder, x: Tensor, *, hop_length: Count, axis: Literal[0, -1] = -1) -> Tensor:
    require(x.ndim > 1, "has no frames")
    dim = x.ndim - 2 if axis else 0
    count, length = (x.shape[-1], x.shape[-2]) if axis else x.shape[:2]
    starts = g.call(torch.arange, count, device=g.device()) * hop_length
    places = starts.unsqueeze(1) + g.call(torch.arange, length, device=g.device())
    samples = (x.transpose(-1, -2) if axis else x).flatten(dim, dim + 1)
    sizes = [*x.shape[:dim], (count - 1) * hop_length + length, *x.shape[dim + 2 :]]
    return x.new_zeros(sizes).index_add(dim, places.flatten(), samples)
