"""Each CUDA kernel against the CPU's: a smoke test, and short enough for compute-sanitizer."""

import torch

import torch_paddle as tp
from support import REGIMES, fixed_weights


def compare(function, x, *args, **options):
    on_gpu = function(x.cuda(), *args, **options).cpu()
    torch.testing.assert_close(on_gpu, function(x, *args, **options), equal_nan=True)


def main():
    options = {"key": tp.key(torch.arange(3)), "check": False}
    for dtype in [torch.float16, torch.bfloat16, torch.float32, torch.float64]:
        for categories, samples, replacement in REGIMES:
            for width in [categories, -(-categories // 8) * 8]:
                x = fixed_weights(3, width, dtype=dtype)
                x[1, 3:] /= 64
                x[2, -1] = -1
                compare(tp.multinomial, x, samples, replacement, **options)
                compare(tp.bernoulli, x, **options)
        for shape in [(300, 3, 3), (70, 6, 11), (20, 32, 32)]:
            compare(tp.matrix_rank, fixed_weights(*shape, dtype=dtype), rtol=0.1)
    print("Every kernel agrees on", torch.cuda.get_device_name(), "with torch", torch.__version__)


if __name__ == "__main__":
    main()
