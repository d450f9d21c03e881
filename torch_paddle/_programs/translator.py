"""Walks a program, and builds its graph from the translation of each operation."""

import collections
import keyword
from typing import Any

import torch
from torch import Tensor, fx

from torch_paddle._programs import (  # noqa: F401
    cuts,
    fusion,
    modules,
    operands,
    operators,
    precision,
    shapes,
    writes,
)
from torch_paddle._programs.builder import Builder, Integers, SkippingInitialization, Value
from torch_paddle._programs.outline import drop_unused, nodes_after, outline
from torch_paddle._programs.program import (
    Block,
    DamageError,
    Foreign,
    Operand,
    Operation,
    Program,
    RefusalError,
    Variable,
    check_shape,
    check_size,
    quoted,
    require,
    variables,
)
from torch_paddle._programs.registry import TRANSLATIONS, Translation, UnsupportedError

# In elements. A constant beyond a limit is computed at run time.
MAX_FOLDED, MAX_FOLDED_IN_ALL = 2**20, 2**24
# What any program may fold, and what it may fold for each byte of its file.
FREE_FOLDED_BYTES, FOLDED_BYTES_PER_BYTE = 2**25, 2**11

_COPIES = {"assign", "assign_array", "assign_out"}


class TranslationError(RuntimeError):
    """A fault of ours. Its cause has the traceback."""


class Translator:
    """What is not supported becomes a node that cannot run, and that a cut may drop.

    Attributes:
        problems: What the program has that is not supported.
        lost_writes: The writes that a graph would lose. No cut helps against those.
    """

    def __init__(self, program: Program) -> None:
        writes.release_scratch_weights(program)
        self.problems: list[str] = []
        self.lost_writes = list(writes.Aliases().problems(program.body))
        fusion.prepare_layers(program)
        self.builder = self._g = g = Builder(program)
        self._elements_left = MAX_FOLDED_IN_ALL
        self._bytes_left = FREE_FOLDED_BYTES + FOLDED_BYTES_PER_BYTE * program.size
        self._depth = 0
        # A string tells why a result is not to be had.
        self._values: collections.ChainMap[Variable, Value | str] = collections.ChainMap()
        self._values.update((value.variable, value) for value in g.given)
        with SkippingInitialization():
            self._run(program.body)
        try:
            results = tuple(self._output(variable) for variable in program.body.results)
        except DamageError as error:
            raise RefusalError(f"is damaged: its list of outputs {error}") from None
        g.graph.output(results[0] if len(results) == 1 else results)
        drop_unused(g.graph)

    def _run(self, block: Block) -> None:
        for operation in block.operations:
            name = quoted(operation.name)[1:-1]
            try:
                reasons = self._translate(operation)
            except DamageError as error:
                raise RefusalError(f"is damaged: its operation {name} {error}") from None
            except (RefusalError, TranslationError, MemoryError):
                raise
            except Exception as error:
                raise TranslationError(
                    f"jit.load: torch_paddle failed to translate {name}, with {error!r:.200}. This "
                    "is a fault of torch_paddle; please report it with the traceback"
                ) from error
            if reasons:
                problem = f"{name} {', '.join(dict.fromkeys(reasons))}".strip()
                unknown = self._unknown(problem, operation.inputs)
                # What follows is translated too, so that the list is complete.
                for variable in variables(operation.outputs):
                    self._bind(variable, unknown)

    def _unknown(self, problem: str, given: Operand = None) -> fx.Proxy:
        contents = (getattr(self._values.get(v), "content", None) for v in variables([given]))
        args = tuple(each.node for each in contents if isinstance(each, fx.Proxy))
        node = self._g.graph.create_node("call_function", object, args, name="unsupported")
        node.meta[cuts.LACKS] = [problem]
        self.problems.append(problem)
        unknown: fx.Proxy = self._g.proxy(node)
        return unknown

    def _translate(self, operation: Operation) -> list[str]:
        """Returns what is not supported, each to complete a sentence that begins with its name."""
        if operation.name in ("while", "if"):
            self._control_flow(operation)
            return []
        for block in operation.blocks:
            self._body(block, [], is_loop=True)
        is_copy = operation.name in _COPIES and not operation.attributes
        translation = TRANSLATIONS.get(operation.name)
        if translation is None and not is_copy:
            return [""]
        reasons = list(translation.problems(operation)) if translation else []
        foreign = _foreign(operation.inputs) or _foreign(operation.outputs[:1])
        if foreign:
            return [*reasons, f"on {foreign}"]
        given = self._read(operation.inputs)
        require(next(variables(operation.outputs), None), "has no result")
        if translation is None:
            require(len(given) == 1 and isinstance(given[0], Value), "needs one operand")
            self._bind(operation.outputs[0], given[0].content, given[0].is_wide)
            return []
        # Without the attributes that it lacks, a translation can still tell what else it lacks.
        attributes = operation.attributes
        if reasons:
            attributes = {k: v for k, v in attributes.items() if translation.admits(k, v)}
        if not (reasons and translation.missing(attributes)):
            try:
                self._emit(translation, operation, given, attributes)
            except UnsupportedError as error:
                reasons += error.args
            except DamageError:
                if not reasons:
                    raise
            finally:
                self._g.conversions = {}
        return reasons

    def _emit(
        self,
        translation: Translation,
        operation: Operation,
        given: list[Any],
        attributes: dict[str, Any],
    ) -> None:
        g, values = self._g, operands.values_in(given)
        declared = list(variables(operation.outputs))
        g.result, g.result_count = declared[0], len(declared)
        g.is_wide = any(value.is_wide or value.variable.dtype.is_complex for value in values)
        result: Any = None
        if is_whole := len(attributes) == len(operation.attributes):
            result = shapes.on_integers(operation, given, g.writer)
        attributes = {
            f"{name}_" if keyword.iskeyword(name) else name: operands.shortest_float32(g, value)
            for name, value in attributes.items()
        }
        if result is None and all(isinstance(value.content, Tensor) for value in values):
            result = self._fold(translation, given, attributes)
        if result is None:
            result = translation.function(
                *operands.arguments(g, translation, given, attributes), **attributes
            )
        if not is_whole:
            return
        results = result if isinstance(result, tuple) else (result,)
        for index, output in enumerate(operation.outputs):
            content = results[index] if index < len(results) else None
            reason = f"{operation.name} whose result {index} is used"
            self._bind(output, reason if content is None else content, g.is_wide)

    def _fold(self, translation: Translation, given: list[Any], attributes: dict[str, Any]) -> Any:  # noqa: ANN401
        """Computes an operation on constants at once. It gives None if that would cost too much."""
        g = self._g
        if translation.fold_size is None:
            return None
        g.is_folding = True
        try:
            args = operands.arguments(g, translation, given, attributes)
            check_size(size := max(translation.fold_size(*args, **attributes), 0))
            # A cast can make the result wider than the program declares.
            dtype = attributes.get("dtype") or g.result.dtype
            dtypes = [dtype, *(value.variable.dtype for value in operands.values_in(given))]
            cost = int(size) * max(4, *(each.itemsize for each in dtypes))
            if size > min(MAX_FOLDED, self._elements_left) or cost > self._bytes_left:
                return None
            self._elements_left -= int(size)
            self._bytes_left -= cost
            return translation.function(*args, **attributes)
        except (RefusalError, DamageError, UnsupportedError):
            raise
        except (RuntimeError, IndexError, ValueError, OverflowError) as error:
            # A slip of ours raises on proxies too. Otherwise it was torch that refused the values.
            g.is_folding = False
            translation.function(
                *operands.arguments(g, translation, given, attributes), **attributes
            )
            raise UnsupportedError(
                f"on constants that torch refuses: {quoted(str(error))}"
            ) from None
        finally:
            g.is_folding = False

    def _read(self, operand: Operand) -> Any:  # noqa: ANN401
        if isinstance(operand, list):
            return [self._read(each) for each in operand]
        if not isinstance(operand, Variable):
            return operand
        require(operand in self._values, "reads a variable before it is written")
        if isinstance(value := self._values[operand], Value):
            return value
        return Value(operand, self._unknown(value))

    def _bind(self, output: Operand, content: Any, is_wide: bool = False) -> None:  # noqa: ANN401
        if isinstance(output, list):
            is_counted = isinstance(content, list | tuple)
            require(not is_counted or len(content) == len(output), "has too few or many results")
            require(not isinstance(content, Tensor | Integers), "has a list for its one result")
            for index, each in enumerate(output):
                self._bind(each, content if isinstance(content, str) else content[index], is_wide)
        elif isinstance(output, Variable):
            require(not isinstance(content, list | tuple), "has one result for its list")
            if isinstance(content, Integers) and all(type(item) is int for item in content.items):
                items = torch.tensor(content.items, device="cpu", dtype=torch.int64)
                content = (items[0] if content.is_scalar else items).to(output.dtype)
            if isinstance(content, Tensor):
                check_shape(content.shape)
                is_wide = is_wide or precision.constant_needs_float32(content)
            is_wide = output.dtype == torch.float32 and (is_wide or isinstance(content, Integers))
            if isinstance(content, fx.Proxy) and not output.is_array:
                content.node.meta[cuts.IS_TENSOR] = True
            is_reason = isinstance(content, str)
            self._values[output] = content if is_reason else Value(output, content, is_wide)

    def _output(self, variable: Operand) -> fx.Node:
        if isinstance(variable, Variable) and variable.is_array:
            return self._unknown("a tensor array as a result", variable).node
        return self._result(variable)

    def _result(self, variable: Operand) -> fx.Node:
        """What is returned is copied if the model holds it, since the caller may write to it."""
        if isinstance(variable, Foreign):
            return self._unknown(f"{variable.kind} as a result, or carried by a loop").node
        require(isinstance(variable, Variable), "has a result that is not a tensor")
        value = self._read(variable)
        tensor = self._g.tensor(value)
        is_held = isinstance(value.content, Tensor) or tensor.node.op == "get_attr"
        node: fx.Node = (tensor.clone() if is_held and self._depth == 0 else tensor).node
        return node

    def _control_flow(self, operation: Operation) -> None:
        """Outer variables that a body writes are passed along with the operation's own results."""
        g, is_loop = self._g, operation.name == "while"
        require(operation.inputs and len(operation.blocks) == 2 - is_loop, "lacks a part")
        blocks = [inner for block in operation.blocks for inner in block.blocks()]
        written = variables(each.outputs for block in blocks for each in block.operations)
        outer = list(dict.fromkeys(v for v in written if v.depth <= self._depth))
        condition, *given = map(self._result, operation.inputs)
        initial = given + [self._result(v) if v in self._values else None for v in outer if is_loop]
        bodies = [self._body(block, outer, is_loop) for block in operation.blocks]
        layer = (modules.While if is_loop else modules.If)(*(body for body, _ in bodies))
        captured = [tuple(nodes) for _, nodes in bodies]
        args: Any = (condition, *([tuple(initial)] if is_loop else []), *captured)
        results = g.layer(layer)(*fx.map_arg(args, g.proxy))
        if lacks := [what for body, _ in bodies for what in cuts.lacks(body.graph)]:
            results.node.meta[cuts.LACKS] = lacks
        self._bind([*operation.outputs, *outer], results, is_wide=True)

    def _body(
        self, block: Block, outer: list[Variable], is_loop: bool
    ) -> tuple[fx.GraphModule, list[fx.Node]]:
        graph = self._g.graph
        mark = graph.placeholder("mark")
        self._values, self._depth = self._values.new_child(), self._depth + 1
        try:
            # The round before may have made any of them wide.
            for variable in [*block.arguments, *outer] if is_loop else []:
                self._bind(variable, self._g.proxy(graph.placeholder("carried")), is_wide=True)
            self._run(block)
            # A branch leaves None in a variable that only the other one writes.
            results = [
                None if isinstance(v, Variable) and v not in self._values else self._result(v)
                for v in block.results + outer
            ]
        finally:
            self._values, self._depth = self._values.parents, self._depth - 1
        outlined = outline(graph, nodes_after(mark), results)
        graph.erase_node(mark)
        return outlined


def _foreign(operands: list[Operand]) -> str | None:
    kinds = (
        _foreign(each) if isinstance(each, list) else getattr(each, "kind", None)
        for each in operands
    )
    return next(filter(None, kinds), None)
