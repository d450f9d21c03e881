"""Inputs and helpers that several test files share."""

import ctypes
import gc
import importlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import torch

import torch_paddle
from torch_paddle._ops.library import is_loaded

TESTS = Path(__file__).parents[1]
ROOT = TESTS.parent
LIBRARY = Path(torch_paddle.cmake_prefix_path) / "lib" / "libtorch_paddle.so"
BUILT_WITH_CUDA = is_loaded and bool(
    json.loads(LIBRARY.with_name("build_info.json").read_text())["cuda"]
)

_PR_SET_THP_DISABLE = 41

# For a module that a GPU machine may lack, but CI must not.
require = importlib.import_module if os.environ.get("CI") else pytest.importorskip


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


def mark_torchscript(conversions):
    needing = {"script", "trace", "freeze"}
    return [pytest.param(c, marks=[pytest.mark.torchscript] * (c in needing)) for c in conversions]


def output_of(*command, stderr=subprocess.PIPE, **options):
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=stderr, text=True, check=False, **options
    )
    assert done.returncode == 0, f"{done.stdout}{done.stderr or ''}"
    return done.stdout


def run_python(code, cwd=TESTS, **environment):
    """Runs `code` in a new interpreter and returns what it printed."""
    # Collecting garbage takes a third of the time to import torch and to exit.
    code = f"import atexit, gc; gc.set_threshold(50_000); atexit.register(gc.freeze)\n{code}"
    return output_of(sys.executable, "-c", code, cwd=cwd, env=os.environ | environment).strip()


def peak_memory(call):
    """By how many bytes the process grows during `call`."""

    def resident(field):
        status = Path("/proc/self/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024

    # Memory that the allocator has kept would be used again unseen, and garbage freed meanwhile
    # would hide some. Huge pages would round the growth up.
    gc.collect()
    libc = ctypes.CDLL(None)
    libc.malloc_trim(0)
    libc.prctl(_PR_SET_THP_DISABLE, 1, 0, 0, 0)
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    call()
    return resident("VmHWM") - before


def run_capped(*functions):
    """Runs them in a new process, which is ended if it grows by 512 MiB or seems to hang."""
    calls = "".join(
        f"__import__({f.__module__!r}, fromlist='_').{f.__name__}()\n" for f in functions
    )
    run_python(
        f"import resource, {functions[0].__module__}\n"
        "size = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()\n"
        "resource.setrlimit(resource.RLIMIT_AS, (size + 2**29,) * 2)\n"
        "resource.setrlimit(resource.RLIMIT_CPU, (120, 120))\n" + calls,
        OMP_NUM_THREADS="1",
        # A fixed threshold makes malloc return each large block, so the size shows what is in use.
        MALLOC_MMAP_THRESHOLD_=str(2**17),
    )
