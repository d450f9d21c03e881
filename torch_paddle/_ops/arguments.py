"""Paddle's spellings of arguments, turned into what the operator schemas take."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from torch_paddle import _torch_private

_T = TypeVar("_T")
_MaybeTensor = TypeVar("_MaybeTensor", Tensor, Tensor | None)
_Number = TypeVar("_Number", int, float)

# torch.fx traces with a stand-in.
TENSORS = (Tensor, torch.fx.Proxy)


def either(op: str, name: str, value: _T | None, alias_name: str, alias: _T | None) -> _T:
    """A required argument that has two names."""
    if value is not None and alias is not None:
        raise TypeError(f"{op}: {name} and {alias_name} are the same argument; pass only one")
    chosen = alias if value is None else value
    if chosen is None:
        raise TypeError(f"{op}: missing the argument {name}")
    return chosen


def tensor(op: str, name: str, value: object) -> Tensor:
    # Tracers such as torch.fx pass stand-ins that are not tensors.
    if not isinstance(value, Tensor) and not hasattr(value, "__torch_function__"):
        # Paddle raises ValueError here, not TypeError.
        raise ValueError(f"{op}: {name} must be a torch.Tensor, but it is {type_name(value)}")
    return value  # type: ignore[return-value]


def tensors(op: str, name: str, values: Sequence[Tensor]) -> Sequence[Tensor]:
    if not isinstance(values, (list, tuple)):
        # A ParameterList is iterable and no Sequence. So is a tensor, which Paddle refuses.
        if isinstance(values, Tensor) or not isinstance(values, Iterable):
            raise ValueError(
                f"{op}: {name} must be a list of tensors, but it is {type_name(values)}"
            )
        values = list(values)
    for value in values:
        if not isinstance(value, Tensor):
            return [tensor(op, f"{name}[{i}]", value) for i, value in enumerate(values)]
    return values


def number(op: str, name: str, value: Any, kind: type[_Number]) -> _Number:  # noqa: ANN401
    """A number, or a one-element tensor or array. A float becomes an int by truncation."""
    if isinstance(value, (torch.SymInt, torch.SymFloat, torch.fx.Proxy)):
        return value  # type: ignore[return-value]
    # Under torch.compile a symbolic number passes for a plain one, and cannot be asked for a shape.
    if not isinstance(value, (int, float)) and hasattr(on_host(op, name, value), "shape"):
        if any(size != 1 for size in value.shape):
            raise ValueError(
                f"{op}: {name} must have one element, but it has shape {list(value.shape)}"
            )
        value = value.item()
    try:
        # float() and int() would parse text.
        return kind(None if isinstance(value, (str, bytes)) else value)  # type: ignore[arg-type]
    except TypeError:
        raise TypeError(f"{op}: {name} must be a number, but it is {type_name(value)}") from None
    except (ValueError, OverflowError):
        raise ValueError(f"{op}: {name} must be a finite number, but it is {value!r}") from None


def constant(op: str, name: str, value: _T) -> _T:
    """Checks a number that a result depends on, and that as a tensor would lose its gradient."""
    if isinstance(value, Tensor) and value.requires_grad and torch.is_grad_enabled():
        raise RuntimeError(
            f"{op}: it has no gradient for {name}, which needs one; pass {name}.detach()"
        )
    return value


def axis(op: str, value: Any) -> int:  # noqa: ANN401
    """An integer, or a tensor or array of one."""
    if type(value) is int and -(2**63) <= value < 2**63:
        return value
    if (
        not isinstance(value, int)
        and hasattr(on_host(op, "axis", value), "shape")
        and all(size == 1 for size in value.shape)
    ):
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, (int, torch.SymInt)):
        raise TypeError(f"{op}: an axis must be an integer, but one is {type_name(value)}")
    if not -(2**63) <= value < 2**63:
        raise ValueError(f"{op}: axis {value} is out of range")
    return int(value)


def axes(op: str, value: Any) -> list[int]:  # noqa: ANN401
    """One axis, or a list, tensor or array of them."""
    if type(value) is int:
        return [axis(op, value)]
    if not isinstance(value, (int, list, tuple)) and hasattr(value, "tolist"):
        value = on_host(op, "axis", value).tolist()
    if isinstance(value, (list, tuple, range)):
        return [axis(op, item) for item in value]
    return [axis(op, value)]


def to_device_of(value: _MaybeTensor, x: Tensor) -> _MaybeTensor:
    """Kernels take a key or a tolerance from the CPU, but a compiled graph needs it with ``x``."""
    if value is not None and torch.compiler.is_compiling() and value.is_cpu:
        return value.to(x.device)
    return value


def varies(value: object) -> bool:
    """Whether torch.compile has made a float symbolic, because it changes between calls.

    A ``float`` in a schema would tie the graph to each value, so it goes to the Tensor overload.
    """
    if not torch.compiler.is_dynamo_compiling() or not isinstance(value, float):
        return False
    from torch.fx.experimental.symbolic_shapes import has_static_value

    return not has_static_value(value)


def as_tensor(value: float, x: Tensor | None, dtype: torch.dtype) -> Tensor:
    """A number as a 0-D tensor that an operator on ``x``, or the host, takes without a transfer."""
    if torch.compiler.is_compiling():
        # In a product, a symbolic number stays symbolic, so another value needs no new graph.
        return torch.ones((), dtype=dtype, device="cpu" if x is None else x.device) * value
    return torch.scalar_tensor(value, dtype=dtype, device="cpu")


def refuse_export(op: str) -> None:
    if torch.compiler.is_exporting():
        raise NotImplementedError(f"{op}: an exported graph cannot hold a generator")


def key(op: str, value: Tensor | None, x: Tensor) -> Tensor | None:
    if value is not None and not isinstance(value, TENSORS):
        raise TypeError(
            f"{op}: key must be a tensor, such as torch_paddle.key(seed), but it is "
            f"{type_name(value)}"
        )
    return to_device_of(value, x)


def readable(op: str, name: str, value: _T) -> _T:
    """Checks a tensor that Python reads or writes, and that no operator's checks see."""
    if not isinstance(value, Tensor) or torch.compiler.is_compiling():
        return value
    if value.is_nested or value.layout != torch.strided or value.is_quantized:
        raise NotImplementedError(f"{op}: {name} must not be sparse, nested or quantized")
    # A subclass or a transform's wrapper may keep its values elsewhere than in its storage.
    is_plain = type(value) is Tensor and torch.func.debug_unwrap(value) is value
    if is_plain and value.numel() > 0 and value.untyped_storage().nbytes() == 0:
        raise RuntimeError(f"{op}: {name} has shape {list(value.shape)}, but its storage was freed")
    return value


def on_host(op: str, name: str, value: _T) -> _T:
    """Checks a tensor that is about to be read as Python numbers."""
    if isinstance(value, Tensor) and torch.jit.is_tracing():  # type: ignore[attr-defined,no-untyped-call]
        raise NotImplementedError(
            f"{op}: torch.jit.trace would freeze {name} at this value, because it is a tensor or "
            "comes from a shape; pass a Python number, or script or export the model"
        )
    return readable(op, name, value)


def write_out(op: str, result: Tensor, out: Tensor) -> Tensor:
    """Paddle's ``out=``, which takes the shape and dtype of the result. A view cannot."""
    if not isinstance(out, TENSORS):
        raise TypeError(f"{op}: out must be a tensor, but it is {type_name(out)}")
    fits = readable(op, "out", out).shape == result.shape
    if fits and out.dtype == result.dtype:
        return out.copy_(result)
    fits = fits and torch.promote_types(result.dtype, out.dtype) == out.dtype
    is_view = _torch_private.is_view(out)()
    if fits and is_view:
        return out.copy_(result)
    # A tensor can share its memory without being a view, as one from NumPy does.
    if fits:
        out.detach().copy_(result.detach())
    elif is_view and out.numel() > 0:
        raise ValueError(
            f"{op}: out is a view, of shape {list(out.shape)} and {out.dtype}, that cannot hold a "
            f"result of shape {list(result.shape)} and {result.dtype}"
        )
    if out.dtype != result.dtype:
        out.data = out.data.new_empty(0, dtype=result.dtype)
    return out.resize_(result.shape).copy_(result)


def type_name(value: object) -> str:
    kind = type(value)
    return kind.__name__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__name__}"
