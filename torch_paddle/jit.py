"""Paddle's inference models as torch modules."""

import os
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import fx

from torch_paddle._programs.assembly import assemble
from torch_paddle._programs.program import RefusalError
from torch_paddle._programs.readers import files
from torch_paddle._programs.translator import Translator

__all__ = ["load"]


@torch.inference_mode(False)
def load(
    path: str | os.PathLike[str],
    *,
    outputs: str | Sequence[str] | None = None,
    weights: str | os.PathLike[str] | None = None,
) -> fx.GraphModule:
    """Load what ``paddle.jit.save`` wrote as a trainable module, in eval mode and on the CPU.

    Paddle is not needed, and nothing from the files runs. The module takes the program's inputs in
    order or by name, and returns one tensor or a tuple.

    Args:
        path: The model's folder, its prefix, any of its files, or a tar or zip archive.
        outputs: Other nodes to return, named as in ``print(model.code)``. What they do not need is
            dropped.
        weights: The ``.pdiparams`` file, if it is not named like the program.

    Raises:
        FileNotFoundError: The program or its weights are missing.
        NotImplementedError: Lists the operators and attributes that are not supported.
        ValueError: A file is damaged, is of another model or format, is one of several, or is
            beyond a limit.
    """
    program, source = files.read_model("jit.load", Path(path), Path(weights) if weights else None)
    with torch.autocast("cpu", enabled=False):
        try:
            translator = Translator(program)
        except RefusalError as error:
            raise ValueError(f"jit.load: {source} {error}") from None
    if problems := sorted(translator.problems.items()):
        lines = "".join(f"\n  {what} ({count}x)" for what, count in problems)
        raise NotImplementedError(f"jit.load: {source} uses what is not supported:{lines}")
    return assemble(translator.builder, program, outputs).eval()
