"""Makes the module from a program's finished graph."""

import operator
from collections.abc import Sequence

from torch import Tensor, fx, nn

from torch_paddle._listing import listing
from torch_paddle._programs import inputs, modules, naming, precision
from torch_paddle._programs.builder import Builder
from torch_paddle._programs.outline import drop_unused
from torch_paddle._programs.program import Program


def assemble(g: Builder, program: Program, outputs: str | Sequence[str] | None) -> fx.GraphModule:
    # Members are named before the cut, so that it does not change their names.
    root = g.finish()
    if outputs is not None:
        _cut(g.graph, outputs)
    precision.resolve_dtypes(
        g.graph, root, precision.guard_large_weights(g.graph, root, g.constants)
    )
    inputs.check_inputs(g.graph, program.body.arguments)
    # Only a graph that needs our tracer names it, so that others unpickle without this package.
    if not _needs_tracer(g.graph, root):
        return fx.GraphModule(root, g.graph)
    graph = fx.Graph(tracer_cls=modules.Tracer)
    graph.output(graph.graph_copy(g.graph, {}))
    return fx.GraphModule(root, graph)


def _cut(graph: fx.Graph, outputs: str | Sequence[str]) -> None:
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


def _needs_tracer(graph: fx.Graph, root: nn.Module) -> bool:
    members = (operator.attrgetter(n.target)(root) for n in graph.find_nodes(op="get_attr"))
    has_buffers = any(isinstance(x, Tensor) and not isinstance(x, nn.Parameter) for x in members)
    return has_buffers or naming.would_collide(
        [n.target for n in graph.find_nodes(op="placeholder")]
    )
