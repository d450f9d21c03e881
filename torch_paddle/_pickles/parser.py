"""Parses a pickle into inert records.

Python's own unpickler calls what the file names, hashes what it holds and allocates what it
declares, and a few bytes can make any of those crash or hang. This does none of them.
"""

import dataclasses
import os
import pickletools
from typing import IO, Any

MAX_OPCODES = 2**23
MAX_CONTAINERS = 2**21


class LimitError(Exception):
    """The message completes "the file ..."."""


@dataclasses.dataclass(eq=False, slots=True)
class Name:
    """A class or a function."""

    module: str
    name: str

    def __str__(self) -> str:
        module = "builtins" if self.module == "__builtin__" else self.module[:100]
        return f"{module.replace('numpy._core.', 'numpy.core.')}.{self.name[:100]}"


@dataclasses.dataclass(eq=False, slots=True)
class Call:
    """An object as the pickle describes it. A dict's keys and values take turns in `items`."""

    function: Any
    args: Any = ()
    state: Any = None
    items: list[Any] = dataclasses.field(default_factory=list)
    is_mapping: bool = False


_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_TUPLE_SIZES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_DICT, _SET, _FROZENSET = (Name("builtins", kind) for kind in ("dict", "set", "frozenset"))
# Each of these pushes its argument.
_LITERALS = {
    opcode.name
    for opcode in pickletools.opcodes
    if opcode.arg
    and not opcode.stack_before
    and opcode.stack_after not in ([], [pickletools.anyobject])
}


class _BoundedFile:
    """Refuses a declared size that the rest of the file cannot hold, before it is allocated."""

    def __init__(self, file: IO[bytes]) -> None:
        start = file.tell()
        self.size = file.seek(0, os.SEEK_END) - start
        file.seek(start)
        self._file, self.readline = file, file.readline

    def read(self, count: int) -> bytes:
        if count > self.size:
            raise ValueError(f"it declares {count} bytes, and has {self.size}")
        return self._file.read(count)


def parse(file: IO[bytes]) -> tuple[object, int]:
    """Gives the pickled value, and the number of bytes that it took."""
    start, machine = file.tell(), _Machine()
    for count, (opcode, argument, _) in enumerate(pickletools.genops(_BoundedFile(file))):  # type: ignore[arg-type]
        if count == MAX_OPCODES:
            raise LimitError(f"has more than {MAX_OPCODES} pickle instructions")
        if opcode.name in _LITERALS:
            machine.stack.append(argument)
        else:
            machine.run(opcode.name, argument)
    return machine.stack.pop(), file.tell() - start


class _Machine:
    def __init__(self) -> None:
        self.stack: list[Any] = []
        self._outer: list[list[Any]] = []
        self._memo: list[Any] = []
        self._containers = 0

    def run(self, opcode: str, argument: Any) -> None:  # noqa: ANN401
        stack = self.stack
        match opcode:
            case "MEMOIZE":
                self._memo.append(stack[-1])
            case "BINPUT" | "LONG_BINPUT" | "PUT":
                # Every pickler counts its slots up from 0, or in Python 2 from 1.
                if not 0 <= argument <= len(self._memo) + 1:
                    raise ValueError(f"it uses memo slot {argument} of {len(self._memo)}")
                self._memo += [None] * (argument + 1 - len(self._memo))
                self._memo[argument] = stack[-1]
            case "BINGET" | "LONG_BINGET" | "GET":
                stack.append(self._memo[argument])
            case "APPEND":
                self._add(self._take(1), is_mapping=False)
            case "SETITEM":
                self._add(self._take(2), is_mapping=True)
            case "APPENDS" | "ADDITEMS" | "SETITEMS":
                self._add(self._to_mark(), is_mapping=opcode == "SETITEMS")
            case "BUILD":
                state = stack.pop()
                stack[-1].state = state
            case "DUP":
                stack.append(stack[-1])
            case "POP" if stack:
                stack.pop()
            case "POP" | "POP_MARK":
                self._to_mark()
            case "PROTO" | "FRAME" | "STOP" | "READONLY_BUFFER":
                pass
            case _ if opcode in _CONSTANTS:
                stack.append(_CONSTANTS[opcode])
            case "MARK":
                self._count_container()
                self._outer.append(stack)
                self.stack = []
            case _:
                self._count_container()
                made = self._make(opcode, argument)
                self.stack.append(made)

    def _make(self, opcode: str, argument: Any) -> object:  # noqa: ANN401
        match opcode:
            case "TUPLE":
                return tuple(self._to_mark())
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                return tuple(self._take(_TUPLE_SIZES[opcode]))
            case "EMPTY_LIST":
                return []
            case "EMPTY_DICT":
                return Call(_DICT, is_mapping=True)
            case "EMPTY_SET":
                return Call(_SET)
            case "FROZENSET":
                return Call(_FROZENSET, items=self._to_mark())
            case "GLOBAL":
                return Name(*argument.split(" ", 1))
            case "STACK_GLOBAL" if all(type(part) is str for part in self.stack[-2:]):
                return Name(*self._take(2))
            case "REDUCE" | "NEWOBJ":
                return Call(*self._take(2))
            case "NEWOBJ_EX":
                return Call(*self._take(3)[:2])
            case "OBJ":
                return Call(self._to_mark()[0])
        raise ValueError(f"it has the instruction {opcode}, which paddle.save never writes")

    def _count_container(self) -> None:
        self._containers += 1
        if self._containers > MAX_CONTAINERS:
            raise LimitError(f"has more than {MAX_CONTAINERS} containers and objects")

    def _take(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _to_mark(self) -> list[Any]:
        items, self.stack = self.stack, self._outer.pop()
        return items

    def _add(self, items: list[Any], is_mapping: bool) -> None:
        target = self.stack[-1]
        if isinstance(target, list) and not is_mapping:
            target += items
        else:
            target.items += items
            target.is_mapping |= is_mapping
