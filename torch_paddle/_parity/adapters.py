"""One interface to a Paddle layer and to a torch module, for comparing them."""

import abc
import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from torch_paddle import _torch_private
from torch_paddle._checkpoints.interop import import_paddle, paddle_seeded, to_paddle, to_torch
from torch_paddle._checkpoints.layouts import slots_of, without_ties
from torch_paddle._ops import library
from torch_paddle._parity.gradients import Roots, dense, gradients
from torch_paddle._replay.blocks import replay
from torch_paddle._replay.watch import position


class Adapter(abc.ABC):
    """Tensors come back as copies: torch tensors on the CPU, in Paddle's layouts."""

    def __init__(self, model: Any, layers: list[tuple[str, Any]]) -> None:  # noqa: ANN401
        self.model = model
        self.layers = layers

    @abc.abstractmethod
    def adopt(self, tensor: Tensor) -> Any:  # noqa: ANN401
        """A copy that this framework can take."""

    @abc.abstractmethod
    def values(self) -> dict[str, Tensor]:
        """The parameters and persistent buffers. Tied ones come once."""

    @abc.abstractmethod
    def gradients(self, roots: Roots, inputs: dict[str, Any]) -> dict[str, Tensor]:
        """Of those parameters and inputs that get one. It may be called again."""

    @abc.abstractmethod
    def running(self, seed: int) -> contextlib.AbstractContextManager[Callable[[], float]]:
        """Puts the forward pass on the stream of `seed`, and yields a way to draw from it."""

    @abc.abstractmethod
    def _preserving(self, tensor: Any) -> contextlib.AbstractContextManager[None]:  # noqa: ANN401
        """Puts back the tensor's values and gradient."""

    @contextlib.contextmanager
    def preserved(self) -> Iterator[None]:
        """Puts back tensors and layers' attributes. A deep copy would lose tensors' hooks."""
        tensors = {id(t): t for t in [*self.model.parameters(), *self.model.buffers()]}
        tables = [
            table
            for _, layer in self.layers
            if not isinstance(layer, torch.jit.ScriptModule)
            for table in (
                vars(layer),
                _torch_private.parameter_table(layer),
                _torch_private.buffer_table(layer),
            )
        ]
        with contextlib.ExitStack() as stack:
            for tensor in tensors.values():
                stack.enter_context(self._preserving(tensor))
            for table in tables:
                stack.callback(table.update, dict(table))
                stack.callback(table.clear)
            yield


class PaddleAdapter(Adapter):
    def __init__(self, model: Any) -> None:  # noqa: ANN401
        super().__init__(model, list(model.named_sublayers(include_self=True)))
        # The names of weights that get a gradient only because Paddle needs them to.
        self._frozen: set[str] = set()

    def adopt(self, tensor: Tensor) -> Any:  # noqa: ANN401
        return to_paddle(tensor)

    def values(self) -> dict[str, Tensor]:
        values = {name: to_torch(tensor) for name, tensor in self._state().items()}
        for name, layer in self.layers:
            _zero_padding(values, name, getattr(layer, "_padding_idx", None))
        return values

    def gradients(self, roots: Roots, inputs: dict[str, Any]) -> dict[str, Tensor]:
        try:
            found = gradients(roots, self._state() | inputs, accumulate=True)
        except (OSError, RuntimeError, ValueError) as error:
            raise ValueError(
                "assert_model_parity: Paddle's own backward pass failed; pass check_grad=False"
            ) from error
        return {name: each for name, each in found.items() if name not in self._frozen}

    @contextlib.contextmanager
    def running(self, seed: int) -> Iterator[Callable[[], float]]:
        """It also steers Paddle around the cases in which its backward pass crashes."""
        paddle = import_paddle()
        names = {id(tensor): name for name, tensor in self._state().items()}
        with contextlib.ExitStack() as stack, paddle_seeded(seed):
            for _, layer in self.layers:
                if isinstance(layer, paddle.nn.layer.rnn.RNNBase):
                    # An RNN has a gradient only in training, and only if every weight wants one.
                    layer.dropout, layer.training = layer.dropout * layer.training, True
                    for weight in filter(lambda w: w.stop_gradient, layer.parameters()):
                        self._frozen.add(names.get(id(weight), ""))
                        weight.stop_gradient = False
                elif not layer.sublayers() and not all(w.stop_gradient for w in layer.parameters()):
                    stack.callback(layer.register_forward_pre_hook(_wanting_gradients).remove)
            yield lambda: to_torch(paddle.rand([1], "float64")).item()

    def _state(self) -> dict[str, Any]:
        state = self.model.state_dict()
        first_names = {id(state[name]): name for name in reversed(state)}
        return {name: tensor for name, tensor in state.items() if first_names[id(tensor)] == name}

    @contextlib.contextmanager
    def _preserving(self, tensor: Any) -> Iterator[None]:  # noqa: ANN401
        if not tensor._is_initialized():
            yield
            return
        value, is_frozen = to_torch(tensor), tensor.stop_gradient
        grad = None if tensor.grad is None else dense(tensor.grad, tensor)
        try:
            yield
        finally:
            if not torch.equal(to_torch(tensor), value):
                tensor.copy_(to_paddle(value), True)
            if tensor.grad is not None:
                tensor.clear_gradient(False)
            if grad is not None:
                tensor.grad = to_paddle(grad)
            tensor.stop_gradient = is_frozen


def _wanting_gradients(_layer: object, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Some of Paddle's kernels write their input's gradient even if there is none."""
    first = args[0] if args else None
    if not (
        isinstance(first, import_paddle().Tensor)
        and first.is_floating_point()
        and first.stop_gradient
    ):
        return args
    leaf = first.detach()
    leaf.stop_gradient = False
    return leaf.clone(), *args[1:]


def _zero_padding(values: dict[str, Tensor], layer: str, row: int | None) -> None:
    """Paddle never reads an Embedding's padding row, so a port need not hold the same there."""
    if row is not None and (table := values.get(f"{layer}.weight".lstrip("."))) is not None:
        table[row] = 0


class TorchAdapter(Adapter):
    def __init__(self, model: nn.Module) -> None:
        super().__init__(model, list(model.named_modules()))

    def adopt(self, tensor: Tensor) -> Tensor:
        return tensor.detach().clone()

    def values(self) -> dict[str, Tensor]:
        values = {name: _copy(view(tensor)) for name, (tensor, view) in self._state().items()}
        for name, layer in self.layers:
            _zero_padding(
                values, name, layer.padding_idx if isinstance(layer, nn.Embedding) else None
            )
        return values

    def gradients(self, roots: Roots, inputs: dict[str, Any]) -> dict[str, Tensor]:
        state = self._state() | {name: (leaf, Tensor.detach) for name, leaf in inputs.items()}
        leaves = {name: tensor for name, (tensor, _) in state.items() if tensor.is_leaf}
        found = gradients(roots, leaves, accumulate=True)
        return {name: state[name][1](found.pop(name)).contiguous() for name in list(found)}

    @contextlib.contextmanager
    def running(self, seed: int) -> Iterator[Callable[[], float]]:
        if not library.is_loaded:
            # There is no stream then, and this only shows whether anything was drawn.
            yield lambda: hash(position())
            return
        with replay(seed) as generator:
            yield lambda: torch.rand(
                (), dtype=torch.float64, device="cpu", generator=generator
            ).item()

    def _state(self) -> dict[str, tuple[Tensor, Any]]:
        return {str(s): (s.tensor, s.view) for s in without_ties(slots_of(self.model))}

    @contextlib.contextmanager
    def _preserving(self, tensor: Tensor) -> Iterator[None]:
        value, grad = tensor.detach().clone(), tensor.grad if tensor.is_leaf else None
        try:
            yield
        finally:
            if not torch.equal(tensor, value):
                tensor.data = value if tensor.shape != value.shape else tensor.data.copy_(value)
            if tensor.is_leaf:
                tensor.grad = grad


def _copy(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
