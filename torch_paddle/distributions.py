"""Distributions that stand in for torch's, and run on our operators."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch import distributions as theirs

from torch_paddle import _torch_private
from torch_paddle._ops import arguments
from torch_paddle._ops.logits import sample
from torch_paddle._ops.scores import log_prob
from torch_paddle._ops.weights import multinomial

__all__ = ["Categorical"]

_broadcast: Callable[..., torch.Size] = torch.broadcast_shapes


class Categorical(theirs.Categorical):
    """``torch.distributions.Categorical``, with a mask.

    The normalised ``logits`` and ``probs`` are made only if they are read. A category that is
    blocked, or has the probability 0, has the log-probability ``-inf``. Half-precision parameters
    give float32 results.

    Args:
        probs: Non-negative weights of shape ``[..., categories]``.
        logits: In the place of ``probs``.
        validate_args: As in torch. A bad row then raises ``ValueError`` here.
        mask: A tensor, array or list with an element for each category, of any dtype. Zero blocks
            its category. The leading dimensions broadcast with those of the parameter.
    """

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
        *,
        mask: Any = None,  # noqa: ANN401
    ) -> None:
        if (probs is None) == (logits is None):
            raise ValueError("Categorical: pass either probs or logits, and not both")
        name = "logits" if probs is None else "probs"
        given = arguments.tensor("Categorical", name, logits if probs is None else probs)
        if given.dim() == 0:
            raise ValueError(f"Categorical: {name} must have at least one dimension")
        validates = self._validate_args if validate_args is None else validate_args
        # torch's class keeps what it has normalised, so a later change to an argument must not
        # show here either.
        given = given.clone() if given.is_floating_point() else given / 1
        self._mask = None if mask is None else _read_mask(mask, given, validates)
        # The weights, if there are any, and logits that the operators take.
        self._weights: Tensor | None = None
        self._param = given
        if probs is not None:
            self._weights = self._blocked(_widened(given), 0)
            self._param = _logarithm(self._weights)
        if self._mask is not None and self._mask.shape != given.shape:
            self._param = self._param.expand(_broadcast(given.shape, self._mask.shape))
        self._num_events = given.shape[-1]
        self._normalised: dict[str, Tensor] = {}
        # From the last log_prob, by whether gradients were enabled.
        self._entropy: dict[bool, Tensor] = {}
        theirs.Distribution.__init__(self, self._param.shape[:-1], validate_args=False)
        self._validate_args = validates
        if validates:
            self._check_rows()

    def __repr__(self) -> str:
        name = "logits" if self._weights is None else "probs"
        return f"{type(self).__name__}({name}: {self.param_shape})"

    def __getstate__(self) -> dict[str, Any]:
        # Copying a tensor counts as a write to the copy.
        self._follow_writes()
        return vars(self) | {"_normalised": {}}

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> "Categorical":  # noqa: ANN401
        self._follow_writes()
        new: Categorical = self._get_checked_instance(Categorical, _instance)  # type: ignore[no-untyped-call]
        param = self._param.expand(*batch_shape, -1)
        vars(new).update(
            vars(self), _param=param, _batch_shape=param.shape[:-1], _normalised={}, _entropy={}
        )
        return new

    @property
    def logits(self) -> Tensor:
        return self._lazily(
            "logits", lambda: self._blocked(_widened(self._param), -math.inf).log_softmax(-1)
        )

    @logits.setter
    def logits(self, logits: Tensor) -> None:
        Categorical.__init__(self, logits=logits, mask=self._mask)

    @property
    def probs(self) -> Tensor:
        if (weights := self._weights) is None:
            return self._lazily("probs", lambda: self.logits.exp())
        return self._lazily(
            "probs", lambda: (weights / weights.sum(-1, keepdim=True)).expand(self.param_shape)
        )

    @probs.setter
    def probs(self, probs: Tensor) -> None:
        Categorical.__init__(self, probs=probs, mask=self._mask)

    @property
    def mode(self) -> Tensor:
        self._follow_writes()
        return self._first_maxima(check=self._param.is_cpu)

    def sample(self, sample_shape: Sequence[int] = (), *, key: Tensor | None = None) -> Tensor:
        """Draws categories. ``key`` is one for the call, or one for each row of the batch."""
        self._follow_writes()
        # On other devices a check would wait for the device, and validation has made one.
        check = self._param.is_cpu
        if len(sample_shape) == 0:
            return sample(self._param, mask=self._mask, key=key, check=check)
        shape = (*sample_shape, *self.batch_shape)
        if 0 in shape:
            return self._param.new_empty(shape, dtype=torch.int64)
        if isinstance(key, Tensor) and key.dim() > 1:
            key = key.expand(*self.batch_shape, -1).flatten(0, -2)
        # `sample` would read a row once for each draw.
        weights = self.probs.detach().reshape(-1, self._num_events)
        drawn = multinomial(weights, math.prod(sample_shape), True, key=key, check=check)
        return drawn.T.reshape(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        self._follow_writes()
        if self._validate_args:
            self._validate_sample(value)
        tokens = value.long()
        if not self._validate_args:
            # A negative token would pass for padding. One past the end gives NaN.
            tokens = tokens.masked_fill(tokens < 0, self._num_events)
        if tokens.shape == self.batch_shape and self._weights is None:
            return self._score(tokens)
        # The dimensions that the batch lacks become the last, so that no row is read twice.
        shape = _broadcast(tokens.shape, self.batch_shape)
        batch = (1,) * (len(shape) - len(self.batch_shape)) + tuple(self.batch_shape)
        extra = tuple(dim for dim, size in enumerate(shape) if size != batch[dim])
        last = tuple(range(len(shape) - len(extra), len(shape)))
        moved = tokens.expand(shape).movedim(extra, last)
        count = math.prod([shape[dim] for dim in extra])
        logprobs = self._score(moved.reshape(*self.batch_shape, count))
        return logprobs.reshape(moved.shape).movedim(last, extra).contiguous()

    def entropy(self) -> Tensor:
        self._follow_writes()
        if (entropy := self._entropy.pop(torch.is_grad_enabled(), None)) is not None:
            return entropy
        none = self._param.new_empty((*self.batch_shape, 0), dtype=torch.int64)
        return log_prob(self._param, none, mask=self._mask, entropy=True, check=False)[1]

    def _score(self, tokens: Tensor) -> Tensor:
        if (weights := self._weights) is not None:
            # Through their logarithms, the weights at or near zero would lose their gradient.
            chosen = weights.expand(self.param_shape).gather(-1, tokens)
            return _logarithm(chosen / weights.sum(-1, keepdim=True))
        # The entropy is nearly free here, and then shares the backward pass too.
        logprobs, entropy = log_prob(
            self._param, tokens, mask=self._mask, entropy=True, check=False
        )
        # A tensor of vmap or another transform must not outlive it.
        if torch.compiler.is_compiling() or not _is_transformed(entropy):
            self._entropy = {torch.is_grad_enabled(): entropy}
        return logprobs

    def _first_maxima(self, check: bool) -> Tensor:
        # Without a key, even a greedy call would advance torch's generator.
        key = self._param.new_zeros(2, dtype=torch.int64)
        return sample(self._param, 0.0, mask=self._mask, key=key, check=check)

    def _check_rows(self) -> None:
        try:
            self._first_maxima(check=True)
        except ValueError as error:
            cause = str(error).removeprefix("sample: ")
            if self._weights is not None:
                cause = (
                    "probs must be finite and non-negative, with a positive one that is allowed in "
                    f"each row; of their logarithms, {cause}"
                )
            raise ValueError(f"Categorical: {cause}") from None

    def _blocked(self, values: Tensor, fill: float) -> Tensor:
        return values if self._mask is None else values.where(self._mask, fill)

    def _follow_writes(self) -> None:
        """torch's class draws from the `probs` that it hands out, so a write to them counts."""
        if self._normalised and not torch.compiler.is_compiling():
            for name, values in self._normalised.items():
                if _torch_private.version(values) > 0:
                    setattr(self, name, values)

    def _lazily(self, name: str, make: Callable[[], Tensor]) -> Tensor:
        if name not in self._normalised:
            # As in torch, a first read without gradients must not spoil the later ones.
            with torch.inference_mode(False), torch.enable_grad():
                self._normalised[name] = make()
        return self._normalised[name]


def _widened(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def _logarithm(weights: Tensor) -> Tensor:
    """That of zero puts no NaN into the gradient."""
    is_zero = weights == 0
    return weights.masked_fill(is_zero, 1).log().masked_fill(is_zero, -math.inf)


def _is_transformed(tensor: Tensor) -> bool:
    return torch.func.debug_unwrap(tensor) is not tensor


def _read_mask(mask: Any, param: Tensor, validates: bool) -> Tensor:  # noqa: ANN401
    """A bool copy on the device of `param`."""
    if not isinstance(mask, Tensor):
        mask = torch.from_numpy(np.array(mask))
    pairs = zip(mask.shape[::-1], param.shape[::-1], strict=False)
    if mask.shape[-1:] != param.shape[-1:] or any(a != b and 1 not in (a, b) for a, b in pairs):
        raise ValueError(
            f"Categorical: mask must have an element for each category, and broadcast with the "
            f"parameter's shape {list(param.shape)}, but it has shape {list(mask.shape)}"
        )
    # One that is meant to be added to the logits would block just the wrong categories. Using
    # torch.compile anywhere turns validation off, so this looks whenever that costs no wait.
    is_at_hand = mask.is_cpu and not torch.compiler.is_compiling() and not _is_transformed(mask)
    if (
        (validates or is_at_hand)
        and mask.dtype.is_signed
        and mask.numel() > 0
        and not mask.min() >= 0
    ):
        raise ValueError(
            f"Categorical: mask must be zero where it blocks a category and positive elsewhere, "
            f"but it holds {mask.min().item()}"
        )
    allowed: Tensor = mask.to(param.device, torch.bool, copy=True)
    return allowed


@theirs.register_kl(Categorical, Categorical)  # type: ignore[no-untyped-call, untyped-decorator]
@theirs.register_kl(Categorical, theirs.Categorical)  # type: ignore[no-untyped-call, untyped-decorator]
@theirs.register_kl(theirs.Categorical, Categorical)  # type: ignore[no-untyped-call, untyped-decorator]
def _kl_divergence(p: theirs.Categorical, q: theirs.Categorical) -> Tensor:
    """torch's formula has NaN in its gradient wherever a category is blocked."""
    gaps = p.logits - q.logits
    if not isinstance(q, Categorical):
        # torch's class gives a probability of zero a finite logit.
        gaps = gaps.masked_fill(q.probs == 0, math.inf)
    return (p.probs * gaps.where(p.probs > 0, 0)).sum(-1)
