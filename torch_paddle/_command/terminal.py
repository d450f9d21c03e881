"""What the command writes."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TextIO

NAME = "torch-paddle"


def plain(text: object) -> str:
    """A name from a file could otherwise move the cursor, or forge a line."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def say(line: str, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    print(plain(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """On a terminal, one line shows the step that was last announced, and the seconds so far."""
    stream, start, done, step = sys.stderr, time.monotonic(), threading.Event(), "starting"

    def announce(text: str) -> None:
        nonlocal step
        step = text

    def show() -> None:
        width = 0
        while not done.wait(0.25):
            line = f"{step}... {time.monotonic() - start:.0f} s"
            print(f"\r{line:{width}}", end="", file=stream, flush=True)
            width = len(line)
        print(f"\r{'':{width}}\r", end="", file=stream, flush=True)

    with contextlib.ExitStack() as stack:
        if stream.isatty():
            thread = threading.Thread(target=show, daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(done.set)
        yield announce
