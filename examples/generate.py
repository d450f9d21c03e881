"""Tokens a second from distilgpt2, with and without our sampler. It needs transformers.

Each request has its own seed, so its noise does not depend on what else is in the batch.
"""

import argparse
import functools
import time

from transformers import AutoModelForCausalLM, AutoTokenizer

import torch_paddle

PROMPTS = ["The river rose because", "My favourite tool is", "In the year 2100,", "To bake bread,"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a hub name or a folder")
    parser.add_argument("--steps", type=int, default=24)
    parser.add_argument("--batch", type=int, default=32)
    arguments = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(arguments.model, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    model = AutoModelForCausalLM.from_pretrained(arguments.model).eval()

    seeds = range(arguments.batch)
    batch = tokenizer([PROMPTS[i % len(PROMPTS)] for i in seeds], return_tensors="pt", padding=True)
    options = {"do_sample": True, "temperature": 0.8, "top_k": 0, "top_p": 0.9, **batch}
    options["pad_token_id"] = tokenizer.pad_token_id
    model.generate(**options, max_new_tokens=1)  # The first call pages the weights in.

    for name, generate in {
        "model.generate": model.generate,
        "torch_paddle": functools.partial(torch_paddle.transformers.generate, model, seeds=seeds),
    }.items():
        start = time.perf_counter()
        text = generate(**options, min_new_tokens=arguments.steps, max_new_tokens=arguments.steps)
        rate = arguments.batch * arguments.steps / (time.perf_counter() - start)
        print(f"{name}: {rate:.0f} tokens a second")
    for line in tokenizer.batch_decode(text[: len(PROMPTS)], skip_special_tokens=True):
        print(repr(line))


if __name__ == "__main__":
    main()
