"""Times torch_paddle beside torch, Paddle and NumPy."""

import argparse
import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import converting
import decoding
import generation
import imported
import layers
import linalg
import logits
import nms
import numpy as np
import policies
import replay
import report
import sampling
import sweep
import tensors
import torch
from harness import OURS, THREADS, Job, Result, measure, paddle_or_none, peak_bytes, proc_field

DOCS = Path(__file__).parents[1] / "docs"
README = DOCS.parent / "README.md"
SUITES = {
    "logits": logits,
    "decoding": decoding,
    "policies": policies,
    "generation": generation,
    "sampling": sampling,
    "layers": layers,
    "linalg": linalg,
    "tensors": tensors,
    "replay": replay,
    "imported": imported,
    "converted": converting,
    "nms": nms,
}


def describe_machine(device: str) -> str:
    if device == "cuda":
        return f"{torch.cuda.get_device_name()}; torch {torch.__version__}; `check=False`."
    paddle = paddle_or_none()
    return (
        f"{proc_field('/proc/cpuinfo', 'model name')} (family "
        f"{proc_field('/proc/cpuinfo', 'cpu family')}), {torch.backends.cpu.get_cpu_capability()}, "
        f"{THREADS} threads; torch {torch.__version__}, NumPy {np.__version__}"
        f"{f', Paddle {paddle.__version__}' if paddle else ''}."
    )


def our_times() -> dict[str, float]:
    # The other jobs spend their time in ATen or in scalar code.
    jobs = [
        *logits.jobs("cpu")[:6],
        *decoding.jobs("cpu")[:6],
        *sampling.jobs("cpu"),
        *linalg.jobs("cpu")[:4],
    ]
    return {job.name: measure(job, only=(OURS,)).seconds[OURS] for job in jobs}


def instruction_set_table() -> str:
    levels = {"AVX512": ["avx512", "avx2"], "AVX2": ["avx2"]}
    names = [*levels.get(torch.backends.cpu.get_cpu_capability(), []), "default"]
    times = []
    for name in names:
        # The choice is made once in a process, and this one has made it.
        os.environ["ATEN_CPU_CAPABILITY"] = name
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            times.append(pool.submit(our_times).result())
    del os.environ["ATEN_CPU_CAPABILITY"]
    best, *others = times
    rows = [[job, *(report.number(column[job] / best[job]) for column in others)] for job in best]
    return report.table(["job", *names[1:]], rows)


def memory_of(job: Job) -> str:
    return f"{peak_bytes(job.prepare()[OURS]) / 2**20:.1f} MiB"


def scaling_table() -> str:
    rows = []
    for small, large in zip(sampling.scaled_jobs(1), sampling.scaled_jobs(10), strict=True):
        before, after = measure(small).seconds, measure(large).seconds
        growth = [report.number(after[name] / before[name]) for name in before]
        rows.append([small.name, *growth, memory_of(small), memory_of(large)])
    header = ["our time grows by", f"{sampling.TRAFFIC} grows by", "memory", "at ten times"]
    return report.table(["job", *header], rows)


def sections(device: str, results: list[Result]) -> Iterator[tuple[str, str]]:
    yield "machine", describe_machine(device)
    for name, suite in SUITES.items():
        measured = [measure(job, device) for job in suite.jobs(device)]
        results.extend(measured)
        if measured:
            yield name, report.ratio_table(measured)
    if device == "cpu":
        yield "logits variants", report.relative_table([*map(measure, logits.variant_jobs())])
        yield "decoding variants", report.relative_table([*map(measure, decoding.variant_jobs())])
        yield "variants", report.relative_table([measure(job) for job in sampling.variant_jobs()])
        yield "instruction sets", instruction_set_table()
        yield "scaling", scaling_table()
        yield "starting", imported.starting_table()
        yield "loading", imported.loading_table()
        yield "converting", converting.command_table()
        yield "sweep", sweep.worst_table()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--write", action="store_true", help="update the README and the docs")
    parser.add_argument("--suite", choices=SUITES, help="measure only this suite's table")
    arguments = parser.parse_args()
    if arguments.write and arguments.device != "cpu":
        parser.error("the page's generated tables are the CPU's")
    if arguments.suite:
        jobs = SUITES[arguments.suite].jobs(arguments.device)
        text = report.ratio_table([measure(job, arguments.device) for job in jobs])
        print(text)
        if arguments.write:
            report.write_section(DOCS / "performance.md", arguments.suite, text)
        return
    results: list[Result] = []
    for name, text in sections(arguments.device, results):
        print(f"{name}\n\n{text}\n", flush=True)
        if arguments.write:
            report.write_section(DOCS / "performance.md", name, text)
    if arguments.write:
        headlines = [result for result in results if result.headline]
        report.draw_chart(headlines, DOCS / "performance.png")
        report.write_section(README, "machine", describe_machine(arguments.device))
        report.write_section(README, "headlines", report.headline_table(headlines))


# At import, so that it also reaches the processes that this one starts.
torch.set_num_threads(THREADS)

if __name__ == "__main__":
    main()
