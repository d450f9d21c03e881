"""What a module says of its inputs, and checks that survive pickling, scripting and export."""

import ast
import operator
import re
from typing import Any, TypeAlias

import torch
from torch import fx

from torch_paddle import _torch_private
from torch_paddle._programs.program import Variable

InputSpec: TypeAlias = dict[str, tuple[tuple[int | None, ...], torch.dtype]]


def describe(model: fx.GraphModule, spec: InputSpec, output_names: list[str]) -> None:
    """They are plain data, so that a pickle names nothing of ours."""
    attributes = {"input_spec": spec, "output_names": output_names}
    vars(model).update(attributes)
    model.meta[_torch_private.preserved_attributes] = attributes


def spec_of(model: fx.GraphModule) -> InputSpec | None:
    """fx drops attributes when it copies a module that was unpickled, but the checks remain."""
    if "input_spec" in vars(model):
        return vars(model)["input_spec"]  # type: ignore[no-any-return]
    checks = model.graph.find_nodes(op="call_function", target=_torch_private.traceable_assert)
    messages, spec = "\n".join(str(check.args[1]) for check in checks), {}
    for node in model.graph.find_nodes(op="placeholder"):
        rule = rf"input {node.target} must .*"
        found = re.search(rf"{rule} declares (\w+)\n.*{rule} as in (.*)", messages)
        if not found:
            return None
        spec[str(node.target)] = tuple(ast.literal_eval(found[2])), getattr(torch, found[1])
    return spec


def check_inputs(graph: fx.Graph, declared: list[Variable]) -> None:
    """An input of another rank or kind would often run, and give a wrong result."""
    inputs = graph.find_nodes(op="placeholder")
    first = next(node for node in graph.nodes if node.op != "placeholder")
    for node, variable in zip(inputs, declared, strict=True):
        if node.users:
            with graph.inserting_before(first):
                _check(graph, node, variable)


def _check(graph: fx.Graph, x: fx.Node, variable: Variable) -> None:
    users, dtype, rank = set(x.users), variable.dtype, len(variable.shape)

    def call(function: Any, *args: Any) -> fx.Node:  # noqa: ANN401
        kind = "call_method" if isinstance(function, str) else "call_function"
        return graph.create_node(kind, function, args, name="check")

    def expect(found: fx.Node, wanted: object, rule: str) -> None:
        message = f"jit.load: the model's input {x.target} must {rule}"
        call(_torch_private.traceable_assert, call(operator.eq, found, wanted), message)

    name = str(dtype).removeprefix("torch.")
    kind = "a floating-point" if dtype.is_floating_point else "an integer"
    is_exact = dtype == torch.bool or dtype.is_complex
    rule = f"have {'that' if is_exact else kind} dtype, since the program declares {name}"
    # This call comes first, because its error for a NumPy array says that a Tensor is needed.
    expect(call(torch.is_floating_point, x), dtype.is_floating_point, rule)
    expect(call("dim", x), rank, f"have {rank} dimensions, as in {list(variable.shape)}")
    if is_exact:
        expect(call(getattr, x, "dtype"), dtype, rule)
    elif not dtype.is_floating_point:  # Narrower integers would overflow.
        wider = call(torch.promote_types, call(getattr, x, "dtype"), dtype)
        wide = graph.create_node("call_method", "to", (x, wider), name=f"{x.name}_{name}")
        x.replace_all_uses_with(wide, users.__contains__)
