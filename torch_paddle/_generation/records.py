"""What a call keeps of its steps: log-probabilities, kept tokens, scores, ended and bad rows.

A record is filed under the text's length. A draft's is then replaced by the target's, which comes
later and has the same length.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torch_paddle._ops.logits import kept_mask
from torch_paddle._ops.scores import log_prob


def _stacked(steps: dict[int, Tensor], text: Tensor) -> Tensor:
    return torch.stack([steps[each] for each in range(min(steps), text.shape[1])], 1)


class Logprobs:
    """Each drawn token's log-probability, of the `kind` that `sample` names."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._steps: dict[int, Tensor] = {}
        self._raw_logits: Tensor | None = None

    def add(self, length: int, tokens: Tensor, processed: Tensor | None) -> Tensor:
        """Gives the step's log-probabilities. A negative token is padding."""
        logits, self._raw_logits = self._raw_logits, None
        if logits is not None:
            self._steps[length] = log_prob(logits, tokens, check=False)
        elif processed is not None:
            self._steps[length] = processed.masked_fill(tokens < 0, 0)
        return self._steps[length]

    def of_text(self, text: Tensor) -> Tensor:
        return _stacked(self._steps, text)

    def watch_logits(self, processors: list[Any]) -> list[Any]:
        def keep(input_ids: Tensor, scores: Tensor) -> Tensor:
            # The other processors may change theirs in place.
            self._raw_logits = scores
            return scores.clone()

        return type(processors)([keep, *processors])


class Kept:
    """The tokens that each one was drawn from, as `kept_mask` gives them."""

    def __init__(self) -> None:
        self._words: dict[int, Tensor] = {}
        self._is_padding: dict[int, Tensor] = {}

    def add(self, length: int, tokens: Tensor, words: Tensor) -> None:
        """A negative token is padding."""
        self._words[length], self._is_padding[length] = words, tokens < 0

    def of_text(self, text: Tensor) -> Tensor:
        """Padding keeps its own token alone, so that it is scored as 0, as it was reported."""
        words, is_padding = _stacked(self._words, text), _stacked(self._is_padding, text)
        padding = text[:, min(self._words) :].to(words.device)[is_padding][:, None]
        is_own_word = torch.arange(words.shape[-1], device=words.device) == padding // 32
        words[is_padding] = is_own_word.int() << (padding % 32).int()
        return words


class Ends:
    """Which rows have ended. transformers pads those, whatever token is drawn for them."""

    def __init__(self) -> None:
        self.has_ended: Tensor | None = None

    def watch_criteria(self, criteria: Any) -> Any:  # noqa: ANN401
        # Without an end token, transformers lets a row go on until all have stopped.
        if not any(hasattr(each, "eos_token_id") for each in criteria):
            return criteria

        def call(_: object, *args: object, **kwargs: object) -> Tensor:
            ends: Tensor = criteria(*args, **kwargs)
            self.has_ended = ends if self.has_ended is None else self.has_ended | ends
            return ends

        return type("WatchedCriteria", (type(criteria),), {"__call__": call})(criteria)


class TrueScores:
    """The scores that transformers' own filters would give.

    transformers stores what our processor returned. As the first of the caller's stopping criteria,
    this overwrites that once the token has been taken, and before any other can read it.
    """

    def __init__(self, settings: dict[str, Any], is_sampling: bool, renormalizes: bool) -> None:
        self._settings, self._is_sampling, self._renormalizes = settings, is_sampling, renormalizes
        self._waiting: dict[int, Tensor] = {}

    def add(self, length: int, scores: Tensor) -> None:
        if self._is_sampling:
            words = kept_mask(scores, **self._settings, check=False)
            bits = 1 << torch.arange(8, dtype=torch.uint8, device=scores.device)
            is_out = (words.view(torch.uint8)[..., None] & bits).flatten(-2) == 0
            scores = scores / (self._settings["temperature"] or 1)
            scores.masked_fill_(is_out[:, : scores.shape[-1]], -torch.inf)
        self._waiting[length] = scores.log_softmax(-1) if self._renormalizes else scores.clone()

    def __call__(self, input_ids: Tensor, scores: Sequence[Tensor] | None, **_: object) -> Tensor:
        if scores:
            length = input_ids.shape[1]
            for position, true in self._waiting.items():
                if position < length:
                    scores[position - length].copy_(true)
            self._waiting.clear()
        return input_ids.new_zeros(len(input_ids), dtype=torch.bool)


class BadRows:
    """Raises for a step whose scores were bad, unless it was only a draft's."""

    def __init__(self, is_speculative: bool) -> None:
        self._is_speculative = is_speculative
        self._steps: dict[int, Tensor] = {}
        self._so_far: tuple[Tensor, Tensor] | None = None

    def add(self, length: int, is_bad: Tensor) -> None:
        self._steps[length] = is_bad
        if self._is_speculative:
            return
        if is_bad.is_cuda:
            # The host does not wait for the device, and so learns of it a few steps late.
            if self._so_far is None:
                pinned = torch.zeros(len(is_bad), dtype=torch.bool, device="cpu", pin_memory=True)
                self._so_far = is_bad.clone(), pinned
            on_device, on_host = self._so_far
            is_bad = on_host.copy_(on_device.logical_or_(is_bad), non_blocking=True)
        if is_bad.any():
            self.check(length + 1)

    def check(self, length: int) -> None:
        """Looks at the steps that led to a text of this length."""
        steps = [is_bad for position, is_bad in self._steps.items() if position < length]
        if steps and (found := torch.stack(steps).nonzero().tolist()):
            raise ValueError(
                f"generate: row {found[0][1]} has a score that is nan or inf, or all of its scores "
                "are -inf; a score must be finite, or -inf to mask its token"
            )
