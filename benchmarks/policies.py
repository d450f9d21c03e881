"""A policy's actions and other short rows, beside torch's fastest way."""

import functools
from collections.abc import Callable

import torch
from harness import OURS, Call, Job, shape_text
from torch import Tensor

import torch_paddle

TORCH = "torch"


def _torchs_categorical(logits: Tensor, mask: Tensor) -> torch.distributions.Categorical:
    return torch.distributions.Categorical(logits=logits.where(mask, -1e8))


def _categorical_job(shape: tuple[int, int], device: str) -> Job:
    def prepare() -> dict[str, Call]:
        x = torch.randn(shape, device=device, requires_grad=True)
        mask = torch.rand(shape, device=device) < 0.5
        mask[:, 0] = True

        def step(make: Callable[..., torch.distributions.Categorical]) -> object:
            policy = make(logits=x, mask=mask)
            loss = policy.log_prob(policy.sample()) + 0.01 * policy.entropy()
            return torch.autograd.grad(loss.sum(), x)

        return {
            OURS: functools.partial(step, torch_paddle.distributions.Categorical),
            TORCH: functools.partial(step, _torchs_categorical),
        }

    return Job(f"`Categorical`, {shape_text(shape)}", prepare)


def _greedy_job(categories: int, device: str) -> Job:
    def prepare() -> dict[str, Call]:
        x = torch.randn(4096, categories, device=device)
        return {
            OURS: lambda: torch_paddle.sample(x, 0, check=x.is_cpu),
            TORCH: lambda: x.argmax(-1),
        }

    return Job(f"greedy `sample`, {shape_text((4096, categories))}", prepare)


def _top_job(categories: int, n: int, device: str) -> Job:
    def prepare() -> dict[str, Call]:
        x = torch.randn(4096, categories, device=device)
        return {
            OURS: lambda: torch_paddle.top_logprobs(x, n, check=x.is_cpu),
            TORCH: lambda: x.log_softmax(-1).topk(n),
        }

    return Job(f"`top_logprobs`, n = {n}, {shape_text((4096, categories))}", prepare)


def _float64_job(shape: tuple[int, int], device: str) -> Job:
    def prepare() -> dict[str, Call]:
        x = torch.randn(shape, dtype=torch.float64, device=device)
        tokens = torch.randint(shape[1], shape[:1], device=device)
        return {
            OURS: lambda: torch_paddle.log_prob(x, tokens, check=x.is_cpu),
            TORCH: lambda: torch.nn.functional.cross_entropy(x, tokens, reduction="none"),
        }

    return Job(f"float64 `log_prob`, {shape_text(shape)}", prepare)


def jobs(device: str) -> list[Job]:
    return [
        *(_categorical_job(shape, device) for shape in [(256, 4672), (4096, 18)]),
        *(_greedy_job(categories, device) for categories in (2, 18, 100)),
        *(_top_job(*sizes, device) for sizes in [(2, 2), (18, 5), (100, 20), (300, 5)]),
        *(_float64_job(shape, device) for shape in [(16, 32_000), (4096, 18)]),
    ]
