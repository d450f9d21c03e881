"""Copies an imported module that its user may have changed."""

import copy
from typing import Any, TypeVar

from torch import Tensor, fx, nn

from torch_paddle import _torch_private

_Module = TypeVar("_Module", bound=nn.Module)


def is_patched(module: nn.Module) -> bool:
    """Whether a call does more than its class's ``forward``."""
    hooks = _torch_private.forward_hooks(module) or _torch_private.forward_pre_hooks(module)
    return bool(hooks) or "forward" in vars(module)


def refuse_patched(caller: str, model: fx.GraphModule) -> None:
    if is_patched(model):
        raise ValueError(
            f"{caller}: the module itself has a hook or another forward, which is no part of its "
            "graph; remove it, and apply it to the result"
        )


def copied(module: _Module, copies: dict[int, Any]) -> _Module:
    """Pruning and weight_norm keep a computed weight, which deepcopy refuses."""
    for layer in module.modules():
        for value in vars(layer).values():
            if isinstance(value, Tensor) and not value.is_leaf:
                copies.setdefault(id(value), value.detach().clone())
    return copy.deepcopy(module, copies)
