"""The jobs of dropout, batch_norm and interpolate, each forward and backward."""

from collections.abc import Callable

import torch
from harness import OURS, Call, Job, shape_text

import torch_paddle

Layer = Callable[[torch.Tensor], torch.Tensor]


def _job(name: str, shape: tuple[int, ...], device: str, ours: Layer, theirs: Layer) -> Job:
    def prepare() -> dict[str, Call]:
        x = torch.randn(shape, device=device, requires_grad=True)
        upstream = torch.randn_like(theirs(x))
        return {
            OURS: lambda: torch.autograd.grad(ours(x), x, upstream),
            "torch": lambda: torch.autograd.grad(theirs(x), x, upstream),
        }

    return Job(f"{name}, {shape_text(shape)}", prepare)


def jobs(device: str) -> list[Job]:
    ours, theirs = torch_paddle.nn, torch.nn

    def resize(shape: tuple[int, ...], mode: str) -> Job:
        pair = (
            lambda x, nn=nn: nn.functional.interpolate(x, scale_factor=2, mode=mode)
            for nn in (ours, theirs)
        )
        return _job(f"interpolate, {mode}", shape, device, *pair)

    def norm(shape: tuple[int, ...], training: bool) -> Job:
        pair = (
            n(shape[1]).to(device).train(training) for n in (ours.BatchNorm2D, theirs.BatchNorm2d)
        )
        return _job(f"batch_norm, {'training' if training else 'evaluation'}", shape, device, *pair)

    return [
        _job("dropout", (2**22,), device, ours.Dropout(0.1), theirs.Dropout(0.1)),
        norm((32, 64, 28, 28), training=True),
        norm((32, 64, 28, 28), training=False),
        norm((8, 32, 14, 14), training=True),
        *(resize((8, 32, 32, 32), mode) for mode in ["nearest", "bilinear", "bicubic"]),
    ]
