"""Samples the next token for a batch of requests, beside the usual formula in torch."""

import timeit
from collections.abc import Callable

import torch

import torch_paddle

REQUESTS, VOCABULARY = 64, 128_256
TEMPERATURE, TOP_P = 0.8, 0.9


def milliseconds(call: Callable[[], object]) -> float:
    return 1000 * min(timeit.repeat(call, number=1, repeat=5))


def sample_in_torch(logits: torch.Tensor) -> torch.Tensor:
    probabilities, order = (logits / TEMPERATURE).softmax(-1).sort(descending=True)
    outside = probabilities.cumsum(-1) - probabilities >= TOP_P
    return order.gather(-1, torch.multinomial(probabilities.masked_fill(outside, 0), 1))


def main() -> None:
    logits = 3 * torch.randn(REQUESTS, VOCABULARY)

    keys = torch_paddle.key(seed=range(REQUESTS), step=0)
    tokens = torch_paddle.sample(logits, TEMPERATURE, top_p=TOP_P, key=keys)
    alone = torch_paddle.sample(logits[5], TEMPERATURE, top_p=TOP_P, key=keys[5])
    print(f"First tokens: {tokens[:6].tolist()}; request 5 sampled alone: {alone.item()}")

    theirs = milliseconds(lambda: sample_in_torch(logits))
    ours = milliseconds(lambda: torch_paddle.sample(logits, TEMPERATURE, top_p=TOP_P, key=keys))
    print(f"Top-p from {REQUESTS} x {VOCABULARY:,} logits, {torch.get_num_threads()} threads:")
    print(f"  softmax, sort, cumsum, multinomial  {theirs:8.2f} ms")
    print(f"  torch_paddle.sample                 {ours:8.2f} ms, {theirs / ours:.0f} times faster")


if __name__ == "__main__":
    main()
