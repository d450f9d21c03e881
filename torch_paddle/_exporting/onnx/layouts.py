"""Spells two things so that onnxruntime keeps an image in its convolutions' blocked layout."""

from typing import Any

import numpy as np
import onnx_ir as ir
from onnxscript import rewriter

from torch_paddle._exporting.onnx.emitter import Value


def _is_image(x: Value) -> bool:
    is_known = x.shape is not None and len(x.shape) == 4 and isinstance(x.shape[1], int)
    return is_known and x.dtype == ir.DataType.FLOAT


def _constant(x: Value) -> Any:  # noqa: ANN401
    tensor = ir.convenience.get_const_tensor(x)
    return None if tensor is None else tensor.numpy()


def _scaled(op: Any, x: Value, scale: Value, shift: Value) -> Value:  # noqa: ANN401
    return op.Add(op.Mul(x, scale), shift)


def _are_numbers(_: object, x: Value, scale: Value, shift: Value) -> bool:
    numbers = [_constant(scale), _constant(shift)]
    return _is_image(x) and all(n is not None and n.size == 1 and n.ndim <= 4 for n in numbers)


def _normalized(op: Any, x: Value, scale: Value, shift: Value) -> Value:  # noqa: ANN401
    """PP-OCRv4 has one before and one after each activation. The first joins its convolution."""
    numbers = _constant(scale).item(), _constant(shift).item(), 0, 1
    vectors = (ir.tensor(np.full(x.shape[1], n, np.float32)) for n in numbers)
    return op.BatchNormalization(x, *(op.Constant(value=each) for each in vectors), epsilon=0.0)


def _mean(op: Any, x: Value, axes: Value) -> Value:  # noqa: ANN401
    return op.ReduceMean(x, axes, keepdims=1)


def _is_over_pixels(_: object, x: Value, axes: Value) -> bool:
    dims = _constant(axes)
    return _is_image(x) and dims is not None and sorted(dims % 4) == [2, 3]


def _pooled(op: Any, x: Value, **_: Value) -> Value:  # noqa: ANN401
    return op.GlobalAveragePool(x)


def respell(model: ir.Model) -> None:
    rules = [
        *rewriter.pattern.RewriteRule(_scaled, _normalized, _are_numbers).commute(),
        rewriter.pattern.RewriteRule(_mean, _pooled, _is_over_pixels),
    ]
    rewriter.rewrite(model, rules)
