"""Answers what the C++ rules ask about the calling thread, in ops/core/python_state.h."""

from collections.abc import Callable

import torch

_library = torch.library.Library("torch_paddle_python", "FRAGMENT")  # type: ignore[no-untyped-call]


def register_query(name: str, function: Callable[[], bool]) -> None:
    _library.define(f"{name}() -> bool")  # type: ignore[no-untyped-call]
    _library.impl(name, function, "CPU")  # type: ignore[no-untyped-call]


register_query("is_exporting", torch.compiler.is_exporting)
register_query(
    "is_exporting_to_onnx", lambda: torch.compiler.is_exporting() and torch.onnx.is_in_onnx_export()
)
