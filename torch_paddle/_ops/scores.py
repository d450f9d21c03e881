"""Log-probabilities and penalties, for rows of logits."""

from typing import Literal, SupportsIndex, overload

from torch import Tensor

from torch_paddle._ops import arguments
from torch_paddle._ops.settings import Overloads, Setting, operand

_LOG_PROB = Overloads("log_prob", temperature=1.0)
_TOP_LOGPROBS = Overloads("top_logprobs", temperature=1.0)
_PENALIZE = Overloads("penalize_", repetition=1.0, presence=0.0, frequency=0.0)


@overload
def log_prob(
    logits: Tensor,
    tokens: Tensor,
    temperature: Setting = ...,
    *,
    mask: Tensor | None = ...,
    entropy: Literal[False] = ...,
    check: bool = ...,
) -> Tensor: ...


@overload
def log_prob(
    logits: Tensor,
    tokens: Tensor,
    temperature: Setting = ...,
    *,
    mask: Tensor | None = ...,
    entropy: Literal[True],
    check: bool = ...,
) -> tuple[Tensor, Tensor]: ...


def log_prob(
    logits: Tensor,
    tokens: Tensor,
    temperature: Setting = 1.0,
    *,
    mask: Tensor | None = None,
    entropy: bool = False,
    check: bool = True,
) -> Tensor | tuple[Tensor, Tensor]:
    """The log-probabilities of given tokens in each row, with their gradient.

    It has the bits that :func:`sample` reported, in any batch. Nothing of the logits' size is
    allocated but their gradient, unless that is to be differentiated again or the temperature
    needs one too.

    Args:
        logits: Of shape ``[..., categories]``.
        tokens: Integers of shape ``logits.shape[:-1]``, or ``[..., n]`` for n in each row. A
            blocked one gives ``-inf``. A negative one is padding, and gives 0. A row of nothing
            but padding has the entropy and gradient 0, whatever it holds.
        temperature: As in :func:`sample`. At zero the first maximum has probability 1. A tensor
            gets its gradient.
        mask: As in :func:`sample`. With :func:`kept_mask`, it gives processed log-probabilities.
        entropy: Also return each row's entropy, in nats, which is differentiable too.
        check: If true, a bad row or a token past the end raises ``ValueError``. If false, nothing
            synchronises, and such a row's results and gradient are NaN.

    Returns:
        Log-probabilities of the shape of ``tokens``, in float32, or float64 for such logits; or
        ``(logprobs, entropies)``.
    """
    op, settings = _LOG_PROB.choose(logits, check, temperature)
    tokens = operand("log_prob", "tokens", tokens, logits)
    if mask is not None:
        mask = operand("log_prob", "mask", mask, logits)
    results: list[Tensor] = op(logits, tokens, *settings, mask, bool(entropy))
    return (results[0], results[1]) if entropy else results[0]


def top_logprobs(
    logits: Tensor,
    n: SupportsIndex,
    temperature: Setting = 1.0,
    *,
    mask: Tensor | None = None,
    check: bool = True,
) -> tuple[Tensor, Tensor]:
    """The likeliest tokens of each row, in falling order and ties by index. There is no gradient.

    Args:
        logits: Of shape ``[..., categories]``.
        n: How many. If fewer are possible, the rest are ``-inf`` with the token -1.
        temperature: As in :func:`sample`. At zero only the first maximum is possible.
        mask: As in :func:`sample`.
        check: If true, a bad row raises ``ValueError``. If false, nothing synchronises, and a bad
            row gets NaN and the number of categories.

    Returns:
        ``(logprobs, tokens)``, each of shape ``[..., n]``.
    """
    op, settings = _TOP_LOGPROBS.choose(logits, check, temperature)
    if mask is not None:
        mask = operand("top_logprobs", "mask", mask, logits)
    results = op(logits, arguments.number("top_logprobs", "n", n, int), *settings, mask)
    return results[0], results[1]


def penalize_(
    logits: Tensor,
    tokens: Tensor,
    repetition: Setting = 1.0,
    presence: Setting = 0.0,
    frequency: Setting = 0.0,
    *,
    prompt: Tensor | None = None,
) -> Tensor:
    """Lower, in place, the logits of tokens that the text already has. There is no gradient.

    The time grows with the lengths, not with the number of categories. A token past the end or a
    bad setting raises ``ValueError``. On CUDA nothing synchronises, so where that value is in a
    tensor, the row becomes NaN, and the next checked call raises.

    Args:
        logits: Of shape ``[..., categories]``.
        tokens: The output so far, of shape ``[..., length]`` and padded with negative numbers.
        repetition: Divides a positive logit, and multiplies any other, once for a token that is in
            the output or the prompt. It must be positive.
        presence: Is then subtracted for a token that is in the output.
        frequency: Is then subtracted for each time that the token is in the output.
        prompt: The input, in the form of ``tokens``.

    Returns:
        ``logits``.
    """
    op, settings = _PENALIZE.choose(logits, True, repetition, presence, frequency)
    if prompt is not None:
        prompt = operand("penalize_", "prompt", prompt, logits)
    result: Tensor = op(logits, operand("penalize_", "tokens", tokens, logits), *settings, prompt)
    return result
