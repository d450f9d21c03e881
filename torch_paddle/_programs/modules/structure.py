"""What holds an imported graph together: its tracer, its loops and branches, and its constants."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, fx, nn

from torch_paddle._programs import naming
from torch_paddle._programs.modules.sizes import is_exporting


class Tracer(fx.Tracer):
    """Unpickling traces a graph again, and would otherwise freeze what is computed from buffers."""

    proxy_buffer_attributes = True

    def create_node(self, kind: str, target: Any, *args: Any, **kwargs: Any) -> fx.Node:  # noqa: ANN401
        if kind != "placeholder":
            return super().create_node(kind, target, *args, **kwargs)
        # fx would name `input` and `X` as `input_1` and `x`, which other inputs may be called.
        assert self.root is not None
        code = type(self.root).forward.__code__
        name = naming.input_node_name(target, code.co_varnames[: code.co_argcount])
        default, _, _, type_expr = args
        return super().create_node(kind, target, default, {}, name, type_expr)


def _apart(results: Iterable[Tensor]) -> tuple[Tensor, ...]:
    """torch's loop and branch take only results that share no memory, and keep their strides."""
    return tuple(x.clone(memory_format=torch.contiguous_format) for x in results)


def _zeros_like(x: Tensor) -> Tensor:
    """It reads nothing of `x`, so an export can drop what computes that."""
    return torch.zeros(x.shape, dtype=x.dtype, device=x.device)


def _is_unwritten(x: Tensor | None, later: Tensor) -> bool:
    """Paddle gives such a variable one number, whatever its shape will be."""
    return x is None or (x.dim() < later.dim() and x.numel() == 1)


class While(nn.Module):
    """With `has_gaps`, a variable may be written first inside the loop."""

    has_gaps = False

    def __init__(self, body: fx.GraphModule) -> None:
        super().__init__()
        self.body = body
        self.has_gaps = not all(x.users for x in body.graph.find_nodes(op="placeholder"))

    def forward(self, condition: Tensor, carried: Any, captured: Any) -> Any:  # noqa: ANN401
        if is_exporting():
            return self._exported(condition, carried, captured)
        while condition:
            condition, *carried = self.body(*carried, *captured)
        return carried

    def _exported(self, condition: Tensor, carried: Any, captured: Any) -> Any:  # noqa: ANN401
        if self.has_gaps:
            pairs = zip(carried, self.body(*carried, *captured)[1:], strict=True)
            carried = [_zeros_like(b) if _is_unwritten(a, b) else a.to(b.dtype) for a, b in pairs]
        return torch.while_loop(  # type: ignore[no-untyped-call]
            lambda goes_on, *_: goes_on.reshape([]).clone(),
            lambda _, *values: _apart(self.body(*values, *captured)),
            _apart([condition, *carried]),
        )[1:]


class If(nn.Module):
    """With `has_gaps`, a branch gives None for what only the other one writes."""

    has_gaps = False

    def __init__(self, then: fx.GraphModule, otherwise: fx.GraphModule) -> None:
        super().__init__()
        self.then, self.otherwise = then, otherwise
        results: list[Any] = [body.graph.output_node().args[0] for body in (then, otherwise)]
        self.has_gaps = any(None in each for each in results)

    def forward(self, condition: Tensor, for_then: Any, for_otherwise: Any) -> Any:  # noqa: ANN401
        if is_exporting():
            return self._exported(condition, for_then, for_otherwise)
        return self.then(*for_then) if condition else self.otherwise(*for_otherwise)

    def _exported(self, condition: Tensor, for_then: Any, for_otherwise: Any) -> Any:  # noqa: ANN401
        zeros = {}
        if self.has_gaps:
            pairs = enumerate(
                zip(self.then(*for_then), self.otherwise(*for_otherwise), strict=True)
            )
            zeros = {n: _zeros_like(b if a is None else a) for n, (a, b) in pairs}

        def run(body: nn.Module, operands: Any) -> tuple[Tensor, ...]:  # noqa: ANN401
            return _apart([zeros[n] if x is None else x for n, x in enumerate(body(*operands))])

        return torch.cond(
            condition, lambda: run(self.then, for_then), lambda: run(self.otherwise, for_otherwise)
        )


class Unrounded(nn.Module):
    """Gives a constant as it was before ``.half()``, which converts only parameters and buffers."""

    def __init__(self, constant: Tensor) -> None:
        super().__init__()
        self.constant = constant

    def forward(self, buffer: Tensor) -> Tensor:
        return buffer if buffer.element_size() >= 4 else self.constant.to(buffer.device)
