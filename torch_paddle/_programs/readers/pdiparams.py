"""Reads .pdiparams: tensors back to back, in the order of their sorted names."""

import math
import struct
from typing import IO

import torch

from torch_paddle._programs.program import RefusalError, Variable, quoted
from torch_paddle._programs.readers import schema

# A version, the number of levels of detail, another version, and the description's length.
_HEADER = struct.Struct("<IQIi")
_MAX_DESCRIPTION = 1024
_MISMATCH = "holds another model's weights"


def _fits(declared: Variable, dtype: torch.dtype, shape: tuple[int, ...]) -> bool:
    """Paddle's quantisers store levels and scales without declaring them anew."""
    are_levels = dtype == torch.int8 and declared.dtype == torch.float32
    sides = [[size for size in each if size != 1] for each in (shape, declared.shape)]
    is_same_vector = sides[0] == sides[1] and len(declared.shape) <= 1
    return (dtype == declared.dtype or are_levels) and (shape == declared.shape or is_same_vector)


def read(file: IO[bytes], size: int, weights: dict[str, Variable]) -> None:
    """Gives each of the sorted weights its tensor. The program's types are the only check."""

    def reserve(count: int, name: str) -> int:
        if count > size - file.tell():
            raise RefusalError(
                f"is truncated, or {_MISMATCH}: it ends before all of {quoted(name)}"
            )
        return count

    for name, variable in weights.items():
        *versions, length = _HEADER.unpack(file.read(reserve(_HEADER.size, name)))
        if any(versions) or not 0 < length <= _MAX_DESCRIPTION:
            raise RefusalError(f"is damaged or has a newer format: no tensor starts {quoted(name)}")
        found = schema.parse("TensorDesc", file.read(reserve(length, name)))
        dtype, shape = schema.dtype_of(found.data_type), tuple(found.dims)
        if not _fits(variable, dtype, shape):
            raise RefusalError(
                f"{_MISMATCH}: the program declares {quoted(name)} as {variable.dtype} of shape "
                f"{list(variable.shape)}, but the file has {dtype} of shape {quoted(list(shape))}"
            )
        count = reserve(math.prod(shape) * dtype.itemsize, name)
        raw = torch.empty(count, dtype=torch.uint8, device="cpu")
        if file.readinto(raw.numpy().data) != count:  # type: ignore[attr-defined]
            raise EOFError(name)
        assert variable.weight is not None
        # Any byte but 0 and 1 in a bool is undefined behaviour in torch's kernels.
        values = raw != 0 if dtype == torch.bool else raw.view(dtype)
        variable.weight.tensor = values.reshape(variable.shape).to(variable.dtype).detach()  # type: ignore[arg-type]
    if file.tell() != size:
        raise RefusalError(f"{_MISMATCH}: it has more than the program's {len(weights)} tensors")
