"""Decodes a batch of prompts with distilgpt2. It needs `pip install transformers`.

Each prompt has its own seed, so its noise does not depend on what else is in the batch.
"""

import argparse
import time

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import torch_paddle

PROMPTS = ["The river rose because", "My favourite tool is", "In the year 2100,", "To bake bread,"]
TEMPERATURE = 0.8


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a hub name or a folder")
    parser.add_argument("--steps", type=int, default=24)
    arguments = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(arguments.model, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    model = AutoModelForCausalLM.from_pretrained(arguments.model).eval()

    batch = tokenizer(PROMPTS, return_tensors="pt", padding=True)
    text, mask, cache = batch.input_ids, batch.attention_mask, None
    tokens, seeds = text, torch.arange(len(PROMPTS))
    ours = theirs = 0.0
    for step in range(arguments.steps):
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        output = model(tokens, attention_mask=mask, position_ids=positions, past_key_values=cache)
        probabilities = (output.logits[:, -1] / TEMPERATURE).softmax(-1)

        start = time.perf_counter()
        tokens = torch_paddle.multinomial(probabilities, key=torch_paddle.key(seeds, step))
        middle = time.perf_counter()
        torch.multinomial(probabilities, 1)
        ours, theirs = ours + middle - start, theirs + time.perf_counter() - middle

        text, cache = torch.cat([text, tokens], 1), output.past_key_values
        mask = torch.cat([mask, torch.ones_like(tokens)], 1)

    for line in tokenizer.batch_decode(text, skip_special_tokens=True):
        print(repr(line))
    for name, seconds in [
        ("torch_paddle.multinomial, with keys", ours),
        ("torch.multinomial", theirs),
    ]:
        print(f"{name}: {seconds / arguments.steps * 1e6:.0f} us a step")


if __name__ == "__main__":
    main()
