"""Makes the module from a program's finished graph."""

import operator

from torch import Tensor, fx, nn

from torch_paddle._programs import inputs, modules, naming, precision
from torch_paddle._programs.builder import Builder
from torch_paddle._programs.program import Program


def assemble(g: Builder, root: nn.Module, program: Program, outputs: list[str]) -> fx.GraphModule:
    precision.resolve_dtypes(
        g.graph, root, precision.guard_large_weights(g.graph, root, g.constants)
    )
    inputs.check_inputs(g.graph, program.body.arguments)
    graph = g.graph
    # Only a graph that needs our tracer names it, so that others unpickle without this package.
    if _needs_tracer(g.graph, root):
        graph = fx.Graph(tracer_cls=modules.Tracer)
        graph.output(graph.graph_copy(g.graph, {}))
    model = fx.GraphModule(root, graph)
    declared = zip(program.input_names, program.body.arguments, strict=True)
    inputs.describe(model, {name: (x.shape, x.dtype) for name, x in declared}, outputs)
    return model


def _needs_tracer(graph: fx.Graph, root: nn.Module) -> bool:
    members = (operator.attrgetter(n.target)(root) for n in graph.find_nodes(op="get_attr"))
    has_buffers = any(isinstance(x, Tensor) and not isinstance(x, nn.Parameter) for x in members)
    return has_buffers or naming.would_collide(
        [n.target for n in graph.find_nodes(op="placeholder")]
    )
