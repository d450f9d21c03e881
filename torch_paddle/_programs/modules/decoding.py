"""Finds the best sequences of a tagger or a beam search."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.jit import is_scripting  # type: ignore[attr-defined]

from torch_paddle._programs.modules.sizes import as_size, is_exporting


def _follow(parents: Tensor) -> Tensor:
    """For each time and each last state, the state that leads to it.

    `parents[t]` maps a state at time t to the one before. Each round doubles the maps' reach.
    """
    times = torch.arange(parents.size(0), device=parents.device)
    states = torch.arange(parents.size(2), device=parents.device)
    later = torch.minimum(times + 1, times[-1:])
    maps = torch.where((later == times).reshape(-1, 1, 1), states, parents.index_select(0, later))
    # An export serves every length.
    for bits in range(31):
        if is_exporting() or 1 << bits < parents.size(0):
            maps, later = maps.gather(2, maps.index_select(0, later)), later.index_select(0, later)
    return maps


class GatherTree(nn.Module):
    def forward(self, ids: Tensor, parents: Tensor) -> Tensor:
        return ids.gather(2, _follow(parents.long()))


def _advance(
    scores: Tensor, emissions: Tensor, transitions: Tensor, is_running: Tensor
) -> tuple[Tensor, Tensor]:
    """A sequence that has ended keeps its scores, and each of its tags is its own parent."""
    best, parents = (scores.unsqueeze(2) + transitions).max(1)
    tags = torch.arange(scores.size(1), device=scores.device)
    return torch.where(is_running, best + emissions, scores), torch.where(is_running, parents, tags)


def _advance_in_a_graph(
    scores: Tensor, emissions: Tensor, transitions: Tensor, is_running: Tensor, parents: Tensor
) -> tuple[Tensor, Tensor]:
    def step(time: Tensor, scores: Tensor, parents: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        now = time.unsqueeze(0)
        emitted, runs = emissions.index_select(0, now)[0], is_running.index_select(0, now)[0]
        scores, found = _advance(scores, emitted, transitions, runs)
        return time + 1, scores, parents.index_put((now,), found.unsqueeze(0))

    end, time = parents.new_full([], parents.size(0)), parents.new_ones([])
    loop: Any = torch.while_loop
    _, scores, parents = loop(lambda time, *_: time < end, step, (time, scores, parents))
    return scores, parents


class Viterbi(nn.Module):
    """With `has_ends`, the last two rows of the transitions score the first tag and the last."""

    def __init__(self, has_ends: bool) -> None:
        super().__init__()
        self.has_ends = has_ends

    def forward(
        self, emissions: Tensor, transitions: Tensor, lengths: Tensor
    ) -> tuple[Tensor, Tensor]:
        longest = as_size(lengths.max())
        if not is_exporting() and not 0 < longest <= emissions.size(1):
            raise ValueError(
                f"viterbi_decode: the longest length is {longest}; it must be from 1 to "
                f"{emissions.size(1)}"
            )
        times = torch.arange(
            emissions.size(1) if is_exporting() else longest, device=lengths.device
        )
        emissions = emissions.detach().transpose(0, 1)
        transitions, lengths = transitions.detach(), lengths.reshape(-1, 1)
        is_running = times.reshape(-1, 1, 1) < lengths
        scores = emissions[0] + transitions[-1] if self.has_ends else emissions[0].contiguous()
        parents = times.new_zeros([times.size(0), scores.size(0), scores.size(1)])
        scores, parents = self._run(scores, emissions, transitions, is_running, parents)
        if self.has_ends:
            scores = torch.where(lengths > 0, scores + transitions[-2], scores)
        best, last = scores.max(1, True)
        paths = _follow(parents).gather(2, last.expand(times.size(0), -1, -1))
        paths = torch.where(is_running, paths, 0).squeeze(2)
        return best.squeeze(1), paths.index_select(0, (times < lengths.max()).nonzero()[:, 0]).t()

    def _run(
        self,
        scores: Tensor,
        emissions: Tensor,
        transitions: Tensor,
        is_running: Tensor,
        parents: Tensor,
    ) -> tuple[Tensor, Tensor]:
        if not is_scripting():  # noqa: SIM102
            if is_exporting():
                return _advance_in_a_graph(scores, emissions, transitions, is_running, parents)
        for time in range(1, parents.size(0)):
            scores, found = _advance(scores, emissions[time], transitions, is_running[time])
            parents[time] = found
        return scores, parents
