"""Keeps a model right after ``.half()``.

The model's weights, and the constants that it makes, follow ``.to()``. What the program cast to
float32 does not go below it: such a value is *wide*, and so is what is computed from it, up to the
next layer with weights.
"""

import operator
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, fx, nn

from torch_paddle import _torch_private

_SMALLEST_HALF, LARGEST_HALF = 2**-24, torch.finfo(torch.float16).max
LARGEST_FLOAT32 = torch.finfo(torch.float32).max
# Programs use such numbers for infinity, in masks and bounds.
_AS_GOOD_AS_INFINITE = 1e9


def overflows_half(value: float) -> bool:
    return LARGEST_HALF < abs(value) < _AS_GOOD_AS_INFINITE


def needs_float32(value: float) -> bool:
    """Whether float16 would make a constant infinite, or an epsilon 0."""
    return overflows_half(value) or 0 < abs(value) < _SMALLEST_HALF


def is_beyond_half(value: float) -> bool:
    """For a number that torch takes as an argument, and then refuses to make infinite."""
    return needs_float32(value) or LARGEST_HALF < abs(value) < LARGEST_FLOAT32


def constant_needs_float32(constant: Tensor) -> bool:
    if constant.dtype != torch.float32 or not constant.numel():
        return False
    return needs_float32(float(constant if constant.numel() == 1 else constant.abs().max()))


def is_exact_in_half(constant: Tensor) -> bool:
    return all(constant.equal(constant.to(d).to(constant)) for d in (torch.float16, torch.bfloat16))


def model_dtype(declared: torch.dtype) -> torch.dtype:
    """As a node, it stands for the present dtype of the tensors that were stored as `declared`."""
    return declared


def resolve_dtypes(graph: fx.Graph, root: nn.Module, large: set[str]) -> None:
    """It comes after any cut, so that a dtype is read from a tensor that the model needs anyway."""
    for node in graph.find_nodes(op="call_function", target=model_dtype):
        (declared,) = node.args
        paths = [
            p for p, x, first in _tensors(graph, root) if x.dtype == declared and first not in large
        ]
        # Users replace linear layers, and quantising one turns its weight into a method.
        paths.sort(key=lambda p: isinstance(_owner(root, p), nn.Linear))
        with graph.inserting_before(node):
            found = _dtype_of(graph, paths[0]) if paths else declared
        for user in list(node.users):
            user.args, user.kwargs = fx.map_arg(
                (user.args, user.kwargs),
                lambda each, old=node, new=found: new if each is old else each,  # type: ignore[misc]
            )
        graph.erase_node(node)


def unless_half(convert: Callable[[Tensor], Tensor], tensor: Tensor) -> Tensor:
    """Pickled models name this function."""
    converted = convert(tensor)
    return tensor.to(converted.device) if converted.dtype == torch.float16 else converted


def guard_large_weights(graph: fx.Graph, root: nn.Module, constants: set[str]) -> set[str]:
    """An infinite variance or divisor gives zeros, which nobody would notice.

    A batch norm stays float32, since it takes half-precision input anyway. For any other weight
    that float16 cannot hold, the graph raises. Returns the first tensor of each such layer.
    """
    checked = set()
    for path, tensor, witness in list(_tensors(graph, root)):
        if path in constants or witness in checked or tensor.dtype.itemsize < 4:
            continue
        # On most weights, which are small, NumPy takes a fraction of torch's time.
        values = tensor.detach().numpy()
        low, high = float(values.min(initial=0)), float(values.max(initial=0))
        if overflows_half(low) or LARGEST_HALF < high < torch.inf:
            checked.add(witness)
            layer = _owner(root, path)
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d):
                _torch_private.filter_conversions(layer, unless_half)
            message = (
                f"jit.load: float16 cannot hold {path}, which reaches {max(high, -low):.3g}; load "
                "the model again, and use bfloat16 or autocast"
            )
            with graph.inserting_before(next(n for n in graph.nodes if n.op != "placeholder")):
                args = _dtype_of(graph, witness), torch.float16
                fits = graph.create_node("call_function", operator.ne, args, name="check")
                graph.call_function(_torch_private.traceable_assert, (fits, message))
    return checked


def _owner(root: nn.Module, path: str) -> nn.Module:
    return root.get_submodule(path.rpartition(".")[0])


def _dtype_of(graph: fx.Graph, path: str) -> fx.Node:
    tensor = graph.create_node("get_attr", path, name="like")
    return graph.create_node("call_function", getattr, (tensor, "dtype"), name="dtype")


def _tensors(graph: fx.Graph, root: nn.Module) -> Iterator[tuple[str, Tensor, str]]:
    """Each floating-point tensor in use, with its path and that of the first in its layer."""
    paths = (node.target for node in graph.nodes if node.op in ("get_attr", "call_module"))
    for path in dict.fromkeys(paths):
        member = operator.attrgetter(path)(root)
        named = [(path, member)]
        if isinstance(member, nn.Module):
            named = [*member.named_parameters(path, False), *member.named_buffers(path, False)]
        yield from ((name, x, named[0][0]) for name, x in named if x.is_floating_point())
