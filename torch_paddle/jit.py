"""Paddle's inference models as torch modules."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import fx

from torch_paddle._optimizing import optimizer
from torch_paddle._programs import cuts
from torch_paddle._programs.assembly import assemble
from torch_paddle._programs.program import RefusalError
from torch_paddle._programs.readers import files
from torch_paddle._programs.refusal import refusal
from torch_paddle._programs.translator import Translator

__all__ = ["export", "load", "optimize_for_inference"]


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
            dropped, and need not be supported.
        weights: The ``.pdiparams`` file, if it is not named like the program.

    Raises:
        FileNotFoundError: The program or its weights are missing.
        NotImplementedError: Lists the operators and attributes that are not supported, and
            names the ``outputs`` that leave them out.
        ValueError: A file is damaged, is of another model or format, is one of several, or is
            beyond a limit.
    """
    program, source = files.read_model("jit.load", Path(path), Path(weights) if weights else None)
    with torch.autocast("cpu", enabled=False):
        try:
            translator = Translator(program)
        except RefusalError as error:
            raise ValueError(f"jit.load: {source} {error}") from None
    g, problems = translator.builder, translator.problems
    # Members are named before the cut, so that it does not change their names.
    root = g.finish()
    if outputs is not None:
        cuts.cut(g.graph, outputs)
        problems = cuts.lacks(g.graph)
    if translator.lost_writes or problems:
        graph = None if translator.lost_writes else g.graph
        raise refusal(source, [*translator.lost_writes, *problems], graph)
    names = [outputs] if isinstance(outputs, str) else list(outputs or program.output_names)
    return assemble(g, root, program, names).eval()


def export(
    model: fx.GraphModule,
    file: str | os.PathLike[str],
    *,
    example: Mapping[str, Any] | None = None,
    opset: int | None = None,
) -> None:
    """Write what :func:`load` returned, in eval mode, as a file that is checked against it.

    The file has the program's names, and the sizes that the program leaves open stay so. It is run
    at several sizes. If it differs from the module, nothing is written and an older file stays.

    Args:
        model: It may have been cut, fine-tuned or moved. It is not changed.
        file: Ends in ``.onnx``, or in ``.pt2`` for ``torch.export.load``.
        example: A tensor or an array for each name in ``model.input_spec``. By default they are
            made up.
        opset: ONNX's, from 18 to 23. By default it is that of ``torch.onnx.export``.

    Raises:
        ImportError: A package for ONNX is missing.
        NotImplementedError: Names what the format cannot express, and how to cut it off.
        RuntimeError: The file differs from the module.
        ValueError: The model does not run on the example, or on any input that was made up.
    """
    from torch_paddle._exporting import exporter  # It imports torch's compiler, which is slow.

    exporter.export(model, Path(file), example, opset)


@torch.inference_mode(False)
@torch.no_grad()
def optimize_for_inference(model: fx.GraphModule) -> fx.GraphModule:
    """Return a copy of what :func:`load` returned that is fast at once, for every input size.

    Its results are those of ``model.eval()``, up to rounding. It refuses to train, and to change
    its dtype: do either with ``model`` first. It may be moved to another device.
    """
    if not isinstance(model, fx.GraphModule):
        raise TypeError(
            f"jit.optimize_for_inference: model must be what jit.load returned, but it is a "
            f"{type(model).__name__}"
        )
    return optimizer.optimize(model)
