"""Runs torch code on Paddle's random stream.

Two modes share the work. Dropout reaches the dispatcher as a Bernoulli draw with the wrong mask, so
a function mode replaces it first. A dispatch mode then sees every draw, and serves or refuses it.
"""

import contextlib
import functools
import inspect
import os
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, SupportsIndex

import torch
import torch.nn.functional as F  # noqa: N812
import torch.utils.checkpoint
from torch._ops import OpOverload
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from torch_paddle._operators import SAMPLERS
from torch_paddle._porting.layers import REPLACEMENTS
from torch_paddle._random import paddle_generator

_FACTORIES = ["rand", "randn", "randint"]
_OTHERS = ["randperm", "uniform", "normal", "exponential", "random", "poisson", "multinomial"]
_SERVED = {
    *(f"aten::{name}{suffix}" for name in _FACTORIES for suffix in ("", "_like")),
    *(f"aten::{name}{suffix}" for name in [*_OTHERS, "bernoulli"] for suffix in ("", "_")),
    *(op._schema.name for op in SAMPLERS),
}
# Whose random operators are known to say so in their tags.
_TAGGED_NAMESPACES = {"aten", "prim", "prims", "profiler", "c10d", "torch_paddle"}
# Tagged as random, but they draw nothing.
_HARMLESS = {"aten::_fused_sdp_choice", "aten::_nested_tensor_softmax_with_shape"}


@contextlib.contextmanager
def replay(seed: SupportsIndex) -> Iterator[torch.Generator]:
    """Make eager torch code in this thread draw what Paddle draws after ``paddle.seed(seed)``.

    A call with its own generator or key keeps it. A random operator that cannot be replayed raises
    ``NotImplementedError``.

    Yields:
        The :func:`paddle_generator` that is drawn from.
    """
    generator = paddle_generator(seed)
    functions = _ReplaceLayers()
    with _ServeDraws(generator, functions), functions:
        yield generator
    # Making a generator checks that no library has taken a route to the stream in the meantime.
    paddle_generator(seed)


class _ReplaceLayers(TorchFunctionMode):
    # The name of the torch function that the user's code is in.
    running = ""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        classes: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:  # noqa: ANN401
        if func is F.multi_head_attention_forward:
            with self:  # to see the dropout inside it
                return _run_body(func, classes, tuple(args), kwargs or {})
        outer, self.running = self.running, getattr(func, "__name__", "")
        try:
            function: Callable[..., Any] = REPLACEMENTS.get(func, func)
            return function(*args, **kwargs or {})
        finally:
            self.running = outer


def _run_copy_of_body(
    function: Callable[..., Any], _classes: object, args: Sequence[Any], kwargs: dict[str, Any]
) -> object:
    names = function.__globals__ | {"has_torch_function": lambda _: False}
    body = types.FunctionType(function.__code__, names, argdefs=function.__defaults__)
    return body(*args, **kwargs)


# Runs a function without its own hand-over to modes. Before 2.13, torch has no public way to.
_run_body = getattr(torch.overrides, "redispatch_function", _run_copy_of_body)


class _ServeDraws(TorchDispatchMode):
    def __init__(self, generator: torch.Generator, functions: _ReplaceLayers) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._generator = generator
        self._functions = functions
        self._process = os.getpid()

    def __torch_dispatch__(
        self,
        func: OpOverload,
        _types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:  # noqa: ANN401
        kwargs = kwargs or {}
        if func.namespace not in _TAGGED_NAMESPACES:
            return _run_unless_it_draws(func, args, kwargs)
        if torch.Tag.nondeterministic_seeded not in func.tags or not _draws(func, args, kwargs):
            return func(*args, **kwargs)
        name, caller = func._schema.name, self._functions.running
        # Only in inference mode does an operator that is made of a sampler get here whole.
        if func.namespace == "torch_paddle" and func not in SAMPLERS:
            with self:
                return func.decompose(*args, **kwargs)
        if func in SAMPLERS and (reason := SAMPLERS[func].refusals.get("replay")):
            raise NotImplementedError(f"replay: {SAMPLERS[func].name} cannot be replayed: {reason}")
        if os.getpid() != self._process:
            raise NotImplementedError(
                f"replay: {caller or name} runs in a forked process, such as a DataLoader's "
                "worker, where it would repeat the other processes' numbers"
            )
        if name == "aten::random_" and func._overloadname == "default":
            raise NotImplementedError(
                "replay: random_ without bounds has no counterpart in Paddle's stream. If it seeds "
                "a DataLoader or a sampler, pass that generator=torch.Generator()"
            )
        if _is_in_checkpoint():
            raise NotImplementedError(
                f"replay: {caller or name} is under activation checkpointing, which would "
                "recompute it with other random numbers"
            )
        # Unless the user asked for it, a Bernoulli draw is a dropout that could not be replaced.
        is_hidden_dropout = name.startswith("aten::bernoulli") and "bernoulli" not in caller
        if name not in _SERVED or is_hidden_dropout:
            raise NotImplementedError(
                f"replay: {caller or 'TorchScript or compiled code'} draws random numbers ({name}) "
                "in a way that has no counterpart in Paddle's stream"
            )
        return _with_generator(func)(*args, **kwargs | {"generator": self._generator})


def _run_unless_it_draws(func: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> object:
    """No mode sees inside another library's operator, so a draw shows only afterwards."""
    before = torch.get_rng_state()
    result = func(*args, **kwargs)
    if not torch.equal(before, torch.get_rng_state()):
        raise NotImplementedError(f"replay: {func._schema.name} draws torch's own random numbers")
    return result


def _draws(func: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether this call would use torch's default generator."""
    schema = func._schema
    if schema.name in _HARMLESS or schema.name.endswith("_backward"):
        return False
    given = {argument.name: argument.default_value for argument in schema.arguments}
    given |= dict(zip(given, args, strict=False)) | kwargs
    has_key = func in SAMPLERS and SAMPLERS[func].key(args) is not None
    switches = ["dropout_p", "dropout", "train", "training", *["p"] * ("dropout" in schema.name)]
    is_off = any(given.get(switch) == 0 for switch in switches)
    return given.get("generator") is None and not has_key and not is_off


@functools.cache
def _with_generator(func: OpOverload) -> OpOverload:
    """The overload that has the same arguments and a generator."""

    def arguments(op: OpOverload) -> set[tuple[str, str]]:
        return {(argument.name, str(argument.type)) for argument in op._schema.arguments}

    wanted = arguments(func) | {("generator", "Optional[Generator]")}
    packet = func.overloadpacket
    overloads: list[OpOverload] = [func, *(getattr(packet, name) for name in packet.overloads())]
    return next(op for op in overloads if arguments(op) == wanted)


def _is_in_checkpoint() -> bool:
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals is not vars(torch.utils.checkpoint):
        frame = frame.f_back
    return frame is not None
