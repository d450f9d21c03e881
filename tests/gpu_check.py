"""Everything that needs a GPU, in order of value. A stage runs even if an earlier one failed."""

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

TESTS = Path(__file__).parent.resolve()
EVERY_KERNEL = [sys.executable, "-m", "support.launch_every_kernel"]
# Each worker holds a CUDA context and torch's compiler.
WORKERS = min(8, len(os.sched_getaffinity(0)))


class Stage(NamedTuple):
    seconds: float
    command: list[str]


def sanitizer(tool):
    # Without the caching allocator, each tensor ends where its allocation does.
    return [
        *["env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", "compute-sanitizer", "--tool", tool],
        *["--error-exitcode", "1", "--kernel-name", "kns=torch_paddle", *EVERY_KERNEL],
    ]


# Without the build, the limits add up to less than ten minutes.
STAGES = {
    "build": Stage(480, [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]),
    "smoke": Stage(30, EVERY_KERNEL),
    "memcheck": Stage(50, sanitizer("memcheck")),
    "racecheck": Stage(70, sanitizer("racecheck")),
    "synccheck": Stage(40, sanitizer("synccheck")),
    # Verbose, so that the log names the failures even if the time runs out.
    "tests": Stage(
        250,
        [
            *["env", "OMP_NUM_THREADS=2", sys.executable, "-m", "pytest", "-v", "--tb=short"],
            *["-n", str(WORKERS), "-m", "cuda and not download", "-o", "faulthandler_timeout=60"],
        ],
    ),
    "timings": Stage(150, [sys.executable, "benchmarks/run.py", "--device", "cuda"]),
}


def run_stage(stage, log):
    """Returns the outcome, as a word."""
    path = os.pathsep.join([str(TESTS.parent), str(TESTS), os.environ.get("PYTHONPATH", "")])
    with log.open("w") as output:
        process = subprocess.Popen(
            stage.command,
            cwd=TESTS.parent,
            env=os.environ | {"PYTHONPATH": path, "PYTHONUNBUFFERED": "1"},
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        return "passed" if process.wait(stage.seconds) == 0 else "FAILED"
    except subprocess.TimeoutExpired:
        return "TIMED OUT"
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)  # with its workers, which would hold the GPU
            process.wait()


def run_stages(stages, folder):
    """Returns whether all passed."""
    folder.mkdir(parents=True, exist_ok=True)
    outcomes, summary = [], []
    for name, stage in stages.items():
        print(f"{name}, for at most {stage.seconds:g} s", flush=True)
        log, start = folder / f"{name}.log", time.monotonic()
        outcomes.append(run_stage(stage, log))
        *_, last = ["", *log.read_text(errors="replace").strip().splitlines()]
        summary.append(f"{name:10}{outcomes[-1]:10}{time.monotonic() - start:4.0f} s  {last[:100]}")
    print(f"\nThe logs are in {folder}.", *summary, sep="\n")
    return set(outcomes) == {"passed"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", help=f"of {', '.join(STAGES)}; by default all")
    parser.add_argument("--logs", type=Path, required=True, help="the folder for the logs")
    parser.add_argument("--seconds", type=float, help="each stage's limit, in place of its own")
    arguments = parser.parse_args()
    if unknown := set(arguments.stages) - set(STAGES):
        parser.error(f"there is no stage {', '.join(unknown)}; choose from {', '.join(STAGES)}")
    chosen = {
        name: stage._replace(seconds=arguments.seconds or stage.seconds)
        for name, stage in STAGES.items()
        if name in (arguments.stages or STAGES)
    }
    sys.exit(0 if run_stages(chosen, arguments.logs) else 1)


if __name__ == "__main__":
    main()
