"""Draws from weights and probabilities, and Paddle's generator."""

import copyreg
import operator
from typing import Any, SupportsFloat, SupportsIndex, SupportsInt

import torch
from torch import Tensor

from torch_paddle import _arguments, _varying
from torch_paddle._keys import wrap_word
from torch_paddle._library import ops

_multinomial = ops.multinomial.default
_multinomial_unchecked = ops.multinomial_unchecked.default
_bernoulli = ops.bernoulli.default
_bernoulli_unchecked = ops.bernoulli_unchecked.default


def multinomial(
    x: Tensor | None = None,
    num_samples: SupportsInt = 1,
    replacement: bool = False,
    name: str | None = None,
    *,
    key: Tensor | None = None,
    generator: torch.Generator | None = None,
    check: bool = True,
    input: Tensor | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Draw category indices in proportion to their weights.

    Args:
        x: Finite, non-negative weights of shape ``[categories]`` or ``[rows, categories]``.
            They need not sum to one.
        num_samples: How many samples to draw from each row. A one-element tensor is read on
            the host.
        replacement: Whether a category can be drawn again. If not, samples come in the order drawn.
        name: Ignored, as in Paddle's eager mode.
        key: From :func:`key`, of shape ``[2]`` or ``[rows, 2]``. The samples then depend on the
            key and the weights alone, on every device.
        generator: Used in place of torch's default generator.
        check: If true, a bad row raises ``ValueError``. If false, nothing synchronises and a bad
            row is filled with the number of categories.
        input: Another name for ``x``.
        out: Receives the result.

    Returns:
        int64 indices of shape ``[num_samples]`` or ``[rows, num_samples]``.
    """
    if input is not None or not isinstance(x, Tensor):
        x = _arguments.either("multinomial", "x", x, "input", input)
        x = _arguments.tensor("multinomial", "x", x)
    if type(num_samples) is not int:
        num_samples = _arguments.number("multinomial", "num_samples", num_samples, int)
    if type(num_samples) is int and abs(num_samples) >= 2**63:
        raise ValueError(f"multinomial: num_samples is {num_samples}, too large to index")
    if generator is not None:
        _arguments.refuse_export("multinomial")
    op = _multinomial if check else _multinomial_unchecked
    # Each argument that is passed costs a few percent of a small call.
    result: Tensor = (
        op(x, num_samples, replacement)
        if key is None and generator is None
        else op(
            x, num_samples, replacement, _arguments.key("multinomial", key, x), generator=generator
        )
    )
    return result if out is None else _arguments.deliver("multinomial", result, out)


def bernoulli(
    x: Tensor,
    p: SupportsFloat | None = None,
    name: str | None = None,
    *,
    key: Tensor | None = None,
    generator: torch.Generator | None = None,
    check: bool = True,
) -> Tensor:
    """Draw 1 with the probability that each element holds, and 0 otherwise.

    Args:
        x: Probabilities, of any shape.
        p: One probability for every element. ``x`` then gives only shape, dtype and device.
        name: Ignored, as in Paddle's eager mode.
        key: From :func:`key`, of shape ``[2]`` or ``[x.shape[0], 2]``. The samples then depend on
            the key and the probabilities alone, on every device.
        generator: Used in place of torch's default generator.
        check: If true, a probability outside [0, 1] raises ``IndexError``, as in Paddle. If false,
            nothing synchronises and it gives NaN.

    Returns:
        A contiguous tensor with the shape and dtype of ``x``.
    """
    if not isinstance(x, Tensor):
        x = _arguments.tensor("bernoulli", "x", x)
    if p is not None and type(p) is not float:
        p = _arguments.number("bernoulli", "p", p, float)
    if generator is not None:
        _arguments.refuse_export("bernoulli")
    if p is not None and generator is None and _varying.is_probability(p, x):
        return _varying.bernoulli(x, p, _arguments.key("bernoulli", key, x))
    op = _bernoulli if check else _bernoulli_unchecked
    result: Tensor = (
        op(x, p)
        if key is None and generator is None
        else op(x, p, _arguments.key("bernoulli", key, x), generator=generator)
    )
    return result


def paddle_generator(seed: SupportsIndex) -> torch.Generator:
    """Make a generator that yields what Paddle's CPU operators draw after ``paddle.seed(seed)``.

    Our samplers take it, and so do torch's ``rand``, ``randn``, ``randint``, ``randperm`` and
    others, for tensors on any device. As in Paddle, only the low 32 bits of ``seed`` count.
    """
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
