"""The samplers, and their sources of randomness."""

import operator
from typing import SupportsFloat, SupportsIndex, SupportsInt

import torch
from torch import Tensor

from torch_paddle import _arguments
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
        _refuse_export("multinomial")
    op = _multinomial if check else _multinomial_unchecked
    # Each argument that is passed costs a few percent of a small call.
    result: Tensor = (
        op(x, num_samples, replacement)
        if key is None and generator is None
        else op(x, num_samples, replacement, _arguments.beside(key, x), generator=generator)
    )
    return result if out is None else _arguments.deliver(result, out)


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
        _refuse_export("bernoulli")
    op = _bernoulli if check else _bernoulli_unchecked
    result: Tensor = (
        op(x, p)
        if key is None and generator is None
        else op(x, p, _arguments.beside(key, x), generator=generator)
    )
    return result


def key(
    seed: SupportsIndex,
    step: SupportsIndex = 0,
    *,
    device: torch.device | str | int | None = None,
) -> Tensor:
    """Make keys for the samplers. Keys that differ in seed or step give independent samples.

    Args:
        seed: An integer, taken modulo 2**64, or a tensor of integers.
        step: The same. It broadcasts with ``seed``.
        device: Where to put the keys. By default, where the tensor arguments are, or the CPU.

    Returns:
        An int64 tensor of shape ``[..., 2]``.
    """
    step_is_tensor = isinstance(step, _arguments.TENSORS)
    if isinstance(seed, _arguments.TENSORS):
        op = ops.key.Tensor if step_is_tensor else ops.key.Tensor_int
    else:
        op = ops.key.int_Tensor if step_is_tensor else ops.key.default
    target = None if device is None else torch.device(device)
    result: Tensor = op(_key_word("seed", seed), _key_word("step", step), device=target)
    return result


def paddle_generator(seed: SupportsIndex) -> torch.Generator:
    """Make a generator that yields what Paddle's CPU operators draw after ``paddle.seed(seed)``.

    Our samplers take it, and so do torch's ``rand``, ``randn``, ``randint``, ``randperm`` and
    others, for tensors on any device. As in Paddle, only the low 32 bits of ``seed`` count.
    """
    generator: torch.Generator = ops.paddle_generator(_key_word("seed", operator.index(seed)))
    return generator


def _refuse_export(op: str) -> None:
    if torch.compiler.is_exporting():
        raise NotImplementedError(f"{op}: an exported graph cannot hold a generator")


def _key_word(name: str, value: SupportsIndex) -> SupportsIndex:
    if isinstance(value, (*_arguments.TENSORS, torch.SymInt)):
        return value
    try:
        word = value if isinstance(value, int) else operator.index(value)
    except TypeError:
        raise TypeError(
            f"key: {name} must be an integer or a tensor of integers, but it is {value!r}"
        ) from None
    # Under torch.compile the word may be symbolic, and is best left free of 64-bit arithmetic.
    return word if -(2**63) <= word < 2**63 else (word + 2**63) % 2**64 - 2**63
