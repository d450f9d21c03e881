"""The layers of an optimised module. A pickle names them, so they are a stored format."""

from typing import Any

import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.backends import mkldnn
from torch.jit import is_scripting, is_tracing  # type: ignore[attr-defined]

from torch_paddle import _torch_private
from torch_paddle._ops import library
from torch_paddle._ops.library import ops
from torch_paddle._programs.modules.sizes import is_exporting

_HAS_ONEDNN: bool = mkldnn.is_available()  # type: ignore[no-untyped-call]
_REMEDY = "the module that jit.load returns, and optimise that"


def _wants_gradient(x: Tensor) -> bool:
    if not is_scripting():  # noqa: SIM102
        if forward_ad.unpack_dual(x).tangent is not None:  # type: ignore[no-untyped-call]
            return True
    return x.requires_grad and torch.is_grad_enabled()


class Guard(nn.Module):
    """Refuses what would silently go wrong: training, and another precision."""

    witness: Tensor

    def __init__(self, like: Tensor) -> None:
        super().__init__()
        self.itemsize, self.dtype_name = like.element_size(), str(like.dtype)
        self.register_buffer("witness", like.new_empty(0), persistent=False)
        self.remedy = _REMEDY

    def train(self, mode: bool = True) -> "Guard":
        if mode:
            raise RuntimeError(f"optimize_for_inference: this copy cannot train; train {_REMEDY}")
        return super().train(mode)

    def forward(self, x: Tensor) -> Tensor:
        # For a NumPy array, the first call says that a Tensor is needed.
        if torch.is_floating_point(x) and _wants_gradient(x):
            raise RuntimeError(
                "optimize_for_inference: this copy gives no gradient; detach its input"
            )
        if self.witness.element_size() != self.itemsize:
            raise RuntimeError(
                f"optimize_for_inference: this copy is for {self.dtype_name}; convert {self.remedy}"
            )
        return x


class Result(nn.Module):
    """Gives a result the usual layout. It `copies` one that may be a view of a constant."""

    def __init__(self, copies: bool) -> None:
        super().__init__()
        self.copies = copies

    def forward(self, x: Tensor) -> Tensor:
        if not isinstance(x, Tensor):
            return x
        return x.clone(memory_format=torch.contiguous_format) if self.copies else x.contiguous()


def _activate(x: Tensor, name: str) -> Tensor:
    if name == "hardswish":
        return F.hardswish(x, True)
    if name == "relu":
        return x.relu_()
    if name == "relu6":
        return F.relu6(x, True)
    if name == "sigmoid":
        return x.sigmoid_()
    if name == "swish":
        return F.silu(x, True)
    return F.gelu(x) if name == "gelu" else x


def _is_eager_float32_on_cpu(x: Tensor, weight: Tensor) -> bool:
    return (
        not (torch.compiler.is_compiling() or is_tracing())  # type: ignore[no-untyped-call]
        and x.is_cpu
        and x.dtype == weight.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and x.numel() > 0
    )


class Convolution(nn.Module):
    """Applies an activation too. On a CPU, oneDNN does both, with its own layout for the weight.

    Attributes:
        activation: As oneDNN names it.
    """

    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor, like: nn.Conv2d | None = None) -> None:
        super().__init__()
        self.register_buffer("weight", weight)
        self.register_buffer("bias", bias)
        self.padding = [*map(int, like.padding)] if like else [0, 0]
        self.stride = list(like.stride) if like else [1, 1]
        self.dilation = list(like.dilation) if like else [1, 1]
        self.groups, self.activation = like.groups if like else 1, "none"

    def extra_repr(self) -> str:
        return f"{list(self.weight.shape)}, groups={self.groups}, activation={self.activation}"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_packed"}

    def forward(self, x: Tensor) -> Tensor:
        return self._convolve(x)

    def _convolve(self, x: Tensor) -> Tensor:
        if not is_scripting():  # noqa: SIM102
            if _is_eager_float32_on_cpu(x, self.weight) and _HAS_ONEDNN and mkldnn.enabled:
                return self._in_onednn(x)
        x = F.conv2d(
            x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )
        return _activate(x, self.activation)

    def _in_onednn(self, x: Tensor) -> Tensor:
        weight, options = self.weight, (self.padding, self.stride, self.dilation, self.groups)
        source, version, packed = vars(self).get("_packed", (None, None, None))
        # A copy that was made in inference mode has no version.
        now = 0 if weight.is_inference() else _torch_private.version(weight)
        if source is not weight or version != now:
            packed = _torch_private.pack_convolution(weight, *options, x.shape)
            vars(self)["_packed"] = weight, now, packed
        # oneDNN's own would turn NaN into 0.
        is_after = self.activation in ("relu", "relu6")
        x = x.contiguous(memory_format=torch.channels_last)
        fused = "none" if is_after else self.activation
        x = _torch_private.convolve(x, packed, self.bias, *options, fused, [], "none")
        return _activate(x, self.activation) if is_after else x


class Depthwise(Convolution):
    """One that the library's kernel takes. That shifts the input too, at no cost."""

    shift: Tensor

    def __init__(self, weight: Tensor, bias: Tensor, like: nn.Conv2d) -> None:
        # The kernel reads the channels of one tap together, and products keep that layout.
        super().__init__(weight.permute(2, 3, 1, 0).contiguous().permute(3, 2, 0, 1), bias, like)
        self.register_buffer("shift", torch.zeros_like(bias))

    @staticmethod
    def suits(layer: nn.Conv2d) -> bool:
        (height, width), weight = layer.kernel_size, layer.weight
        return (
            library.is_loaded
            and _is_eager_float32_on_cpu(weight, weight)
            and layer.in_channels == layer.out_channels == layer.groups >= 16
            and (height <= 7 and width in (3, 5, 7) and layer.stride[1] <= 2)
            and layer.dilation == (1, 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        if not is_scripting():  # noqa: SIM102
            if library.is_loaded and _is_eager_float32_on_cpu(x, self.weight):
                is_fused = self.activation in ("relu", "relu6", "hardswish")
                options = self.stride, self.padding, self.activation if is_fused else "none"
                x = ops._depthwise_conv2d(x, self.weight, self.bias, self.shift, *options)
                return x if is_fused else _activate(x, self.activation)
        return self._convolve(x + self.shift.reshape(-1, 1, 1))


class Upsampling(nn.Module):
    """A transposed convolution whose windows tile the result: each pixel becomes one tile."""

    def __init__(self, product: Convolution, height: int, width: int) -> None:
        super().__init__()
        self.product, self.height, self.width = product, height, width

    def forward(self, x: Tensor) -> Tensor:
        tiles = torch.unflatten(
            self.product(x).permute(0, 2, 3, 1), 3, [self.height, self.width, -1]
        )
        return tiles.transpose(2, 3).flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)


class Affine(nn.Module):
    """Scales and shifts each channel. A scale of 1 is left out."""

    scale: Tensor | None
    shift: Tensor

    def __init__(self, scale: Tensor | None, shift: Tensor) -> None:
        super().__init__()
        self.register_buffer("scale", scale)
        self.register_buffer("shift", shift)
        self.inplace = False

    def forward(self, x: Tensor) -> Tensor:
        scale = self.scale
        if self.inplace:
            return (x if scale is None else x.mul_(scale)).add_(self.shift)
        return x + self.shift if scale is None else (x * scale).add_(self.shift)


class InPlace(nn.Module):
    """Adds or multiplies into the first operand, if that has the result's shape and dtype."""

    def __init__(self, multiplies: bool) -> None:
        super().__init__()
        self.multiplies = multiplies

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        fits = x.dtype == y.dtype and x.dim() >= y.dim() and not is_exporting()
        for dim in range(-1, -1 - y.dim(), -1):
            fits = fits and (y.size(dim) == x.size(dim) or y.size(dim) == 1)
        if self.multiplies:
            return x.mul_(y) if fits else x * y
        return x.add_(y) if fits else x + y


class AddEnlarged(nn.Module):
    """Adds `y` into `x` as if its pixels were repeated, which is how feature pyramids merge."""

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__()
        self.rows, self.columns = rows, columns

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        batch, channels, height, width = y.shape
        enlarged = [batch, channels, height * self.rows, width * self.columns]
        if is_exporting() or x.dtype != y.dtype or list(x.shape) != enlarged:
            larger: Tensor = F.interpolate(y, enlarged[2:])
            return x + larger
        tiles = x.view(batch, channels, height, self.rows, width, self.columns)
        tiles.add_(y.unsqueeze(3).unsqueeze(5))
        return x
