"""The jobs of matrix_rank and multi_dot."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from harness import OURS, Call, Job, paddle_or_none, shape_text

import torch_paddle

RANK_CASES = [
    ((10_000, 3, 3), 60),
    ((10_000, 8, 8), 30),
    ((1000, 32, 32), 10),
    ((5000, 6, 11), 15),
    ((3, 3), None),
    ((16, 16), None),
    ((256, 256), 0.95),
    ((1024, 1024), 0.95),
    ((20_000, 64), 0.95),
]


def _rank_job(shape: tuple[int, ...], target: float | None, device: str) -> Job:
    def prepare() -> dict[str, Call]:
        x = torch.randn(shape, device=device)
        calls = {
            OURS: lambda: torch_paddle.matrix_rank(x),
            "torch": lambda: torch.linalg.matrix_rank(x),
        }
        if x.is_cpu:
            array = x.numpy()
            if paddle := paddle_or_none():
                theirs = paddle.to_tensor(array)
                calls["Paddle"] = lambda: paddle.linalg.matrix_rank(theirs)
            calls["NumPy"] = lambda: np.linalg.matrix_rank(array)
        return calls

    return Job(f"rank of {shape_text(shape)}", prepare, target)


def _train(multi_dot: Callable[..., Any], grad: Callable[..., Any], x: Sequence[Any]) -> Call:
    upstream = multi_dot(x).detach()
    return lambda: grad(multi_dot(x), x, upstream)


def _chain_job(
    name: str, extents: list[int], backward: bool, target: float | None, device: str
) -> Job:
    def prepare() -> dict[str, Call]:
        arrays = [torch.randn(shape).numpy() for shape in itertools.pairwise(extents)]
        x = [torch.tensor(array, device=device, requires_grad=backward) for array in arrays]
        peers = {
            OURS: (torch_paddle.multi_dot, torch.autograd.grad, x),
            "torch": (torch.linalg.multi_dot, torch.autograd.grad, x),
        }
        if device == "cpu" and (paddle := paddle_or_none()):
            theirs = [paddle.to_tensor(array, stop_gradient=not backward) for array in arrays]
            peers["Paddle"] = (paddle.linalg.multi_dot, paddle.grad, theirs)
        if backward:
            return {peer: _train(*parts) for peer, parts in peers.items()}
        calls = {peer: lambda f=f, x=x: f(x) for peer, (f, _, x) in peers.items()}
        return calls | ({"NumPy": lambda: np.linalg.multi_dot(arrays)} if device == "cpu" else {})

    return Job(f"multi_dot of {name}{', with backward' if backward else ''}", prepare, target)


def jobs(device: str) -> list[Job]:
    on_cpu = device == "cpu"
    ranks = RANK_CASES if on_cpu else [((100_000, 4, 4), 20), *((s, 1) for s, _ in RANK_CASES[:6])]
    chains = [
        ("ten 8 x 8", [8] * 11, None, 2 if on_cpu else None),
        ("1024, 16, 1024, 16, 1024", [1024, 16, 1024, 16, 1024], 0.95, 0.95),
        ("four 256 x 256", [256] * 5, None, None),
    ]
    return [_rank_job(shape, target, device) for shape, target in ranks] + [
        _chain_job(name, extents, backward, targets[backward], device)
        for name, extents, *targets in chains
        for backward in (False, True)
    ]
