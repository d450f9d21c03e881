"""Times the decoding step beside another build of torch_paddle, such as the last release.

Two builds cannot be loaded into one process, so each has its own, and they take turns.
"""

import argparse
import functools
import multiprocessing
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import report
import torch
from harness import OURS, ROUNDS, THREADS, Call, Result, count_calls, time_round, wait_until_idle

OTHER = "the other build"
SCORES = ["`log_prob`", "`top_logprobs`, n = 20"]
JOBS = [
    *((name, rows, masked) for name in SCORES for masked in (False, True) for rows in (16, 64)),
    *(("the whole step", rows, False) for rows in (16, 64)),
]


def _start(checkout: Path) -> None:
    sys.path.insert(0, str(checkout))
    import torch_paddle

    if not Path(torch_paddle.__file__).is_relative_to(checkout):
        raise ImportError(f"{checkout} has no torch_paddle")
    torch.set_num_threads(THREADS)


@functools.lru_cache(1)
def _prepare(name: str, rows: int, masked: bool) -> tuple[Call, int]:
    # It imports torch_paddle, which the first process must not.
    import decoding

    call = decoding.cases(decoding.model_like(rows), masks_scores=masked)[name][0]
    return call, count_calls(call)


def _take_turn(*job: object) -> float:
    seconds = time_round(*_prepare(*job))
    wait_until_idle()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a folder whose torch_paddle has been built")
    checkouts = {OURS: Path(__file__).parents[1], OTHER: parser.parse_args().checkout}
    spawn = multiprocessing.get_context("spawn")
    pools = {n: ProcessPoolExecutor(1, spawn, _start, (c.resolve(),)) for n, c in checkouts.items()}
    results = []
    for name, rows, masked in JOBS:
        rounds = [
            [pool.submit(_take_turn, name, rows, masked).result() for pool in pools.values()]
            for _ in range(ROUNDS)
        ]
        medians = dict(zip(pools, map(statistics.median, zip(*rounds, strict=True)), strict=True))
        results.append(Result(f"{name}, {rows} rows{', masked' * masked}", None, medians))
    print(report.ratio_table(results))


if __name__ == "__main__":
    main()
