"""The best sequences of taggers and beam searches."""

from __future__ import annotations

from torch import Tensor

from torch_paddle._programs.builder import Builder
from torch_paddle._programs.modules import decoding
from torch_paddle._programs.operands import require_rank
from torch_paddle._programs.registry import translates


@translates()
def gather_tree(g: Builder, ids: Tensor, parents: Tensor) -> Tensor:
    require_rank(ids, 3)
    sequences: Tensor = g.layer(decoding.GatherTree(), "gather_tree")(ids, parents)
    return sequences


@translates()
def viterbi_decode(
    g: Builder,
    emissions: Tensor,
    transitions: Tensor,
    lengths: Tensor,
    *,
    include_bos_eos_tag: bool = True,
) -> tuple[Tensor, Tensor]:
    require_rank(emissions, 3)
    layer = g.layer(decoding.Viterbi(include_bos_eos_tag), "viterbi_decode")
    found = layer(g.widened(emissions), g.widened(transitions), lengths)
    return found[0], found[1]
