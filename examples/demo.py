"""Samples the next token for a batch of prompts, beside torch.multinomial."""

import timeit
from collections.abc import Callable

import torch

import torch_paddle

PROMPTS, VOCABULARY = 64, 128_256


def milliseconds(call: Callable[[], object]) -> float:
    return 1000 * min(timeit.repeat(call, number=1, repeat=7))


def main() -> None:
    probabilities = (3 * torch.randn(PROMPTS, VOCABULARY)).softmax(-1)

    keys = torch_paddle.key(seed=torch.arange(PROMPTS), step=0)
    tokens = torch_paddle.multinomial(probabilities, key=keys)
    alone = torch_paddle.multinomial(probabilities[5], key=keys[5])
    print(f"First tokens: {tokens[:6, 0].tolist()}; prompt 5 sampled alone: {alone.item()}")

    theirs = milliseconds(lambda: torch.multinomial(probabilities, 1))
    ours = milliseconds(lambda: torch_paddle.multinomial(probabilities))
    print(f"One draw from each of {PROMPTS} x {VOCABULARY:,}, {torch.get_num_threads()} threads:")
    print(f"  torch.multinomial         {theirs:8.2f} ms")
    print(f"  torch_paddle.multinomial  {ours:8.2f} ms, {theirs / ours:.0f} times faster")


if __name__ == "__main__":
    main()
