"""The whole decoding step, and the scoring of tokens for training, beside their torch formulas."""

import functools
import itertools
from collections.abc import Callable

import torch
from harness import OURS, Call, Job, shape_text
from logits import READ, VOCABULARY, model_like
from torch import Tensor

import torch_paddle

EAGER, COMPILED = "torch", "torch, compiled"
WRITE = "x * 2"
HISTORY = 1024


def _grammar(rows: int, device: str) -> Tensor:
    """It allows half of the tokens, at random, so that no group of logits can be skipped."""
    generator = torch.Generator().manual_seed(1)
    words = torch.randint(-(2**31), 2**31, (rows, VOCABULARY // 32), generator=generator)
    return words.int().to(device)


def _blocked(x: Tensor, mask: Tensor) -> Tensor:
    bits = mask[..., None] >> torch.arange(32, device=x.device, dtype=torch.int32)
    return x.masked_fill(bits.flatten(-2) & 1 == 0, -torch.inf)


def _filtered(x: Tensor, top_k: int, top_p: float) -> tuple[Tensor, Tensor]:
    """The kept logits in falling order, and their tokens."""
    values, tokens = x.topk(top_k) if top_k else x.sort(descending=True)
    probabilities = values.softmax(-1)
    is_outside = probabilities.cumsum(-1) - probabilities >= top_p
    return values.masked_fill(is_outside, -torch.inf), tokens


def _draw(x: Tensor, top_k: int, top_p: float) -> tuple[Tensor, Tensor]:
    values, tokens = _filtered(x, top_k, top_p)
    place = (values - torch.empty_like(values).exponential_().log()).argmax(-1, keepdim=True)
    return tokens.gather(-1, place), values.log_softmax(-1).gather(-1, place)


def _kept(x: Tensor) -> Tensor:
    values, tokens = _filtered(x, 0, 0.9)
    return torch.zeros_like(x, dtype=torch.bool).scatter(-1, tokens, values > -torch.inf)


def _step(x: Tensor, history: Tensor, mask: Tensor) -> object:
    top = x.log_softmax(-1).topk(20)
    ones = torch.ones_like(history, dtype=x.dtype)
    counts = torch.zeros_like(x).scatter_add_(-1, history, ones).gather(-1, history)
    seen = x.gather(-1, history)
    x = x.scatter(-1, history, seen.where(seen <= 0, seen / 1.1**2) * 1.1 - 0.1 * counts - 0.1)
    return top, _draw(_blocked(x, mask), 50, 0.9)


def cases(
    x: Tensor, masks_scores: bool = False
) -> dict[str, tuple[Call, Callable[..., object], tuple[Tensor, ...]]]:
    """Our call, and the torch formula with its arguments. `masks_scores` applies to ours alone."""
    rows, options = len(x), {"check": x.is_cpu}
    mask, penalized = _grammar(rows, x.device.type), x.clone()
    history = torch.randint(VOCABULARY, (rows, HISTORY), device=x.device)
    tokens = history[:, 0].clone()
    scoring = {"mask": mask if masks_scores else None, **options}
    seeds = torch.arange(rows, device=x.device)
    keys = itertools.cycle([torch_paddle.key(seeds, step) for step in range(256)])
    # Each call undoes the last one's penalties, which would otherwise pile up.
    penalties = itertools.cycle([(1.001, 0.001, 0.001), (1 / 1.001, -0.001, -0.001)])

    def sample(logits: Tensor, **settings: object) -> object:
        return torch_paddle.sample(logits, top_p=0.9, key=next(keys), **settings, **options)

    def step() -> object:
        top = torch_paddle.top_logprobs(penalized, 20, **options)
        torch_paddle.penalize_(penalized, history, *next(penalties))
        return top, sample(penalized, top_k=50, mask=mask, logprobs="processed")

    return {
        "`sample` with a mask, top-k and top-p": (
            lambda: sample(x, top_k=50, mask=mask),
            lambda x, mask: _draw(_blocked(x, mask), 50, 0.9)[0],
            (x, mask),
        ),
        "`log_prob`": (
            lambda: torch_paddle.log_prob(x, tokens, **scoring),
            lambda x, tokens: x.gather(-1, tokens[:, None])[:, 0] - x.logsumexp(-1),
            (x, tokens),
        ),
        "`top_logprobs`, n = 20": (
            lambda: torch_paddle.top_logprobs(x, 20, **scoring),
            lambda x: x.log_softmax(-1).topk(20),
            (x,),
        ),
        "`kept_mask`, top-p 0.9": (
            lambda: torch_paddle.kept_mask(x, top_p=0.9, **options),
            _kept,
            (x,),
        ),
        "`sample` with top-p and processed log-probabilities": (
            lambda: sample(x, logprobs="processed"),
            lambda x: _draw(x, 0, 0.9),
            (x,),
        ),
        "the whole step": (step, _step, (x, history, mask)),
    }


CASES = [
    "`sample` with a mask, top-k and top-p",
    "`log_prob`",
    "`top_logprobs`, n = 20",
    "`kept_mask`, top-p 0.9",
    "`sample` with top-p and processed log-probabilities",
    "the whole step",
]


def _formulas(formula: Callable[..., object], *args: Tensor) -> dict[str, Call]:
    compiled = torch.compile(formula, dynamic=False)
    return {EAGER: lambda: formula(*args), COMPILED: lambda: compiled(*args)}


def _step_job(name: str, device: str) -> Job:
    def prepare() -> dict[str, Call]:
        x = model_like(64).to(device)
        ours, formula, args = cases(x)[name]
        return {OURS: ours, **_formulas(formula, *args), READ: lambda: x.amax(-1)}

    shape = shape_text((64, VOCABULARY))
    return Job(name, prepare, f"a whole decoding step, {shape}" if name == CASES[-1] else None)


def _with_backward(score: Callable[..., object], x: Tensor, tokens: Tensor) -> Call:
    def call() -> object:
        results = score(x, tokens)
        return torch.autograd.grad(results, x, [weights] * 2 if len(results) == 2 else weights)

    weights = torch.ones(len(x), device=x.device)
    return call


def _scores(x: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
    logprobs = x.log_softmax(-1)
    return logprobs.gather(-1, tokens[:, None])[:, 0], -(logprobs.exp() * logprobs).sum(-1)


def _training_job(device: str) -> Job:
    def prepare() -> dict[str, Call]:
        x = model_like(64).repeat(16, 1).to(device).requires_grad_()
        tokens = torch.randint(VOCABULARY, (len(x),), device=device)
        scorers = {
            OURS: functools.partial(torch_paddle.log_prob, entropy=True, check=x.is_cpu),
            EAGER: _scores,
            COMPILED: torch.compile(_scores, dynamic=False),
        }
        calls = {name: _with_backward(score, x, tokens) for name, score in scorers.items()}
        return calls | {WRITE: lambda: x.detach() * 2}

    name = "`log_prob` with entropy and backward"
    return Job(f"{name}, 1,024 rows", prepare, f"{name}, {shape_text((1024, VOCABULARY))}")


def _policy_job(device: str) -> Job:
    def prepare() -> dict[str, Call]:
        x = torch.randn(4096, 18, device=device, requires_grad=True)
        actions = torch.randint(18, (4096,), device=device)

        def categorical(x: Tensor, actions: Tensor) -> Tensor:
            return torch.distributions.Categorical(logits=x).log_prob(actions)

        scorers = {
            OURS: functools.partial(torch_paddle.log_prob, check=x.is_cpu),
            "Categorical": categorical,
        }
        return {name: _with_backward(score, x, actions) for name, score in scorers.items()}

    return Job("`log_prob` with backward, 4,096 rows of 18 actions", prepare)


def _short_job(categories: int, device: str) -> Job:
    def prepare() -> dict[str, Call]:
        x = torch.randn(32768, categories, device=device)
        return {
            OURS: lambda: torch_paddle.sample(x, top_p=0.9, check=x.is_cpu),
            **_formulas(lambda x: _draw(x, 0, 0.9)[0], x),
        }

    return Job(f"`sample` with top-p, 32,768 rows of {categories} actions", prepare)


def jobs(device: str) -> list[Job]:
    steps = [_step_job(name, device) for name in CASES]
    short = [_short_job(categories, device) for categories in (2, 8, 64)]
    return [*steps, _training_job(device), _policy_job(device), *short]


def variant_jobs() -> list[Job]:
    """Our own time on other kinds of input than a model's float32 logits."""

    def prepare(name: str) -> dict[str, Call]:
        x = model_like(64)
        inputs = {OURS: x, "bfloat16": x.bfloat16(), "float16": x.half()}
        inputs |= {"flat": torch.randn_like(x), "constant": torch.zeros_like(x)}
        return {kind: cases(logits)[name][0] for kind, logits in inputs.items()}

    return [Job(name, functools.partial(prepare, name)) for name in CASES]
