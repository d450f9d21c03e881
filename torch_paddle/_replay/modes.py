"""The two modes that put torch's draws on Paddle's stream.

Dropout reaches the dispatcher as a Bernoulli draw with the wrong mask, so a function mode replaces
it first. A dispatch mode then sees every draw, and serves or refuses it.
"""

import functools
import inspect
import os
import threading
import types
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F  # noqa: N812
from torch.overrides import TorchFunctionMode

from torch_paddle import _torch_private
from torch_paddle._ops.table import OPERATORS, SAMPLERS
from torch_paddle._replay.call_stack import loader_workers, will_be_recomputed
from torch_paddle._replay.layers import replacement_for
from torch_paddle._replay.stream import Stream, current_stream
from torch_paddle._replay.watch import position, watch
from torch_paddle._torch_private import OpOverload, schema

_FACTORIES = ["rand", "randn", "randint"]
_OTHERS = ["randperm", "uniform", "normal", "exponential", "random", "poisson", "multinomial"]
_SERVED_IN_ATEN = {
    *(f"aten::{name}{suffix}" for name in _FACTORIES for suffix in ("", "_like")),
    *(f"aten::{name}{suffix}" for name in [*_OTHERS, "bernoulli"] for suffix in ("", "_")),
}
# The random operators of these namespaces are known to say so in their tags.
_TAGGED_NAMESPACES = {"aten", "prim", "prims", "profiler", "c10d", "torch_paddle"}


class ReplaceLayers(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        # The name of the torch function that the user's code is in.
        self.running = ""
        self._owner = threading.get_ident()
        self._latest: Stream | None = None

    def stream(self) -> Stream | None:
        """Autograd's threads inherit modes but not context, so they get that of ``backward``."""
        if threading.get_ident() == self._owner:
            self._latest = current_stream.get()
        return self._latest

    def __torch_function__(
        self,
        func: Callable[..., Any],
        classes: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:  # noqa: ANN401
        if (stream := self.stream()) and stream.generator is None:
            return func(*args, **kwargs or {})
        if func is F.multi_head_attention_forward:
            with self:  # to see the dropout inside it
                return _run_attention(func, classes, tuple(args), kwargs or {})
        outer, self.running = self.running, getattr(func, "__name__", "")
        try:
            return (replacement_for(func) or func)(*args, **kwargs or {})
        finally:
            self.running = outer


# A mode is handed whatever has this name at the time, which may be another tool's wrapper.
_ATTENTION = inspect.unwrap(F.multi_head_attention_forward)


def _run_copy_of_attention(
    _function: object, _classes: object, args: Sequence[Any], kwargs: dict[str, Any]
) -> object:
    names = _ATTENTION.__globals__ | {"has_torch_function": lambda _: False}
    body = types.FunctionType(_ATTENTION.__code__, names, argdefs=_ATTENTION.__defaults__)
    return body(*args, **kwargs)


# Runs the function without its own hand-over to modes. Before 2.13, torch has no public way to.
_run_attention = getattr(torch.overrides, "redispatch_function", _run_copy_of_attention)


class ServeDraws(_torch_private.TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, functions: ReplaceLayers) -> None:
        super().__init__()
        self.functions = functions

    def __torch_dispatch__(
        self,
        func: OpOverload,
        _types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:  # noqa: ANN401
        kwargs, stream = kwargs or {}, self.functions.stream()
        if stream and stream.generator is None:
            return func(*args, **kwargs)
        if (
            stream
            and schema(func).name == _torch_private.PROFILER_RANGE
            and "DataLoader" in args[0]
        ):
            _refuse_unwatched_workers(stream)
        if func.namespace not in _TAGGED_NAMESPACES:
            return _run_unless_it_draws(func, args, kwargs)
        if torch.Tag.nondeterministic_seeded not in func.tags:
            return func(*args, **kwargs)
        # Only in inference mode does an operator that is made of others get here whole.
        if func in OPERATORS:
            with self:
                if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
                    return result
        if not _draws(func, args, kwargs):
            return func(*args, **kwargs)
        name, caller = schema(func).name, self.functions.running
        if stream is None:
            raise NotImplementedError(
                f"replay: {caller or name} draws in an asyncio task while another task's replay "
                "is open. Give this task a replay of its own, or pause_replay"
            )
        if func in OPERATORS and (reason := OPERATORS[func].refusals.get("replay")):
            raise NotImplementedError(
                f"replay: {OPERATORS[func].name} cannot be replayed: {reason}"
            )
        if os.getpid() != stream.process:
            raise NotImplementedError(
                f"replay: {caller or name} runs in a forked process, such as a DataLoader's "
                "worker, where it would repeat the other processes' numbers"
            )
        if func is torch.ops.aten.random_.default:
            raise NotImplementedError(
                "replay: random_ without bounds has no counterpart in Paddle's stream. If it seeds "
                "a DataLoader or a sampler, use pause_replay or pass generator=torch.Generator()"
            )
        # Hand-written checkpointing shows only when its backward builds a graph again.
        if will_be_recomputed() or (caller in ("backward", "grad") and torch.is_grad_enabled()):
            raise NotImplementedError(
                f"replay: {caller or name} is under activation checkpointing, which would "
                "recompute it with other random numbers"
            )
        # Unless the user asked for it, a Bernoulli draw is a dropout that could not be replaced.
        is_hidden_dropout = name.startswith("aten::bernoulli") and "bernoulli" not in caller
        # TorchScript inlines gumbel_softmax, whose noise Paddle makes in another way.
        may_be_gumbel = name.startswith("aten::exponential") and not caller
        is_served = name in _SERVED_IN_ATEN or func in SAMPLERS
        if not is_served or is_hidden_dropout or may_be_gumbel:
            raise NotImplementedError(
                f"replay: {caller or 'TorchScript or compiled code'} draws random numbers ({name}) "
                "in a way that has no counterpart in Paddle's stream"
            )
        watch.step()
        stream.report_faults()
        # torch's default generator may have been passed by position.
        args = [arg for arg in args if not isinstance(arg, torch.Generator)]
        return _with_generator(func)(*args, **kwargs | {"generator": stream.generator})


def _refuse_unwatched_workers(stream: Stream) -> None:
    """Only a worker that was forked inside the block has the modes, and can refuse its draws."""
    for worker in loader_workers():
        if worker in stream.earlier_children or worker._popen.method != "fork":  # type: ignore[attr-defined]
            raise NotImplementedError(
                "replay: this DataLoader's workers were spawned, or started before replay, so they "
                "would draw torch's own numbers unseen. Take the batch under pause_replay, or use "
                "num_workers=0"
            )


def _run_unless_it_draws(func: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> object:
    """No mode sees inside another library's operator, so a draw shows only afterwards."""
    before = position()
    result = func(*args, **kwargs)
    if before != position():
        watch.forgive()
        raise NotImplementedError(f"replay: {schema(func).name} draws torch's own random numbers")
    return result


def _is_default(generator: torch.Generator | None) -> bool:
    """The dispatcher wraps a generator anew, so identity does not tell."""
    defaults = [torch.default_generator, *torch.cuda.default_generators]
    address = _torch_private.generator_address
    return generator is None or address(generator) in map(address, defaults)


def _draws(func: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether this call would use torch's default generator."""
    name = schema(func).name
    if name in _torch_private.FALSELY_RANDOM or name.endswith("_backward"):
        return False
    given = {argument.name: argument.default_value for argument in schema(func).arguments}
    given |= dict(zip(given, args, strict=False)) | kwargs
    has_key = func in SAMPLERS and SAMPLERS[func].key(args) is not None
    switches = [
        "dropout_p",
        "dropout",
        "train",
        "training",
        *["p"] * ("dropout" in name and func not in OPERATORS),
    ]
    is_off = any(given.get(switch) == 0 for switch in switches)
    return _is_default(given.get("generator")) and not has_key and not is_off


@functools.cache
def _with_generator(func: OpOverload) -> OpOverload:
    """The overload that has the same arguments and a generator."""

    def arguments(op: OpOverload) -> set[tuple[str, str]]:
        return {(argument.name, str(argument.type)) for argument in schema(op).arguments}

    wanted = arguments(func) | {("generator", "Optional[Generator]")}
    packet = func.overloadpacket
    overloads: list[OpOverload] = [func, *(getattr(packet, name) for name in packet.overloads())]
    return next(op for op in overloads if arguments(op) == wanted)
