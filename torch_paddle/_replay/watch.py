"""Notices uses of torch's default generators that no mode sees.

While a replay is open, nothing should move them. The CPU's is moved on by one step for each
replayed draw, so that putting back an earlier state shows too, and is itself put back at the end.
"""

import os
import threading

import torch
from torch import Tensor


def position() -> tuple[bytes, int]:
    # A CUDA generator cannot be read during graph capture.
    is_readable = torch.cuda.is_initialized() and not torch.cuda.is_current_stream_capturing()  # type: ignore[no-untyped-call]
    offsets = [g.get_offset() for g in torch.cuda.default_generators] if is_readable else []
    return torch.default_generator.get_state().numpy().tobytes(), sum(offsets)


class Watch:
    """There is one for the process, because the generators are shared by its threads."""

    def __init__(self) -> None:
        self.reset()
        # The modes let a draw from this pass, where they would serve one from the default.
        self._scratch = torch.Generator()

    def reset(self) -> None:
        self.faults = 0
        self._lock = threading.RLock()
        self._replays = self._pauses = 0
        # The user's state and the position that it was left in, while nothing may draw.
        self._held: tuple[Tensor, tuple[bytes, int]] | None = None

    def count(self, replays: int, pauses: int) -> None:
        """Adds to the numbers of open blocks. torch may draw while any is paused."""
        with self._lock:
            if self._held is not None:
                torch.default_generator.set_state(self._release())
            self._replays += replays
            self._pauses += pauses
            if self._replays > 0 and self._pauses <= 0:
                self._hold(torch.default_generator.get_state())

    def step(self) -> None:
        with self._lock:
            if self._held is not None:
                self._hold(self._release())

    def forgive(self) -> None:
        """Accepts a move that has been reported already."""
        with self._lock:
            if self._held is not None:
                self._hold(torch.default_generator.get_state())

    def _release(self) -> Tensor:
        """The state that the user should find."""
        held, self._held = self._held, None
        if held is not None and held[1] == position():
            return held[0]
        self.faults += held is not None
        return torch.default_generator.get_state()

    def _hold(self, state: Tensor) -> None:
        self._scratch.set_state(torch.default_generator.get_state())
        torch.rand((), generator=self._scratch, device="cpu")
        torch.default_generator.set_state(self._scratch.get_state())
        self._held = state, position()


watch = Watch()
if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=watch.reset)
