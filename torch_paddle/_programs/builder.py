"""The graph under construction, and the values that operators' translations work with."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import Tensor, fx, nn
from torch.overrides import TorchFunctionMode

from torch_paddle._programs import modules, naming, precision
from torch_paddle._programs.fusion import readers_of
from torch_paddle._programs.program import Program, RefusalError, Variable, Weight, require

FREE_NODES, BYTES_PER_NODE = 2**13, 4

# Translations run on proxies, or on tensors when they are folded. They are typed as the latter.
Size: TypeAlias = int
Sizes: TypeAlias = list[int]
Scalar: TypeAlias = Tensor | float
# One that Paddle takes for an attribute, so that it gets no gradient.
Setting: TypeAlias = Scalar
Array: TypeAlias = Any


@dataclasses.dataclass(frozen=True)
class Integers:
    """A scalar or short vector that comes from shapes, and so is kept out of tensors."""

    items: Sizes
    is_scalar: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Value:
    """What a variable holds at one point of the program. A Tensor is a constant.

    Attributes:
        is_wide: Whether it may stay float32 in a model of half precision; see precision.py.
    """

    variable: Variable
    content: fx.Proxy | Tensor | Integers | Weight
    is_wide: bool = False

    @property
    def is_weight(self) -> bool:
        return isinstance(self.content, Weight)

    @property
    def shape(self) -> tuple[int | None, ...]:
        match self.content:
            case Tensor():
                return tuple(self.content.shape)
            case Integers(items, is_scalar):
                return () if is_scalar else (len(items),)
        return self.variable.shape

    def stored_shape(self, rank: int) -> tuple[int, ...]:
        """The shape of a weight that must have `rank` dimensions."""
        assert isinstance(self.content, Weight)
        shape = tuple(self.content.tensor.shape)
        require(len(shape) == rank, f"has a weight of shape {list(shape)}")
        return shape


class _Declared(fx.Proxy):
    """A proxy that answers for its rank and dtype from the program, without making nodes."""

    def __init__(self, proxy: Any, dtype: torch.dtype, shape: tuple[int | None, ...]) -> None:  # noqa: ANN401
        super().__init__(proxy.node, proxy.tracer)
        self.ndim, self.dtype, self.declared_shape = len(shape), dtype, shape

    @functools.cached_property
    def shape(self) -> tuple[Any, ...]:
        """A size that varies is a proxy: arithmetic on it is right, and a branch on it raises."""
        return tuple(
            self.size(dim) if n is None else n for dim, n in enumerate(self.declared_shape)
        )


def is_known(size: object) -> bool:
    return isinstance(size, int)


def may_be(size: Size | None, number: int) -> bool:
    return not is_known(size) or size == number


class _BoundedTracer(fx.proxy.GraphAppendingTracer):
    """One operation can make thousands of nodes, so a small file could make millions."""

    def __init__(self, graph: fx.Graph, program: Program) -> None:
        super().__init__(graph)
        self._count, self._limit = 0, FREE_NODES + program.size // BYTES_PER_NODE

    def create_node(self, *args: Any, **kwargs: Any) -> fx.Node:  # noqa: ANN401
        self._count += 1
        if self._count > self._limit:
            raise RefusalError(f"needs more than its size's limit of {self._limit:,} nodes")
        return super().create_node(*args, **kwargs)


class SkippingInitialization(TorchFunctionMode):
    """A new layer's weights are replaced at once, so drawing them would only move the generator."""

    def __torch_function__(
        self,
        func: Callable[..., object],
        types: object,
        args: tuple[object, ...] = (),
        kwargs: Any = None,  # noqa: ANN401
    ) -> object:
        if getattr(func, "__module__", None) == nn.init.__name__:
            return kwargs["tensor"]
        return func(*args, **kwargs or {})


class Builder:
    """Nodes refer to members by number until :meth:`finish` gives each its path.

    Attributes:
        is_folding: Whether the present operation runs at once, on constants.
        is_wide: Whether the present operation's results are wide. A translation may set it.
        result: The first result of the present operation, as the program declares it.
        result_count: How many it has.
        conversions: What brings the present operation's operands to one precision.
        shared: The weights that several operations read.
        given: The inputs, and then the weights.
        constants: The paths of the buffers that were folded, once it has finished.
    """

    result: Variable
    result_count: int

    def __init__(self, program: Program) -> None:
        self.graph, self.writer = fx.Graph(), program.writer
        self.is_folding = self.is_wide = False
        readers = readers_of(program)
        self.shared = {v for v in program.weights.values() if len(readers[v]) > 1}
        self.constants: set[str] = set()
        self.conversions: dict[Value, Callable[[Any], Any]] = {}
        self._tracer = _BoundedTracer(self.graph, program)
        self._members: list[tuple[str, nn.Module | Weight | Tensor]] = []
        self._unrounded: dict[Tensor, nn.Module] = {}
        self._numbers: dict[object, int] = {}
        nodes = naming.add_inputs(self.graph, program.input_names)
        pairs = zip(program.body.arguments, nodes, strict=True)
        self.given = [Value(variable, self.proxy(node)) for variable, node in pairs]
        self.given += [Value(v, v.weight) for v in program.weights.values() if v.weight]
        self._first_float = next(
            (v for v in self.given if v.variable.dtype.is_floating_point), None
        )
        self._dtypes = {
            dtype: self.proxy(self.graph.call_function(precision.model_dtype, (dtype,)))
            for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64)
        }

    def proxy(self, node: fx.Node) -> Any:  # noqa: ANN401
        return fx.Proxy(node, self._tracer)

    def call(self, function: Callable[..., object], *args: object, **kwargs: object) -> Any:  # noqa: ANN401
        """For a function that does not look for proxies among its arguments."""
        if self.is_folding:
            return function(*args, **kwargs)
        return self._tracer.create_proxy("call_function", function, args, kwargs)

    def tensor(self, value: Value) -> Any:  # noqa: ANN401
        content: Any = value.content
        match content:
            case Tensor() if self.is_folding:
                return content
            case Tensor():
                constant, content = content, self._member("get_attr", "constant", content, content)
                if value.is_wide and not precision.is_exact_in_half(constant):
                    self._unrounded.setdefault(constant, modules.Unrounded(constant))
                    content = self.layer(self._unrounded[constant])(content)
            case Weight():
                content = self._member("get_attr", content.name, content, content)
            case Integers(items, is_scalar):
                parts = [self.full([], n, value.variable.dtype, value.is_wide) for n in items]
                content = parts[0] if is_scalar else self.call(torch.stack, parts)
        declared = _Declared(content, value.variable.dtype, value.shape)
        return self.conversions[value](declared) if value in self.conversions else declared

    def declared(self, x: Any, dtype: torch.dtype, shape: tuple[int | None, ...]) -> Any:  # noqa: ANN401
        """Makes an intermediate result fit to be another translation's operand."""
        return x if self.is_folding else _Declared(x, dtype, shape)

    def constant(self, tensor: Tensor) -> Any:  # noqa: ANN401
        is_wide = self.is_wide and tensor.dtype == torch.float32
        return self.tensor(Value(Variable(tensor.dtype, ()), tensor, is_wide))

    def dtype(self, dtype: torch.dtype, is_wide: bool = False) -> Any:  # noqa: ANN401
        """A floating-point dtype follows the weights that were stored in it, never an input."""
        if self.is_folding or dtype not in self._dtypes:
            return dtype
        found, first = self._dtypes[dtype], self._first_float
        # Saved state dicts list this weight, which then may have a second name.
        if first and first.is_weight and first.variable.dtype == dtype:
            found = self.call(getattr, self.tensor(first), "dtype")
        is_raised = is_wide and dtype.itemsize >= 4
        return self.call(torch.promote_types, found, dtype) if is_raised else found

    def narrowed(self, x: Any) -> Any:  # noqa: ANN401
        """Gives an operand the model's dtype."""
        return self._converted(x, self._dtypes[x.dtype], "narrowed")

    def widened(self, x: Any) -> Any:  # noqa: ANN401
        """Makes an operand at least float32, and the present operation's results wide."""
        if self.is_folding or x.dtype != torch.float32:
            return x
        self.is_wide = True
        dtype = self.call(torch.promote_types, self.call(getattr, x, "dtype"), x.dtype)
        return self._converted(x, dtype, "widened")

    def _converted(self, x: _Declared, dtype: fx.Proxy, name: str) -> _Declared:
        converted = self._tracer.create_proxy("call_method", "to", (x, dtype), {}, name)
        return _Declared(converted, x.dtype, x.declared_shape)

    def device(self) -> Any:  # noqa: ANN401
        return "cpu" if self.is_folding else self.call(getattr, self._on_device(), "device")

    def full(self, shape: Sizes, value: float, dtype: torch.dtype, is_wide: bool = False) -> Tensor:
        if self.is_folding:
            return torch.full(shape, value, dtype=dtype, device="cpu")
        return self._on_device().new_full(shape, value, dtype=self.dtype(dtype, is_wide))

    def _on_device(self) -> Tensor:
        x: Tensor = (
            self.tensor(self.given[0])
            if self.given
            else self.constant(torch.empty(0, device="cpu"))
        )
        return x

    def layer(
        self, layer: nn.Module, name: str = "", /, **weights: Value | None
    ) -> Callable[..., Any]:
        """Gives a layer its weights. One that has the same weights and settings is used again.

        A layer with weights is made on the meta device, since the file may lie about its sizes.
        """
        if self.is_folding:
            return layer
        given = {slot: value.content for slot, value in weights.items() if value}
        for slot, weight in given.items():
            assert isinstance(weight, Weight)
            name = name or naming.layer_name(weight.name)
            _install(layer, slot, weight)
        key = (repr(layer), *given.values()) if given else layer
        name = name or type(layer).__name__.lower()
        return lambda *args: self._member("call_module", name, layer, key, args)

    def _member(self, kind: str, name: str, member: Any, key: object, args: Any = ()) -> Any:  # noqa: ANN401
        number = self._numbers.setdefault(key, len(self._members))
        if number == len(self._members):
            self._members.append((name, member))
        return self._tracer.create_proxy(kind, str(number), args, {}, naming.node_name(name))

    def finish(self) -> nn.Module:
        """Returns the module whose members the graph then names."""
        tree, paths, held = naming.Tree(), {}, {}
        layers = [
            (n, *pair) for n, pair in enumerate(self._members) if isinstance(pair[1], nn.Module)
        ]
        # A layer comes before what is inside it, and before tensors that it may hold.
        for number, name, layer in sorted(layers, key=lambda each: each[1].count(".")):
            assert isinstance(layer, nn.Module)
            paths[number] = tree.add(name, layer)
            for slot, tensor in [*layer.named_parameters(), *layer.named_buffers()]:
                held[tensor] = f"{paths[number]}.{slot}"
        uses = [n for n in self.graph.nodes if n.op in ("get_attr", "call_module")]
        for node in uses:
            name, member = self._members[number := int(node.target)]
            if number not in paths:
                assert not isinstance(member, nn.Module)
                tensor = _stored(member)
                # TorchScript takes a layer's bias for optional, so it gets a second name.
                path = held.get(tensor, "bias")
                paths[number] = tree.add(name, tensor) if path.endswith("bias") else path
                if isinstance(member, Tensor):
                    self.constants.add(paths[number])
            node.target = paths[number]
        return tree.root


def _stored(member: Weight | Tensor) -> Tensor:
    if isinstance(member, Tensor):
        return member.clone(memory_format=torch.contiguous_format)
    if member.is_trainable and member.tensor.is_floating_point():
        return _as_parameter(member)
    return member.tensor


def _as_parameter(weight: Weight) -> Tensor:
    if not isinstance(weight.tensor, nn.Parameter):
        is_trained = weight.is_trainable and weight.tensor.is_floating_point()
        weight.tensor = nn.Parameter(weight.tensor, requires_grad=is_trained)
    return weight.tensor


def _install(layer: nn.Module, slot: str, weight: Weight) -> None:
    blank = getattr(layer, slot)
    shape, wanted = list(weight.tensor.shape), list(blank.shape)
    require(shape == wanted, f"has a {slot} of shape {shape}, where {wanted} is needed")
    weight.is_trainable &= isinstance(blank, nn.Parameter)
    setattr(
        layer, slot, _as_parameter(weight) if isinstance(blank, nn.Parameter) else weight.tensor
    )
