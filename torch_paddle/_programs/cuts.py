"""Cuts a graph short, and finds the cut that would leave some of its nodes out."""

from collections.abc import Iterable, Sequence

from torch import fx

from torch_paddle._listing import listing
from torch_paddle._programs import precision
from torch_paddle._programs.outline import drop_unused

# Keys of a node's meta: whether it is one of the program's tensors, and what we lack to compute it.
IS_TENSOR, LACKS = "is_tensor", "lacks"
_MOST_NAMES = 16
# These take nothing from a tensor but its shape, dtype or device.
_INSPECTIONS = ("size", "dim", "numel", "new_full", getattr)


def cut(graph: fx.Graph, outputs: str | Sequence[str]) -> None:
    names = [outputs] if isinstance(outputs, str) else list(outputs)
    *nodes, end = graph.nodes
    named = {node.name: node for node in nodes if node.target is not precision.model_dtype}
    if not names or not all(name in named for name in names):
        raise ValueError(
            f"jit.load: outputs must name nodes that print(model.code) shows, but it is "
            f"{outputs!r}. From the last, they are {listing([*reversed(named)])}"
        )
    end.args = (tuple(named[name] for name in names) if names[1:] else named[names[0]],)
    drop_unused(graph)


def lacks(graph: fx.Graph) -> list[str]:
    return [what for node in graph.nodes for what in node.meta.get(LACKS, [])]


def before(graph: fx.Graph, unwanted: Iterable[fx.Node]) -> list[str]:
    """Names the last tensors that are computed from the inputs without any `unwanted` node."""
    dropped, computed = set(unwanted), set(graph.find_nodes(op="placeholder"))
    for node in graph.nodes:
        if not dropped.isdisjoint(node.all_input_nodes):
            dropped.add(node)
        elif node.target not in _INSPECTIONS and not computed.isdisjoint(node.all_input_nodes):
            computed.add(node)
    # Unpickling loses the marks, and then any node serves.
    is_marked = any(IS_TENSOR in node.meta for node in graph.nodes)
    found = []
    for node in reversed(graph.nodes):
        if node in dropped or node not in computed or dropped.isdisjoint(node.users):
            continue
        if is_marked and IS_TENSOR not in node.meta:
            dropped.add(node)
        elif node.op != "placeholder":
            found.append(node.name)
    return found[:_MOST_NAMES][::-1]
