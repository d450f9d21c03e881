"""Translations for ``torch.onnx.export``. They need the extra ``torch_paddle[onnx]``."""

import inspect
from collections.abc import Callable
from typing import Any

from torch_paddle._ops import library
from torch_paddle._ops.table import OPERATORS, Operator, refusal

__all__ = ["translation_table"]


def translation_table() -> dict[Any, Callable[..., Any]]:
    """The ``custom_translation_table`` for ``torch.onnx.export``.

    A composite operator reaches the exporter as the ATen calls that it is made of, with Paddle's
    rules already applied. The table has those calls that torch translates wrongly, or not at all.
    """
    from torch_paddle._integrations.onnx import aten, samplers, tensors

    if not library.is_loaded:
        return dict(aten.RULES)
    rules = samplers.RULES | tensors.RULES
    rules |= {row.op: _refusal(row) for row in OPERATORS.values() if "onnx" in row.refusals}
    return aten.RULES | {op: rules[row.op] for op, row in OPERATORS.items() if row.op in rules}


def _refusal(row: Operator) -> Callable[..., Any]:
    refuse = refusal(row, "onnx")
    # The exporter matches a call's arguments to the parameters.
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(name, kind, default=None) for name in row.argument_names]
    refuse.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return refuse
