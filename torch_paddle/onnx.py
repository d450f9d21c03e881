"""Translations for ``torch.onnx.export``. They need the extra ``torch_paddle[onnx]``."""

from collections.abc import Callable
from typing import Any

from torch_paddle._library import ops

__all__ = ["translation_table"]


def translation_table() -> dict[Any, Callable[..., Any]]:
    """The ``custom_translation_table`` for ``torch.onnx.export``.

    ``cast``, the comparisons, ``unsqueeze`` and ``squeeze`` need no entry: they reach the exporter
    as the ATen calls that they are made of, with Paddle's rules already applied.
    """
    from torch_paddle._integrations import onnx_samplers as samplers
    from torch_paddle._integrations import onnx_tensors as tensors

    return {
        ops.multinomial.default: samplers.multinomial,
        ops.multinomial_unchecked.default: samplers.multinomial,
        ops.bernoulli.default: samplers.bernoulli,
        ops.bernoulli_unchecked.default: samplers.bernoulli,
        ops.multi_dot.default: tensors.multi_dot,
        ops.stack.default: tensors.stack,
        ops.unique.default: tensors.unique,
        ops.matrix_rank.default: tensors.matrix_rank,
        ops.matrix_rank.Tensor: tensors.matrix_rank,
    }
