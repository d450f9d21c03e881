"""The stream that the current task draws from."""

import contextvars
import dataclasses
import os
from collections.abc import Sequence

import torch

from torch_paddle._replay.watch import watch


@dataclasses.dataclass
class Stream:
    """What one ``replay`` block draws from. While it is paused there is no generator."""

    generator: torch.Generator | None
    process: int = dataclasses.field(default_factory=os.getpid)
    earlier_children: Sequence[object] = ()
    known_faults: int = 0

    def report_faults(self) -> None:
        known, self.known_faults = self.known_faults, watch.faults
        if self.generator is not None and known < watch.faults:
            raise NotImplementedError(
                "replay: torch's default generator was used in a way that Paddle's stream cannot "
                "follow: by a draw in another thread, by torch.manual_seed, or by putting back its "
                "state, as fork_rng and activation checkpointing do. Use the generator that replay "
                "yields, or pause_replay"
            )


# torch keeps modes for each thread, but asyncio's tasks share a thread and leave their blocks in
# any order. So a thread's blocks all enter the same two modes, and the stream goes with the task.
current_stream = contextvars.ContextVar[Stream | None]("stream", default=None)
