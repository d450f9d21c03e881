"""The logits processor that draws each token."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from torch_paddle._generation.hooks import Change, on_first_result, unobserved
from torch_paddle._generation.records import BadRows, Ends, Kept, Logprobs, TrueScores
from torch_paddle._ops.keys import fold_in, key
from torch_paddle._ops.logits import kept_mask, sample


class SamplingProcessor:
    """It comes last, and gives the drawn token the highest score, which greedy decoding then takes.

    Args:
        settings: The arguments for `sample`.
        seeds: One for the call, or one for each request.
        copies: The number of neighbouring rows that each request has.
        step_offsets: Gives what each request's step differs by from the first length of the text.
        is_speculative: Whether transformers will read the scores to steer its drafts.
    """

    def __init__(
        self,
        settings: dict[str, Any],
        seeds: Tensor,
        copies: int,
        step_offsets: Callable[[int], Tensor | None],
        is_speculative: bool,
    ) -> None:
        self._settings, self._copies, self._is_speculative = settings, copies, is_speculative
        self._seeds, self._step_offsets = seeds, step_offsets
        # For each row: its seed, its step less the length of `input_ids`, and its place among the
        # rows that share the seed.
        self._rows: tuple[Tensor, Tensor, Tensor] | None = None
        self._ends, self.bad_rows = Ends(), BadRows(is_speculative)
        # The records that the caller has asked for.
        self.logprobs: Logprobs | None = None
        self.kept: Kept | None = None
        self.true_scores: TrueScores | None = None

    def check_seeds(self, requests: int) -> None:
        if self._seeds.shape not in [(), (requests,)]:
            raise ValueError(
                f"generate: seeds has shape {list(self._seeds.shape)}, but there are {requests} "
                "requests; pass one seed, or one for each request. A pipeline or a trainer gives "
                "all the seeds to each of its batches, so make its batch_size the number of prompts"
            )

    def changes(self) -> dict[str, Change]:
        """What the model's methods must show to this processor."""
        # Token healing first generates by itself.
        changes: dict[str, Change] = {"heal_tokens": unobserved}
        if self.logprobs and self.logprobs.kind == "raw":
            changes["_get_logits_processor"] = on_first_result(self.logprobs.watch_logits)
        # Speculation has one row, and so no padding, and it asks the criteria about drafts.
        if not self._is_speculative:
            changes["_get_stopping_criteria"] = on_first_result(self._ends.watch_criteria)
        return changes

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        (rows, length), categories = input_ids.shape, scores.shape[-1]
        keys = self._keys(rows, length, scores.device)
        # In greedy decoding, infinity forces a token.
        is_greedy = self._settings["temperature"] == 0
        logits = scores.clamp(max=torch.finfo(scores.dtype).max) if is_greedy else scores
        settings = self._settings
        if self.kept:
            # The mask stands for the filters, which need not search for their cut twice.
            words = kept_mask(logits, **settings, check=False)
            settings = {"temperature": settings["temperature"], "mask": words}
        options: dict[str, Any] = {**settings, "key": keys, "check": False}
        logprobs = None
        if self._is_speculative or (self.logprobs and self.logprobs.kind == "processed"):
            tokens, logprobs = sample(logits, **options, logprobs="processed")
        else:
            tokens = sample(logits, **options)
        if self._ends.has_ended is not None:
            tokens = tokens.masked_fill(self._ends.has_ended, -1)
        is_bad = tokens == categories
        if self.logprobs:
            is_bad |= self.logprobs.add(length, tokens, logprobs).isnan()
        if self.kept:
            self.kept.add(length, tokens, words)
        self.bad_rows.add(length, is_bad)
        tokens = tokens.clamp(0, categories - 1)
        if self.true_scores:
            self.true_scores.add(length, scores)
        if logprobs is None or not self._is_speculative:
            return torch.full_like(scores, -torch.inf).scatter_(-1, tokens[:, None], 0.0)
        # An assistant stops drafting by the token's probability, and prompt lookup drops a draft
        # whose score is -inf. So the token keeps its probability, and the others share the rest.
        others, logprobs = max(categories - 1, 1), logprobs.nan_to_num(0)
        rest = (-logprobs.expm1()).clamp(min=1e-30).log() - math.log(others)
        spread = torch.minimum(rest, logprobs - 1)[:, None].expand_as(scores)
        return spread.scatter(-1, tokens[:, None], logprobs[:, None]).to(scores.dtype)

    def _keys(self, rows: int, length: int, device: torch.device) -> Tensor:
        if self._rows is None:
            self.check_seeds(rows // self._copies)
            places = torch.arange(rows, device=device)
            requests = places // self._copies
            seeds, offsets = self._seeds.to(device), torch.zeros_like(places)
            if (of_requests := self._step_offsets(length)) is not None:
                offsets = of_requests.to(device)[requests]
            if seeds.dim() > 0:
                seeds, places = seeds[requests], places % self._copies
            self._rows = seeds, offsets, places
        # An assistant may be on another device.
        seeds, offsets, places = (each.to(device) for each in self._rows)
        keys = key(seeds, offsets + length)
        return keys.where(places[:, None] == 0, fold_in(keys, places))
