"""Copies tensors between Paddle and torch, bit for bit. Paddle is imported only on use."""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

# NumPy lacks these, so they travel as integers of their size.
_CARRIERS = {
    torch.bfloat16: torch.int16,
    torch.float8_e4m3fn: torch.int8,
    torch.float8_e5m2: torch.int8,
}


def import_paddle() -> Any:  # noqa: ANN401
    try:
        return importlib.import_module("paddle")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("this needs Paddle: pip install paddlepaddle") from error


@contextlib.contextmanager
def paddle_seeded(seed: int) -> Iterator[None]:
    paddle = import_paddle()
    state = paddle.get_rng_state()
    paddle.seed(seed)
    try:
        yield
    finally:
        paddle.set_rng_state(state)


def is_differentiable(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def dtype_name(dtype: object) -> str:
    return str(dtype).partition(".")[2]


def is_tensor(value: object) -> bool:
    """Of torch, NumPy or Paddle."""
    paddle = sys.modules.get("paddle")
    return isinstance(value, (Tensor, np.ndarray, paddle.Tensor if paddle else Tensor))


def as_torch(value: Any) -> Tensor:  # noqa: ANN401
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value.astype(value.dtype.newbyteorder("="), order="C"))
    return value if isinstance(value, Tensor) else to_torch(value)


def to_paddle(tensor: Tensor) -> Any:  # noqa: ANN401
    """On the CPU, whose random stream is the one that can be replayed."""
    paddle = import_paddle()
    place, name = paddle.CPUPlace(), dtype_name(tensor.dtype)
    tensor = tensor.detach().contiguous()
    if tensor.dtype not in _CARRIERS:
        return paddle.to_tensor(tensor.numpy(force=True), place=place)
    if tensor.numel() == 0:
        return paddle.to_tensor(tensor.float().numpy(force=True), place=place).cast(name)
    bits = tensor.flatten().view(_CARRIERS[tensor.dtype]).numpy(force=True)
    return paddle.to_tensor(bits, place=place).view(name).reshape(tensor.shape).clone()


def to_torch(tensor: Any) -> Tensor:  # noqa: ANN401
    dtype = getattr(torch, dtype_name(tensor.dtype))
    array = tensor.numpy().copy()
    if dtype not in _CARRIERS:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(dtype_name(_CARRIERS[dtype]))).view(dtype)
