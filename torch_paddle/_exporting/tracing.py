"""Takes a module through torch.export, with other code for what torch cannot follow."""

import contextlib
import copy
import functools
import io
import itertools
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor, fx, nn
from torch.fx import traceback
from torch.fx.experimental import symbolic_shapes

from torch_paddle import _torch_private
from torch_paddle._exporting import known_sizes
from torch_paddle._programs import modules
from torch_paddle._programs.inputs import InputSpec

# By a layer's class, a function or a method's name. A layer's rule takes the layer first.
Rules: TypeAlias = Mapping[Any, Callable[..., Any]]

_ORIGIN = "torch_paddle.node"
# torch's tracer replaces it with one that cannot be called again after an error.
_CALL = nn.Module.__call__


class Request(NamedTuple):
    """`traced` has the shapes to trace with, and `example` has values too."""

    model: fx.GraphModule
    spec: InputSpec
    traced: list[Tensor]
    example: list[Tensor]
    output_names: list[str]
    file: Path
    announce: Callable[[str], object]


class Written(NamedTuple):
    """`run_in_integers` runs a quantised file with the kernels that a runtime makes of it."""

    run: Callable[[list[Tensor]], list[Tensor]]
    inputs: InputSpec
    outputs: InputSpec
    run_in_integers: Callable[[list[Tensor]], list[Tensor]] | None = None


class NodeError(Exception):
    """A node of the module, by name, cannot be exported. The message completes a sentence."""

    def __init__(self, node: str | None, reason: str) -> None:
        super().__init__(reason)
        self.node = node


def origin(node: fx.Node) -> str | None:
    """The name of the module's node that an exported one comes from."""
    name: str | None = node.meta.get("custom", {}).get(_ORIGIN)
    return name


def reason_for(error: BaseException) -> str:
    if isinstance(error, symbolic_shapes.GuardOnDataDependentSymNode):
        return "torch.export cannot follow it for a size that depends on the data"
    first, *rest = str(error).strip().splitlines() or [repr(error)]
    return " ".join([first, *rest[: first.endswith(":")]])[:300]


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """The exporters print whole graphs, and warn of their own internals."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)


def _for_large_sizes(condition: Any) -> Any:  # noqa: ANN401
    """The condition or its opposite, if one of them holds for any sizes that are large."""
    symbols = sorted(condition.free_symbols, key=str)
    if len(symbols) > 6:
        return None
    tried = itertools.product([1009, 2**20], repeat=len(symbols))
    answers = {condition.subs(dict(zip(symbols, sizes, strict=True))) for sizes in tried}
    return None if len(answers) > 1 else condition if answers.pop() else ~condition


class _Interpreter(fx.Interpreter):
    def __init__(self, module: fx.GraphModule, rules: Rules) -> None:
        super().__init__(module)
        self.extra_traceback, self._rules = False, rules

    def run_node(self, n: fx.Node) -> Any:  # noqa: ANN401
        """torch asks whether a size is 0 or 1 to choose a kernel, and cannot tell for one that
        comes from data. Such a size is then taken to be large, as an input's is."""
        assumed = set()
        # The interpreter would replace the annotation with the node's own.
        n.meta["custom"] = traceback.get_current_meta().get("custom", {}).copy()
        while True:
            try:
                return super().run_node(n)
            except symbolic_shapes.GuardOnDataDependentSymNode as error:
                assumption = _for_large_sizes(error.cond)
                if assumption is None or assumption in assumed:
                    raise
                assumed.add(assumption)
                sizes = _torch_private.detect_fake_mode().shape_env
                sizes.guard_or_defer_runtime_assert(assumption, f"{n.name} needs {assumption}")

    def call_module(self, target: Any, args: Any, kwargs: Any) -> Any:  # noqa: ANN401
        return self._call(self.fetch_attr(target), *args, **kwargs)

    def call_method(self, target: Any, args: Any, kwargs: Any) -> Any:  # noqa: ANN401
        if target == "__call__":  # A body takes its layers as arguments.
            return self._call(*args, **kwargs)
        if target in self._rules:
            return self._rules[target](*args, **kwargs)
        return super().call_method(target, args, kwargs)

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:  # noqa: ANN401
        return self._rules.get(target, target)(*args, **kwargs)

    def _call(self, layer: nn.Module, *args: object, **kwargs: object) -> Any:  # noqa: ANN401
        if rule := self._rules.get(type(layer)):
            return rule(layer, *args, **kwargs)
        return _CALL(layer, *args, **kwargs)


class _Outermost(_Interpreter):
    def run_node(self, n: fx.Node) -> Any:  # noqa: ANN401
        if n.op in ("placeholder", "output"):
            return super().run_node(n)
        try:
            with traceback.annotate({_ORIGIN: n.name}):
                return super().run_node(n)
        except Exception as error:
            raise NodeError(n.name, reason_for(error)) from error


def editable(model: fx.GraphModule) -> fx.GraphModule:
    """A copy whose graph may be changed for a trace. It shares the layers."""
    edited = copy.copy(model)
    edited.graph = copy.deepcopy(model.graph)
    known_sizes.restore(edited)
    return edited


def _plain(model: fx.GraphModule, rules: Rules) -> nn.Module:
    """It has the model's members and signature. torch would run a GraphModule's graph itself."""
    plain, interpreter = nn.Module(), _Outermost(model, rules)
    vars(plain).update(vars(model))
    plain.forward = functools.wraps(model.forward)(lambda *inputs: interpreter.run(*inputs))
    return plain


def trace(
    model: fx.GraphModule, rules: Rules, spec: InputSpec, inputs: list[Tensor]
) -> torch.export.ExportedProgram:
    """A size that varies stays so, unless the model fixes it. The check then tries another."""
    _, *bodies = (each for each in model.modules() if isinstance(each, fx.GraphModule))
    # torch's own loop and branch compile their bodies, and cannot follow an interpreter.
    bodies = bodies if modules.While in rules else []
    for body in bodies:
        vars(body)["forward"] = _Interpreter(body, rules).run
    varying = [
        {dim: torch.export.Dim.AUTO for dim, size in enumerate(shape) if size is None}
        for shape, _ in spec.values()
    ]
    try:
        # torch would otherwise assume that no size is 0 or 1.
        with (
            _torch_private.shape_settings.patch(backed_size_oblivious=True),
            traceback.preserve_node_meta(),
        ):
            return torch.export.export(_plain(model, rules), tuple(inputs), dynamic_shapes=varying)
    finally:
        for body in bodies:
            del vars(body)["forward"]
