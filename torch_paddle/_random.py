"""Paddle's generator, and its pickles. They hold this module's name, so it cannot move."""

import copyreg
import operator
from typing import Any, SupportsIndex

import torch

from torch_paddle._ops.keys import wrap_word
from torch_paddle._ops.library import ops

_GRAPHS_HOLD_GENERATORS = torch.__version__ >= "2.13"


def paddle_generator(seed: SupportsIndex) -> torch.Generator:
    """Make a generator that yields what Paddle's CPU operators draw after ``paddle.seed(seed)``.

    Our samplers take it, and so do torch's ``rand``, ``randn``, ``randint``, ``randperm`` and
    others, for tensors on any device. As in Paddle, only the low 32 bits of ``seed`` count.
    """
    if not _GRAPHS_HOLD_GENERATORS and torch.compiler.is_compiling():
        raise NotImplementedError(
            "paddle_generator: a compiled or exported graph can make one only from torch 2.13 on"
        )
    generator: torch.Generator = ops.paddle_generator(wrap_word(operator.index(seed)))
    return generator


def _resume_generator(state: bytes) -> torch.Generator:
    """Pickles hold this function's module and name, so neither may change."""
    return paddle_generator(0).set_state(torch.tensor(list(state), dtype=torch.uint8, device="cpu"))


def _reduce_generator(generator: torch.Generator) -> Any:  # noqa: ANN401
    """torch would load any generator as its own kind, and ours cannot be a subclass."""
    if generator.device.type == "cpu":
        state = bytes(generator.get_state().tolist())
        if state.startswith(b"TPPADDLE"):
            return _resume_generator, (state,)
    return _reduce_other_generator(generator)


_reduce_other_generator = copyreg.dispatch_table.get(torch.Generator, torch.Generator.__reduce__)
copyreg.pickle(torch.Generator, _reduce_generator)
torch.serialization.add_safe_globals([_resume_generator])
