"""Moves the nodes of a loop's or a branch's body out of a graph, into a module of their own."""

from typing import Any

from torch import fx, nn

from torch_paddle import _torch_private


def nodes_after(mark: fx.Node) -> list[fx.Node]:
    nodes = []
    while (mark := mark.next).op != "root":
        nodes.append(mark)
    return nodes


def outline(
    graph: fx.Graph, nodes: list[fx.Node], results: list[Any]
) -> tuple[fx.GraphModule, list[fx.Node]]:
    """Returns the module, and what it takes from outside after its own placeholders.

    Layers and weights are among the latter, so that each has one place and one name in the model.
    """
    body = fx.Graph()
    captured: list[fx.Node] = []
    copies = {n: body.placeholder(n.name) for n in nodes if n.op == "placeholder"}

    def inside(node: fx.Node) -> fx.Node:
        if node not in copies:
            with body.inserting_before(output):
                copies[node] = body.placeholder(f"outer_{len(captured)}")
            captured.append(node)
        return copies[node]

    # Every placeholder goes before this node, which is removed afterwards.
    output = body.output(None)
    moved = [node for node in nodes if node.op != "get_attr"]
    for node in moved:
        if node.op == "call_module":
            layer = inside(graph.create_node("get_attr", node.target, name=f"{node.name}_layer"))
            args = (layer, *fx.map_arg(node.args, inside))
            copies[node] = body.create_node("call_method", "__call__", args, name=node.name)
        elif node.op != "placeholder":
            copies[node] = body.node_copy(node, inside)
    body.output(fx.map_arg(tuple(results), inside))
    body.erase_node(output)
    for node in reversed(moved):
        graph.erase_node(node)
    drop_unused(body)
    return fx.GraphModule(nn.Module(), body), captured


def drop_unused(graph: fx.Graph) -> None:
    """No translation has a side effect but a check, so any other node without users is needless."""
    for node in reversed(graph.nodes):
        is_check = node.target is _torch_private.traceable_assert
        if not (node.users or is_check) and node.op not in ("placeholder", "output"):
            graph.erase_node(node)
