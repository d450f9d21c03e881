"""Saves cases with the installed release of Paddle, from 2.6 on, and keeps its results.

Install that release, torch and pytest in an environment of their own. Then run, in tests/:
    PYTHONPATH=.. python -m importing.written.save [CASE...]
"""

import dataclasses
import multiprocessing
import sys
import tempfile
import zlib
from pathlib import Path

# Paddle 2.6 crashes if it is imported before torch, which this module imports.
from support.programs import predictor

from importing import cases
from importing.written.archive import pack


def run(built, folder):
    paddle = predictor(cases.write(built, folder))
    return [(inputs, paddle(*inputs)) for inputs in [built.inputs, *built.others]]


def works(built, call):
    """A child tries it, since Paddle may crash."""
    with tempfile.TemporaryDirectory() as folder:
        alone = dataclasses.replace(built, calls=[call])
        child = multiprocessing.get_context("fork").Process(target=run, args=(alone, Path(folder)))
        child.start()
        child.join()
    if child.exitcode:
        print(f"call {built.calls.index(call)} is left out: this release cannot save or run it")
    return not child.exitcode


def few(trials):
    """The smallest, and as many more as keep the archive small."""

    def size(trial):
        return len(zlib.compress(b"".join(x.numpy().tobytes() for x in trial[1])))

    smallest, *rest = sorted(trials, key=size)
    return [smallest, *(trial for trial in rest if size(trial) < 30_000)]


if __name__ == "__main__":
    for name in sys.argv[1:] or cases.CASES:
        # At a second size, the index_put of Paddle 2.6 gives memory that it never wrote.
        print(name)
        built = cases.build(name, 0 if name == "gathering" else 1)
        built.calls = [call for call in built.calls if works(built, call)]
        with tempfile.TemporaryDirectory() as folder:
            trials = few(run(built, Path(folder)))
            pack(name, Path(folder), trials)
