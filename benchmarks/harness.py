"""Times several implementations of one job against each other."""

import ctypes
import importlib.util
import multiprocessing
import random
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

import torch

Call = Callable[[], object]

OURS = "torch_paddle"
TIME_CAP = 3.0
THREADS = 2
ROUNDS = 15
_ROUND_SECONDS = 0.02
_WARM_UP_CALLS = 12


@dataclass(frozen=True)
class Job:
    """One row of a table. ``prepare`` makes the inputs and returns a call per implementation."""

    name: str
    prepare: Callable[[], dict[str, Call]]
    # If set, the README has the job too, in these words.
    headline: str | None = None
    # Implementations that may need hours, and are first tried where they can be stopped.
    capped: tuple[str, ...] = ()


@dataclass
class Result:
    name: str
    headline: str | None
    # Seconds per call. Infinity stands for more than TIME_CAP.
    seconds: dict[str, float] = field(default_factory=dict)

    def ratio(self, peer: str) -> float:
        return self.seconds[peer] / self.seconds[OURS]


def shape_text(shape: tuple[int, ...]) -> str:
    return " x ".join(f"{size:,}" for size in shape)


def paddle_or_none() -> ModuleType | None:
    """GPU machines may have no Paddle."""
    return importlib.import_module("paddle") if importlib.util.find_spec("paddle") else None


def _finishes_in_time(call: Call) -> bool:
    child = multiprocessing.get_context("fork").Process(target=call)
    child.start()
    child.join(TIME_CAP)
    finished = not child.is_alive()
    child.kill()
    child.join()
    return finished


def wait_until_idle() -> None:
    """Each library's threads spin for a while after a call, and would slow the next library."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def _time_calls(call: Call, count: int, device: str) -> float:
    synchronize = torch.get_device_module(device).synchronize
    synchronize()
    start = time.perf_counter()
    for _ in range(count):
        call()
    synchronize()
    return (time.perf_counter() - start) / count


def count_calls(call: Call, device: str = "cpu") -> int:
    """How many fill a round."""
    call()  # The first call may import modules.
    warm = _time_calls(call, 1, device)
    if warm < _ROUND_SECONDS:
        warm = min(_time_calls(call, 1, device) for _ in range(_WARM_UP_CALLS))
    return max(1, int(_ROUND_SECONDS / warm))


def time_round(call: Call, count: int, device: str = "cpu") -> float:
    wait_until_idle()
    # Wakes the threads, refills the caches, and lets malloc settle on one block.
    for _ in range(_WARM_UP_CALLS if count > 1 else 0):
        call()
    return _time_calls(call, count, device)


def measure(job: Job, device: str = "cpu", only: tuple[str, ...] | None = None) -> Result:
    """The median over rounds in which the implementations take turns, in a shuffled order."""
    calls = {name: call for name, call in job.prepare().items() if only is None or name in only}
    result = Result(job.name, job.headline, dict.fromkeys(calls, float("inf")))
    counts = {}
    for name, call in calls.items():
        if name not in job.capped or _finishes_in_time(call):
            counts[name] = count_calls(call, device)
    samples: dict[str, list[float]] = {name: [] for name in counts}
    shuffler = random.Random(0)
    for _ in range(ROUNDS):
        for name, count in shuffler.sample([*counts.items()], len(counts)):
            if sum(samples[name]) < TIME_CAP / 2:
                samples[name].append(time_round(calls[name], count, device))
    result.seconds.update({name: statistics.median(times) for name, times in samples.items()})
    return result


def proc_field(file: str, name: str) -> str:
    return re.findall(rf"^{name}\s*:\s*(.*)", Path(file).read_text(), re.MULTILINE)[0]


def peak_bytes(call: Call) -> int:
    """How far one call raises the peak resident size, its result included."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = int(proc_field("/proc/self/status", "VmRSS").split()[0])
    result = call()
    peak = int(proc_field("/proc/self/status", "VmHWM").split()[0])
    del result
    return 1024 * max(peak - before, 0)
