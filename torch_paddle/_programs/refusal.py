"""The error for a model that has something which is not supported."""

import collections
import re
from collections.abc import Iterable

from torch import fx

from torch_paddle._programs import cuts

# The operators that will stay unsupported, by their kind.
_OUT_OF_SCOPE = {
    "a loss": r"\w*(_loss\w*|cross_entropy\w*)|warp(ctc|rnnt)|nce|hierarchical_sigmoid",
    "an operator on sparse tensors": r"sparse_\w+|\w+_sp|to_sparse_\w+",
    "an operator on sequences with LoD": r"sequence_(?!mask)\w+|lod_r\w+|\w*_lod_tensor|lstmp?|gru"
    r"|im2sequence|crf_decoding|ctc_align|beam_search\w*|collect_fpn_proposals|generate_proposals",
    "an operator of oneDNN's int8 programs": r"(de|re)?quantize|onednn_op\.\w+",
    "a custom operator": r"custom_op\.\w+|py_func",
}


class UnsupportedModelError(NotImplementedError):
    """
    Attributes:
        problems: Each thing that is not supported, with how often the program has it.
        cut: The `outputs` that leave them all out. It is empty if there are none such.
    """

    problems: dict[str, int]
    cut: list[str]


def refusal(source: str, problems: Iterable[str], graph: fx.Graph | None) -> UnsupportedModelError:
    """`graph` is given if a cut of it may help."""
    counts = dict(sorted(collections.Counter(map(_with_kind, problems)).items()))
    cut = cuts.before(graph, (n for n in graph.nodes if cuts.LACKS in n.meta)) if graph else []
    lines = "".join(f"\n  {what} ({count}x)" for what, count in counts.items())
    advice = f"\nWhat comes before that loads with outputs={cut}" * bool(cut)
    error = UnsupportedModelError(f"jit.load: {source} uses what is not supported:{lines}{advice}")
    error.problems, error.cut = counts, cut
    return error


def _with_kind(problem: str) -> str:
    name = problem.removesuffix(" (.pdmodel)")
    kinds = (kind for kind, names in _OUT_OF_SCOPE.items() if re.fullmatch(names, name))
    return f"{problem}, which is {kind}" if (kind := next(kinds, None)) else problem
