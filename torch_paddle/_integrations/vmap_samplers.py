"""The samplers under torch.vmap. A keyed call is a pure function; any other follows `randomness=`.

These run for every call inside vmap, batched or not, which an ordinary batching rule does not.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch
from torch._functorch.pyfunctorch import VmapInterpreter

from torch_paddle._library import ops

# Takes x and a key that may be None.
_Sample = Callable[[Tensor, Tensor | None], Tensor]


def _multinomial(sample: _Sample, x: Tensor, key: Tensor | None) -> Tensor:
    """Both tensors have the vmapped dimension first, and so does the result."""
    if x.dim() == 2:
        return sample(x, None if key is None else key.flatten(1))
    if x.dim() == 3 and (key is None or key.dim() == 3):
        return _over_rows(sample, x, key)
    # A key that is shared by rows draws by their positions, which merging would shift.
    return torch.stack([sample(x[i], None if key is None else key[i]) for i in range(len(x))])


def _bernoulli(sample: _Sample, x: Tensor, key: Tensor | None) -> Tensor:
    return sample(x, key) if key is None or key.dim() == 2 else _over_rows(sample, x, key)


def _over_rows(sample: _Sample, x: Tensor, key: Tensor | None) -> Tensor:
    merged = sample(x.flatten(0, 1), None if key is None else key.flatten(0, 1))
    return merged.reshape(*x.shape[:2], *merged.shape[1:])


def _under_vmap(
    name: str,
    key_position: int,
    batched: Callable[[_Sample, Tensor, Tensor | None], Tensor],
    x: Tensor,
    *args: Any,  # noqa: ANN401
    generator: torch.Generator | None = None,
) -> Tensor:
    op = getattr(ops, name).default
    options, key = args[: key_position - 1], args[-1] if len(args) == key_position else None
    interpreter = VmapInterpreter(_functorch.peek_interpreter_stack())
    level, size = interpreter.level(), interpreter.batch_size()
    randomness = interpreter.randomness()
    x, x_dim = _functorch._unwrap_batched(x, level)
    key, key_dim = (None, None) if key is None else _functorch._unwrap_batched(key, level)
    if key is None and (randomness == "error" or (randomness == "same" and x_dim is not None)):
        raise RuntimeError(
            f"{name}: under vmap with randomness={randomness!r}, pass a key or use "
            "randomness='different'"
        )

    def sample(x: Tensor, key: Tensor | None) -> Tensor:
        result: Tensor = op(x, *options, key=key, generator=generator)
        return result

    def batch_first(tensor: Tensor, dim: int | None) -> Tensor:
        return tensor.expand(size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)

    with torch._C._ExcludeDispatchKeyGuard(
        torch.DispatchKeySet(torch.DispatchKey.FuncTorchVmapMode)
    ):
        if x_dim is None and key_dim is None and (key is not None or randomness == "same"):
            return sample(x, key)
        keys = None if key is None else batch_first(key, key_dim)
        return _functorch._add_batch_dim(batched(sample, batch_first(x, x_dim), keys), 0, level)


_library = torch.library.Library("torch_paddle", "IMPL", "FuncTorchVmapMode")  # type: ignore[no-untyped-call]
for _name, _position, _rule in [("multinomial", 3, _multinomial), ("bernoulli", 2, _bernoulli)]:
    for _twin in (_name, f"{_name}_unchecked"):
        _library.impl(_twin, functools.partial(_under_vmap, _twin, _position, _rule))  # type: ignore[no-untyped-call]
