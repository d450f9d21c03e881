"""Copies tensors between Paddle and torch, bit for bit. Paddle is imported only on use."""

import importlib
from typing import Any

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
        raise ModuleNotFoundError(
            "this needs Paddle: pip install 'torch_paddle[paddle]'"
        ) from error


def dtype_name(dtype: object) -> str:
    return str(dtype).partition(".")[2]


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
