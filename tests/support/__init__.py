"""Inputs and helpers that several test files share."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import torch

TESTS = Path(__file__).parents[1]
ROOT = TESTS.parent


class Regime(NamedTuple):
    categories: int
    samples: int
    replacement: bool

    def __str__(self):
        return f"{self.samples}-of-{self.categories}-{'with' if self.replacement else 'without'}"


# One for each sampler and kernel that a shape can select.
REGIMES = [
    Regime(20, 1, False),
    Regime(200, 3, True),
    Regime(5, 300, True),
    Regime(100, 300, True),
    Regime(3001, 1, False),
    Regime(30001, 100, True),
    Regime(3001, 2000, True),
    Regime(40, 6, False),
    Regime(3001, 200, False),
    Regime(20, 11, False),
    Regime(3001, 1000, False),
]


def fixed_weights(*shape, dtype=torch.float32):
    """Positive, uneven and at most 1. They come from integers, so no torch release changes them."""
    index = torch.arange(torch.Size(shape).numel()).reshape(shape)
    mixed = (index * 2654435761 + 12345) % 1000003
    return ((mixed % 997 + 24).double() / 1021 / 2 ** (mixed % 9)).to(dtype)


def run_python(code, cwd=TESTS, **environment):
    """Runs `code` in a new interpreter and returns what it printed."""
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
