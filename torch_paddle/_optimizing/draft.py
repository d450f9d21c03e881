"""A module's graph while it is rewritten. It borrows the module's members, and changes none."""

import operator
from typing import Any

from torch import Tensor, fx, nn

from torch_paddle._programs import copying, modules, naming
from torch_paddle._programs.outline import drop_unused


def first_operand(node: fx.Node) -> Any:  # noqa: ANN401
    return next(iter(node.args), None)


class Draft:
    """
    Attributes:
        constants: The value of each node that is the same in every call.
    """

    def __init__(self, model: fx.GraphModule) -> None:
        self.graph = fx.Graph(tracer_cls=modules.Tracer)
        self.graph.output(self.graph.graph_copy(model.graph, {}))
        self.constants: dict[fx.Node, Any] = {}
        self._layers: dict[fx.Node, nn.Module] = {}
        for node in self.graph.nodes:
            if node.op in ("get_attr", "call_module"):
                member = operator.attrgetter(node.target)(model)
                (self._layers if isinstance(member, nn.Module) else self.constants)[node] = member

    def layer(self, node: fx.Node) -> Any:  # noqa: ANN401
        return self._layers[node]

    def kind(self, node: object) -> Any:  # noqa: ANN401
        """A call's function, method name or class. A layer with hooks may do anything."""
        if not isinstance(node, fx.Node) or not node.op.startswith("call"):
            return None
        if node.op != "call_module":
            return node.target
        layer = self._layers[node]
        return None if copying.is_patched(layer) or node.kwargs else type(layer)

    def constant(self, operand: Any) -> Any:  # noqa: ANN401
        """It is None for what is not constant."""
        return self.constants.get(operand) if isinstance(operand, fx.Node) else operand

    def call(self, layer: nn.Module, *args: Any, before: fx.Node, name: str = "") -> fx.Node:  # noqa: ANN401
        with self.graph.inserting_before(before):
            node = self.graph.create_node("call_module", "layer", args, name=name or "layer")
        self._layers[node] = layer
        return node

    def become(self, node: fx.Node, layer: nn.Module, *args: Any) -> None:  # noqa: ANN401
        """The node keeps its name and its users."""
        self._layers[node] = layer
        node.op, node.target, node.args, node.kwargs = "call_module", node.name, args, {}

    def bypass(self, node: fx.Node, source: fx.Node) -> None:
        node.replace_all_uses_with(source)
        self.graph.erase_node(node)

    def finish(self) -> fx.GraphModule:
        """Members are named after their nodes, and what was one tensor or layer stays one."""
        literals = {n: x for n, x in self.constants.items() if not isinstance(x, Tensor)}
        for node in self.graph.nodes:
            if node in self.constants and node not in literals:
                node.op, node.args, node.kwargs = "get_attr", (), {}
            elif not literals.keys().isdisjoint(node.all_input_nodes):
                given = node.args, node.kwargs
                node.args, node.kwargs = fx.map_arg(given, lambda n: literals.get(n, n))
        drop_unused(self.graph)
        tree, paths, copies = naming.Tree(), {}, {}  # type: ignore[var-annotated]
        for node in self.graph.nodes:
            if node.op in ("get_attr", "call_module"):
                member = self.constants[node] if node in self.constants else self._layers[node]
                if member not in paths:
                    own = (
                        member.detach().clone()
                        if isinstance(member, Tensor)
                        else copying.copied(member, copies).requires_grad_(False)
                    )
                    paths[member] = tree.add(node.name, own)
                node.target = paths[member]
        return fx.GraphModule(tree.root, self.graph).eval()
