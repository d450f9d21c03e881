"""Refusals of calls whose exported graph would differ from eager mode at other sizes.

This loads the compiler, so it is imported only during an export.
"""

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import has_static_value, statically_known_true


def squeeze(x: Tensor, axes: list[int] | None) -> None:
    for axis in (axes or range(x.dim())) if x.dim() > 0 else ():
        # Export takes every dynamic size to be at least 2, so only a higher bound is the user's.
        if not has_static_value(x.shape[axis]) and not statically_known_true(x.shape[axis] > 2):
            raise NotImplementedError(
                f"squeeze: axis {axis} has a dynamic size, and an exported graph cannot drop it "
                "only when it is 1; pass only static axes, or give it a Dim with min=3"
            )


def area(x: Tensor, result: Tensor) -> None:
    """ONNX would keep the windows of the example at every size."""
    sizes = [*x.shape[1:], *result.shape[1:]]
    if _is_for_onnx() and not all(has_static_value(size) for size in sizes):
        raise NotImplementedError(
            "interpolate: in ONNX, mode='area' needs static sizes, except for the batch"
        )


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _is_for_onnx() -> bool:
    """The exporter's second try is strict, and there a traced call always gives False."""
    return torch.onnx.is_in_onnx_export()
