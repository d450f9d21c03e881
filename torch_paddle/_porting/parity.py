"""Compares one call in Paddle and in torch."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torch_paddle._porting.interop import import_paddle, to_paddle, to_torch
from torch_paddle._porting.replay import replay

_Leaves = dict[str, Any]


@torch.enable_grad()
def assert_parity(
    paddle_fn: Callable[..., object],
    torch_fn: Callable[..., object],
    /,
    *args: object,
    seed: int | None = 0,
    check_grad: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    **kwargs: object,
) -> None:
    """Call both functions with the same inputs, and raise ``AssertionError`` if the results differ.

    Results are compared in structure, dtype, shape and values. NaN equals NaN.

    Args:
        paddle_fn: Gets Paddle tensors, on the CPU.
        torch_fn: Gets torch tensors.
        *args: Tensors of either framework and NumPy arrays are copied for each function, also from
            inside lists, tuples and dicts. Anything else is passed as it is.
        seed: Both functions draw what Paddle draws after ``paddle.seed(seed)``. With None, each
            framework keeps its own random state.
        check_grad: Whether to compare gradients too, for one random gradient of the outputs. They
            are those of the inputs that require grad or, if none does, of all that could.
        rtol: As in ``torch.testing.assert_close``. Give both tolerances or neither.
        atol: The same.
        **kwargs: Like ``args``.
    """
    paddle = import_paddle()
    inputs = {"args": args, "kwargs": kwargs}
    their_leaves: _Leaves = {}
    our_leaves: _Leaves = {}

    marked: list[bool] = []
    _map(lambda _, value: marked.append(getattr(value, "requires_grad", False)), inputs, "")

    def convert(leaves: _Leaves, copy: Callable[[Tensor], Any]) -> Any:  # noqa: ANN401
        def convert_leaf(path: str, value: object) -> object:
            if not isinstance(value, (Tensor, np.ndarray, paddle.Tensor)):
                return value
            tensor = _as_torch(value)
            leaf = copy(tensor)
            by_default = check_grad and not any(marked) and _is_differentiable(tensor)
            if not (by_default or getattr(value, "requires_grad", False)):
                return leaf
            leaf.requires_grad = True
            leaves[path] = leaf
            return leaf.clone()  # so that the function may write to it

        return _map(convert_leaf, inputs, "")

    their_inputs = convert(their_leaves, to_paddle)
    our_inputs = convert(our_leaves, lambda tensor: tensor.detach().clone())
    with contextlib.nullcontext() if seed is None else _paddle_seeded(seed):
        theirs = paddle_fn(*their_inputs["args"], **their_inputs["kwargs"])
    with contextlib.nullcontext() if seed is None else replay(seed):
        ours = torch_fn(*our_inputs["args"], **our_inputs["kwargs"])

    outputs = list(_pair_up(theirs, ours, "output"))
    for path, their_value, our_value in outputs:
        _compare(path, their_value, our_value, rtol, atol)
    if check_grad:
        for path, *grads in _gradients(outputs, their_leaves, our_leaves):
            _compare(f"the gradient of {path}", grads[0], grads[1], rtol, atol)


@contextlib.contextmanager
def _paddle_seeded(seed: int) -> Iterator[None]:
    paddle = import_paddle()
    state = paddle.get_rng_state()
    paddle.seed(seed)
    try:
        yield
    finally:
        paddle.set_rng_state(state)


def _is_differentiable(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _as_torch(value: Any) -> Tensor:  # noqa: ANN401
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value.copy())
    return value if isinstance(value, Tensor) else to_torch(value)


def _map(function: Callable[[str, Any], object], value: Any, path: str) -> Any:  # noqa: ANN401
    if isinstance(value, Mapping):
        return {k: _map(function, v, f"{path}[{k!r}]" if path else k) for k, v in value.items()}
    if isinstance(value, (list, tuple)):
        items = [_map(function, item, f"{path}[{i}]") for i, item in enumerate(value)]
        return getattr(value, "_make", type(value))(items)
    return function(path, value)


def _structure(value: object) -> str:
    if isinstance(value, Mapping):
        return f"a dict with the keys {sorted(map(repr, value))}"
    if isinstance(value, (list, tuple)):
        return f"a sequence of {len(value)}"
    if isinstance(value, (Tensor, np.ndarray, import_paddle().Tensor)):
        return "a tensor"
    if isinstance(value, (int, float, complex, np.number, np.bool_)):
        return "a number"
    if value is None or isinstance(value, (str, bytes)):
        return repr(value)
    raise TypeError(f"assert_parity: cannot compare {type(value)}; return its tensors")


def _pair_up(theirs: Any, ours: Any, path: str) -> Iterator[tuple[str, Any, Any]]:  # noqa: ANN401
    theirs, ours = (vars(v) if dataclasses.is_dataclass(v) else v for v in (theirs, ours))
    structure = _structure(theirs)
    if structure != _structure(ours):
        raise AssertionError(f"{path} is {structure} in Paddle, but {_structure(ours)} in torch")
    if isinstance(theirs, (Mapping, list, tuple)):
        for key in theirs if isinstance(theirs, Mapping) else range(len(theirs)):
            yield from _pair_up(theirs[key], ours[key], f"{path}[{key!r}]")
    elif structure in ("a tensor", "a number"):
        yield path, theirs, ours


def _compare(path: str, theirs: Any, ours: Any, rtol: float | None, atol: float | None) -> None:  # noqa: ANN401
    if _structure(theirs) == "a tensor":
        theirs, ours = _as_torch(theirs), _as_torch(ours).detach().cpu()
        for aspect, a, b in [
            ("dtype", theirs.dtype, ours.dtype),
            ("shape", list(theirs.shape), list(ours.shape)),
        ]:
            if a != b:
                raise AssertionError(f"{path} has {aspect} {a} in Paddle, but {b} in torch")
    elif rtol is None and isinstance(ours, float):
        # A Python float is usually the item() of a float32.
        rtol, atol = 1.3e-6, 1e-5
    torch.testing.assert_close(
        ours,
        theirs,
        rtol=rtol,
        atol=atol,
        equal_nan=True,
        msg=lambda details: f"{path} differs between Paddle and torch. {details}",
    )


def _gradients(
    outputs: list[tuple[str, Any, Any]], their_leaves: _Leaves, our_leaves: _Leaves
) -> Iterator[tuple[str, Tensor, Tensor]]:
    """An input that a framework does not differentiate counts as having a zero gradient."""
    generator = torch.Generator().manual_seed(0)
    pairs = [(a, b) for _, a, b in outputs if isinstance(b, Tensor) and _is_differentiable(b)]
    if not pairs or not our_leaves:
        raise ValueError("assert_parity: check_grad needs a floating-point input and output")
    upstream = [torch.randn(b.shape, dtype=b.dtype, generator=generator) for _, b in pairs]
    # Cloned, because Paddle refuses an output that is returned twice.
    their_roots = [
        (a.clone(), to_paddle(u))
        for (a, _), u in zip(pairs, upstream, strict=True)
        if not a.stop_gradient
    ]
    our_roots = [
        (b, u.to(b.device)) for (_, b), u in zip(pairs, upstream, strict=True) if b.requires_grad
    ]
    if not their_roots and not our_roots:
        raise ValueError("assert_parity: check_grad is set, but no output depends on an input")

    def differentiate(grad: Callable[..., Any], roots: list[Any], leaves: _Leaves) -> list[Any]:
        if not roots:
            return [None] * len(leaves)
        results, grads = map(list, zip(*roots, strict=True))
        return list(grad(results, list(leaves.values()), grads, allow_unused=True))

    theirs = differentiate(import_paddle().grad, their_roots, their_leaves)
    ours = differentiate(torch.autograd.grad, our_roots, our_leaves)
    for (path, leaf), a, b in zip(our_leaves.items(), theirs, ours, strict=True):
        zeros = torch.zeros_like(leaf, device="cpu")
        yield path, zeros if a is None else to_torch(a), zeros if b is None else b
