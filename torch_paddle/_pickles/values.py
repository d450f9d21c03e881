"""Makes tensors and plain containers of a parsed pickle, with work in proportion to its size."""

import collections
import dataclasses
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torch_paddle._pickles.parser import Call, LimitError, Name

MAX_DEPTH = 100
# An attribute of each tensor that was read, which outlasts the dict that holds it.
PADDLE_MARK = "_from_paddle_file"
# Only a hostile file has this many keys with one hash, which would make a dict quadratic.
_MAX_COLLISIONS = 64
_CHUNK = 1 << 20

_NAME_TABLE = "StructuredToParameterName@@"
_SPLIT_TABLE = "UnpackBigParamInfor@@"
_DTYPE_CODE = re.compile(r"b1|[iu][1248]|f[248]|c8|c16|U\d{1,6}")


@dataclasses.dataclass(frozen=True, eq=False)
class NotLoaded:
    """Stands for an entry that is neither an array of numbers nor a plain value."""

    kind: str


def rebuild(parsed: object, size: int) -> object:
    """`size` is that of the pickle, in bytes."""
    return _Builder(size).value(parsed)


def as_tensor(array: np.ndarray[Any, Any]) -> Tensor:
    tensor = torch.from_numpy(array)
    # NumPy has no bfloat16, and Paddle no uint16.
    tensor = tensor.view(torch.bfloat16) if tensor.dtype == torch.uint16 else tensor
    setattr(tensor, PADDLE_MARK, True)
    return tensor


class _Builder:
    def __init__(self, size: int) -> None:
        # A file can refer to one thing many times, so each copy or walk of it is paid for.
        self._budget = 3 * size + 2**16
        # The result and its height, for each record. What the file holds once is rebuilt once.
        self._done: dict[int, tuple[object, int]] = {}
        # The greatest height so far inside each record that is being rebuilt.
        self._heights = [0]

    def value(self, record: Any) -> Any:  # noqa: ANN401
        if not isinstance(record, (Call, Name, list, tuple)):
            return record
        if id(record) not in self._done:
            self._done[id(record)] = NotLoaded("a container that holds itself"), 0
            self._heights.append(0)
            self._check_depth(0)
            result = self._convert(record)
            self._done[id(record)] = result, self._heights.pop() + 1
        result, height = self._done[id(record)]
        self._check_depth(height)
        self._heights[-1] = max(self._heights[-1], height)
        return result

    def _check_depth(self, height: int) -> None:
        if len(self._heights) - 1 + height > MAX_DEPTH:
            raise LimitError(f"nests containers more than {MAX_DEPTH} deep")

    def _spend(self, amount: int) -> None:
        self._budget -= amount
        if self._budget < 0:
            raise LimitError("repeats its contents to more than 3 times its own size")

    def _convert(self, record: Call | Name | list[Any] | tuple[Any, ...]) -> object:
        if isinstance(record, Name):
            return NotLoaded(str(record))
        if not isinstance(record, Call):
            return type(record)([self.value(item) for item in record])
        name = str(record.function) if isinstance(record.function, Name) else "an object"
        match name, record.args:
            case "numpy.core.multiarray._reconstruct", _:
                # This lets go of the file's bytes, so that only one array at a time is held twice.
                (_, shape, kind, is_fortran, data), record.state = record.state, None
                return self._array(data, kind, shape, "F" if is_fortran else "C")
            case "numpy.core.numeric._frombuffer", (data, kind, shape, order, *axes):
                record.args = ()
                array = self._array(data, kind, shape, "F" if order == "F" else "C")
                return (
                    array.permute(axes[0]) if order == "K" and isinstance(array, Tensor) else array
                )
            case "numpy.core.multiarray.scalar", (kind, data) if dtype := _dtype(kind):
                raw = self._bytes(data)
                return np.frombuffer(raw, dtype).item() if len(raw) else ""
            case "numpy.dtype", _ if dtype := _dtype(record):
                return dtype
            # Paddle spells a tensor as tuple((name, array)), or as eval("data", {"data": array}).
            case "builtins.tuple", ((str(), Call() as array),):
                return self.value(array)
            case "builtins.eval", ("data", Call(items=["data", array])):
                return self.value(array)
            case "_codecs.encode" | "builtins.bytes", _:
                return self._bytes(record).tobytes()
            case "builtins.complex", (float() as real, float() as imaginary):
                return complex(real, imaginary)
            case "builtins.set" | "builtins.frozenset", _:
                keys = self._keys(record.args[0] if record.args else record.items)
                return set(keys) if name == "builtins.set" else frozenset(keys)
            case "collections.OrderedDict", (list() as pairs,):  # as Python 2 wrote it
                self._spend(len(pairs))
                return self._mapping(name, [each for key, item in pairs for each in (key, item)])
            case _ if record.is_mapping or name == "collections.OrderedDict":
                return self._mapping(name, record.items)
        return NotLoaded(name)

    def _bytes(self, data: Any) -> np.ndarray[Any, Any]:  # noqa: ANN401
        """Protocol 2 and Python 2 spell bytes as latin1 text."""
        if isinstance(data, Call):
            data = data.args[0] if data.args else b""
        self._spend(len(data))
        raw = np.empty(len(data), np.uint8)
        for start in range(0, len(data), _CHUNK):
            chunk = data[start : start + _CHUNK]
            chunk = chunk.encode("latin1") if isinstance(chunk, str) else chunk
            raw[start : start + _CHUNK] = np.frombuffer(chunk, np.uint8)
        return raw

    def _array(self, data: object, kind: object, shape: Any, order: Any) -> Tensor | NotLoaded:  # noqa: ANN401
        dtype = _dtype(kind)
        if dtype is None or dtype.kind == "U":
            return NotLoaded("a NumPy array that does not hold plain numbers")
        if len(shape) > 64 or not all(type(size) is int and size >= 0 for size in shape):
            raise ValueError("an array has no valid shape")
        array = self._bytes(data).view(dtype).reshape(shape, order=order)
        if not dtype.isnative:
            array = array.byteswap(inplace=True).view(dtype.newbyteorder())
        if dtype.kind == "b":
            # Any byte but 0 and 1 is undefined behaviour in torch's kernels.
            array = np.asarray(array.view(np.uint8) != 0)
        return as_tensor(array)

    def _keys(self, records: list[Any]) -> Iterator[Any]:
        collisions: collections.Counter[int] = collections.Counter()
        for record in records:
            key = self.value(record)
            self._pay_for_hash(key)
            collisions[code := hash(key)] += 1
            if collisions[code] > _MAX_COLLISIONS:
                raise LimitError(f"has more than {_MAX_COLLISIONS} keys with one hash")
            yield key

    def _pay_for_hash(self, key: object) -> None:
        if isinstance(key, (tuple, frozenset)):
            for item in key:
                self._pay_for_hash(item)
        size = key.bit_length() // 8 if isinstance(key, int) else 0
        self._spend(1 + (len(key) if isinstance(key, (str, bytes)) else size) // 256)

    def _mapping(self, name: str, items: list[Any]) -> dict[Any, Any]:
        """Joins split arrays, and drops Paddle's bookkeeping. Any subclass becomes a plain dict."""
        kind = collections.OrderedDict if name == "collections.OrderedDict" else dict
        state = kind(zip(self._keys(items[::2]), map(self.value, items[1::2]), strict=True))
        order = state.pop(_NAME_TABLE, {})
        splits = state.pop(_SPLIT_TABLE, {})
        for key, split in splits.items():
            self._pay_for_hash((key, *split["slices"]))
            parts = [state.pop(part) for part in split["slices"]]
            self._spend(sum(part.nbytes for part in parts))
            if any(part.dtype != parts[0].dtype for part in parts):
                raise ValueError("the parts of a split array have several dtypes")
            state[key] = torch.cat(parts).reshape(split["OriginShape"][:65])
        if splits:  # Splitting moved them to the end, and matching by order needs them back.
            for key in order:
                self._pay_for_hash(key)
                state[key] = state.pop(key)
        return state


def _dtype(record: object) -> np.dtype[Any] | None:
    match record:
        case Call(args=(str() as code, *_), state=(_, "<" | ">" | "|" | "=" as order, *_)):
            return np.dtype(code).newbyteorder(order) if _DTYPE_CODE.fullmatch(code) else None
    return None
