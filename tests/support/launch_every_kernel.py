"""Each CUDA kernel against the CPU's: a smoke test, and short enough for compute-sanitizer."""

import sys

import torch

import torch_paddle as tp
from support import REGIMES, fixed_weights
from support.logits import SETTINGS, fixed_logits, random_words, unpack
from support.tiny_program import check_tiny_program


def compare(function, x, *args, **options):
    on_gpu, on_cpu = (function(each, *args, **options) for each in (x.cuda(), x))
    torch.testing.assert_close(on_gpu, on_cpu, equal_nan=True, check_device=False)


def score_and_differentiate(x, *args, **options):
    x = x.detach().requires_grad_()
    results = tp.log_prob(x, *args, entropy=True, **options)
    return results, torch.autograd.grad(sum(each.sum() for each in results), x)


def compare_kernels():
    options = {"key": tp.key(torch.arange(3)), "check": False}
    for dtype in [torch.float16, torch.bfloat16, torch.float32, torch.float64]:
        for categories, samples, replacement in REGIMES:
            for width in [categories, -(-categories // 8) * 8]:
                x = fixed_weights(3, width, dtype=dtype)
                x[1, 3:] /= 64
                x[2, -1] = -1
                compare(tp.multinomial, x, samples, replacement, **options)
                compare(tp.bernoulli, x, **options)
                compare(tp.nn.functional.dropout, x, 0.3, key=options["key"])
        for categories in [18, 4001, 9000]:
            x = fixed_logits(3, categories, dtype=dtype)
            x[2, -1] = torch.nan
            for settings, logprobs in zip(SETTINGS, ["raw", "processed"] * 4, strict=True):
                compare(tp.sample, x, *settings, logprobs=logprobs, **options)
            mask, tokens = random_words(3, categories // 32 + 1), torch.tensor([0, -1, 5])
            compare(tp.kept_mask, x, 0.7, 0, 0.9, mask=mask, check=False)
            compare(tp.top_logprobs, x, 20, mask=unpack(mask, categories), check=False)
            compare(score_and_differentiate, x, tokens, mask=mask, check=False)
            several = torch.arange(150).view(3, -1) ** 3 % categories - 1
            compare(score_and_differentiate, x, several, mask=mask, check=False)
            compare(tp.penalize_, x.clone(), torch.arange(600).view(3, -1) % 17, 1.3, 0.1, 0.2)
            compare(
                tp.top_p_sampling, x.softmax(-1), 0.8, seed=1, mode="non-truncated", check=False
            )
        corners, scores = (
            fixed_weights(2, 300, 4, dtype=dtype),
            fixed_weights(2, 3, 300, dtype=dtype),
        )
        on_gpu, on_cpu = (
            tp.multiclass_nms3(corners.cumsum(-1).to(d), scores.to(d), None, 0.01, 280, 50)
            for d in ("cuda", "cpu")
        )
        torch.testing.assert_close(on_gpu, on_cpu, check_device=False)
        for shape in [(300, 3, 3), (70, 6, 11), (20, 32, 32)]:
            compare(tp.matrix_rank, fixed_weights(*shape, dtype=dtype), rtol=0.1)
        print("The kernels agree in", dtype)
    compare(tp.fold_in, options["key"], 5)


def main():
    compare_kernels()
    # The program calls cuDNN and cuBLAS, which are slow to load under a sanitizer.
    if "--kernels-only" not in sys.argv:
        check_tiny_program("cuda")
        print("An imported program gives Paddle's results")
    print("Every kernel agrees on", torch.cuda.get_device_name(), "with torch", torch.__version__)


if __name__ == "__main__":
    main()
