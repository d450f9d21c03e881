"""The blocks inside which torch code is on Paddle's random stream, or off it."""

import contextlib
import multiprocessing
import threading
from collections.abc import Iterator
from typing import SupportsIndex

import torch

from torch_paddle._integrations.python_state import register_query
from torch_paddle._ops import library
from torch_paddle._random import paddle_generator
from torch_paddle._replay.stream import Stream, current_stream
from torch_paddle._replay.watch import watch

_thread = threading.local()


@contextlib.contextmanager
def replay(seed: SupportsIndex) -> Iterator[torch.Generator]:
    """Make eager torch code in this thread draw what Paddle draws after ``paddle.seed(seed)``.

    A call with its own generator or key keeps it. A random operator that cannot be replayed raises
    ``NotImplementedError``. So does any other use of torch's default generator, at the latest when
    the block ends.

    Yields:
        The :func:`paddle_generator` that is drawn from.
    """
    if not library.is_loaded:
        library.refuse("replay")
    # The modes derive from a private class of torch, so only replay may depend on loading them.
    from torch_paddle._replay import modes

    generator = paddle_generator(seed)
    if not hasattr(_thread, "draws"):
        _thread.draws = modes.ServeDraws(modes.ReplaceLayers())
    stream = Stream(generator, earlier_children=multiprocessing.active_children())
    with _drawing_from(stream), _thread.draws, _thread.draws.functions:
        yield generator
    stream.report_faults()


@contextlib.contextmanager
def pause_replay() -> Iterator[None]:
    """Step off Paddle's stream for a block, such as data loading, that Paddle does not draw for.

    Inside it torch draws its own numbers, and nothing is refused. Outside :func:`replay` it does
    nothing.
    """
    with _drawing_from(Stream(None)):
        yield


@contextlib.contextmanager
def _drawing_from(stream: Stream) -> Iterator[None]:
    outer = current_stream.get()
    replays = int(stream.generator is not None)
    # A block takes the place of the pause that it is inside.
    pauses = 1 - replays - (outer is not None and outer.generator is None)
    watch.count(replays, pauses)
    stream.known_faults = watch.faults
    current_stream.set(stream)
    try:
        yield
    finally:
        current_stream.set(outer)
        watch.count(-replays, -pauses)


def _is_replaying() -> bool:
    stream = current_stream.get()
    return stream is not None and stream.generator is not None


register_query("is_replaying", _is_replaying)
