"""What holds an imported graph together: its tracer, its loops and branches, and its constants."""

from typing import Any

from torch import Tensor, fx, nn

from torch_paddle._programs import naming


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


class While(nn.Module):
    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body = body

    def forward(self, condition: Tensor, carried: Any, captured: Any) -> Any:  # noqa: ANN401
        while condition:
            condition, *carried = self.body(*carried, *captured)
        return carried


class If(nn.Module):
    def __init__(self, then: nn.Module, otherwise: nn.Module) -> None:
        super().__init__()
        self.then, self.otherwise = then, otherwise

    def forward(self, condition: Tensor, for_then: Any, for_otherwise: Any) -> Any:  # noqa: ANN401
        return self.then(*for_then) if condition else self.otherwise(*for_otherwise)


class Unrounded(nn.Module):
    """Gives a constant as it was before ``.half()``, which converts only parameters and buffers."""

    def __init__(self, constant: Tensor) -> None:
        super().__init__()
        self.constant = constant

    def forward(self, buffer: Tensor) -> Tensor:
        return buffer if buffer.element_size() >= 4 else self.constant.to(buffer.device)
