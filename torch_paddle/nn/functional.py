"""``paddle.nn.functional``'s dropout, batch_norm and interpolate."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, ParamSpec, SupportsFloat, SupportsIndex, TypeAlias, TypeVar, cast

import torch
from torch import Tensor

from torch_paddle._ops import arguments
from torch_paddle._ops.library import ops

__all__ = ["batch_norm", "dropout", "interpolate"]

_DropoutMode: TypeAlias = Literal["upscale_in_train", "downscale_in_infer"]
_Number = TypeVar("_Number", int, float)
_P = ParamSpec("_P")


def dropout(
    x: Tensor | None = None,
    p: SupportsFloat = 0.5,
    axis: SupportsIndex | Sequence[SupportsIndex] | None = None,
    training: bool = True,
    inplace: bool = False,
    mode: _DropoutMode = "upscale_in_train",
    name: str | None = None,
    *,
    key: Tensor | None = None,
    generator: torch.Generator | None = None,
    input: Tensor | None = None,
) -> Tensor:
    """Zero elements at random. Backward draws the mask again, so it is never stored.

    Args:
        x: A floating-point tensor.
        p: The probability of a zero.
        axis: The dimensions along which the mask varies. By default, all.
        training: If false, nothing is dropped.
        inplace: Whether the result is copied into ``x``.
        mode: Whether training divides by ``1 - p``, or evaluation multiplies by it.
        name: Ignored, as in Paddle's eager mode.
        key: From :func:`torch_paddle.key`, of shape ``[2]`` or ``[x.shape[0], 2]``. The mask then
            depends on the key and the shape alone, on every device.
        generator: Used in place of torch's default generator.
        input: Another name for ``x``.
    """
    x = arguments.tensor("dropout", "x", arguments.either("dropout", "x", x, "input", input))
    if type(p) is not float and not isinstance(p, Tensor):
        p = arguments.number("dropout", "p", p, float)
    if generator is not None:
        arguments.refuse_export("dropout")
    axes = None if axis is None else arguments.axes("dropout", axis)
    key = arguments.key("dropout", key, x)
    if arguments.varies(p):
        p = arguments.as_tensor(float(p), None, torch.float64)
    op = ops.dropout.Tensor if isinstance(p, Tensor) else ops.dropout.default
    result: Tensor = op(x, p, axes, training, mode, key, generator=generator)
    return x.copy_(result) if inplace and result is not x else result


def batch_norm(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """Normalise each channel, with Paddle's running statistics.

    Args:
        x: Of two to five dimensions.
        running_mean: Updated in place whenever the batch's statistics are used.
        running_var: The same, from the batch's biased variance.
        weight: Multiplies the result.
        bias: Is added to it.
        training: Whether to use the batch's statistics, unless ``use_global_stats`` is given.
        momentum: The share of the old statistics in the new. torch's is ``1 - momentum``.
        epsilon: Is added to the variance.
        data_format: NC, NCL, NCHW or NCDHW, or with the channels last NLC, NHWC or NDHWC.
        use_global_stats: Whether to use the running statistics, whatever ``training`` says.
        name: Ignored, as in Paddle's eager mode.
    """
    result: Tensor = ops.batch_norm.default(
        arguments.tensor("batch_norm", "x", x),
        arguments.tensor("batch_norm", "running_mean", running_mean),
        arguments.tensor("batch_norm", "running_var", running_var),
        weight,
        bias,
        training,
        momentum,
        arguments.constant("batch_norm", "epsilon", epsilon),
        data_format,
        use_global_stats,
    )
    return result


def _or_in_torchs_order(function: Callable[_P, Tensor]) -> Callable[_P, Tensor]:
    """As in Paddle, a flag or None in the sixth place starts torch's order of arguments."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Tensor:  # noqa: ANN401
        if len(args) > 5 and (args[5] is None or isinstance(args[5], bool)):
            return function(*args[:5], 0, None, *args[5:], **kwargs)  # type: ignore[arg-type]
        return function(*args, **kwargs)

    return call


@_or_in_torchs_order
def interpolate(
    x: Tensor | None = None,
    size: SupportsIndex | Sequence[SupportsIndex] | None = None,
    scale_factor: SupportsFloat | Sequence[SupportsFloat] | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    name: str | None = None,
    *,
    input: Tensor | None = None,
) -> Tensor:
    """Resize the one to three spatial dimensions of ``x``.

    Args:
        x: Of three to five dimensions.
        size: The new size of each spatial dimension, or one number for all.
        scale_factor: Instead of ``size``: what multiplies each. The product is rounded down.
        mode: nearest, linear, bilinear, trilinear, bicubic or area.
        align_corners: Whether the first and last pixels keep their places.
        align_mode: For the linear modes without aligned corners: whether pixel i stands at
            i + 1/2 (0), as in torch, or at i (1).
        data_format: NCW, NCHW or NCDHW, the default, or NWC, NHWC or NDHWC.
        recompute_scale_factor: Whether pixels are placed by the rounded sizes.
        antialias: For bilinear and bicubic: whether the filter widens when it shrinks.
        name: Ignored, as in Paddle's eager mode.
        input: Another name for ``x``.
    """
    op = "interpolate"
    x = arguments.tensor(op, "x", arguments.either(op, "x", x, "input", input))
    for flag_name, flag in [("align_corners", align_corners), ("antialias", antialias)]:
        if not isinstance(flag, bool):
            raise TypeError(f"{op}: {flag_name} must be a bool, but it is {flag!r}")
    if align_mode is None or isinstance(align_mode, bool):
        raise TypeError(f"{op}: align_mode must be 0 or 1, but it is {align_mode!r}")
    options = mode, align_corners, align_mode, data_format, bool(recompute_scale_factor), antialias
    if scale_factor is None and torch.jit.is_tracing() and (sizes := _traced(size)) is not None:  # type: ignore[attr-defined,no-untyped-call]
        return cast("Tensor", torch.jit.script(_resize_to_tensor)(x, sizes, *options))
    given = _numbers("size", size, int), _numbers("scale_factor", scale_factor, float)
    if not any(isinstance(each, list) for each in given):
        return cast("Tensor", ops.interpolate.uniform(x, *given, *options))
    lists = (each if each is None or isinstance(each, list) else [each] for each in given)
    return cast("Tensor", ops.interpolate.default(x, *lists, *options))


def _numbers(name: str, values: Any, kind: type[_Number]) -> list[_Number] | _Number | None:  # noqa: ANN401
    if values is None:
        return None
    if not isinstance(values, (int, float, list, tuple)) and hasattr(values, "tolist"):
        values = arguments.on_host("interpolate", name, values).tolist()
    if not isinstance(values, (list, tuple)):
        return arguments.number("interpolate", name, values, kind)
    return [
        v if type(v) is kind else arguments.number("interpolate", name, v, kind) for v in values
    ]


def _traced(size: Any) -> Tensor | None:  # noqa: ANN401
    """torch.jit.trace presents a shape as tensors, and would freeze any that became a number."""
    if isinstance(size, (list, tuple)) and any(isinstance(each, Tensor) for each in size):
        parts = [each if isinstance(each, Tensor) else torch.full((), each) for each in size]
        return torch.stack([part.reshape(()).to("cpu", torch.int64) for part in parts])
    return size if isinstance(size, Tensor) else None


def _resize_to_tensor(
    x: Tensor,
    size: Tensor,
    mode: str,
    align_corners: bool,
    align_mode: int,
    data_format: str | None,
    recompute: bool,
    antialias: bool,
) -> Tensor:
    sizes: list[int] = (size.expand(x.dim() - 2) if size.dim() == 0 else size).long().tolist()
    result: Tensor = torch.ops.torch_paddle.interpolate(
        x, sizes, None, mode, align_corners, align_mode, data_format, recompute, antialias
    )
    return result
