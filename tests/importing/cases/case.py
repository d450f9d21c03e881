"""What a case is, and how it is saved."""

import dataclasses
import random

import numpy as np
import paddle
import torch
from support.programs import save, wrap

CASES = {}


@dataclasses.dataclass
class Case:
    """Each call takes all inputs, and gives a tensor or a list. `model` may stand for the calls.

    Attributes:
        dynamic: The dimensions that may vary, in every input that has them.
        drawn: How many of the first calls are draws of one generator.
        others: More inputs, of other sizes. A larger set is always made.
    """

    calls: list
    inputs: list
    dynamic: tuple = ()
    layers: list = ()
    others: list = ()
    model: object = None
    drawn: int = 0

    def layer(self):
        def forward(*inputs):
            # Paddle needs every input to be used, and 3.0.0 needs a weight.
            needed = [*map(paddle.shape, inputs), spare.weight]
            return paddle.utils.flatten([call(*inputs) for call in self.calls]) + needed

        spare = paddle.nn.Embedding(1, 1)
        return self.model or wrap(forward, layers=paddle.nn.LayerList([*self.layers, spare]))


def case(function):
    assert function.__name__ not in CASES
    CASES[function.__name__] = function
    return function


def sizes(r, count, low=2, high=6):
    return [r.randint(low, high) for _ in range(count)]


def named(names, call, module=paddle):
    """A call for each name, whose function comes before the inputs. An older Paddle may lack it."""
    return [lambda *x, name=name: call(getattr(module, name), *x) for name in names.split()]


def laid_out(layout, function):
    """Its input has channels first."""
    return lambda x: function(x if layout[1] == "C" else paddle.moveaxis(x, 1, -1))


def _larger(x, dynamic):
    for dim in dynamic:
        if dim < x.ndim:
            x = torch.cat([x, x.index_select(dim, torch.arange(2 + 2 * dim) % x.shape[dim])], dim)
    return x * (1 + torch.rand(x.shape) / 4) if x.is_floating_point() else x


def build(name, seed):
    """Odd seeds leave the sizes to run time."""
    torch.manual_seed(seed)
    paddle.seed(seed)
    built = CASES[name](random.Random(seed))
    built.dynamic = built.dynamic if seed % 2 else ()
    larger = [_larger(x, built.dynamic) for x in built.inputs]
    built.others = [larger, *built.others] if built.dynamic else []
    for weight in built.layer().parameters():
        shape, is_frozen = weight.shape, weight.stop_gradient
        values = torch.rand(shape) * 0.9 + 0.1 if is_frozen else torch.randn(shape) / 2
        weight.set_value(np.asarray(values))
    return built


def write(built, folder):
    layer = built.layer()
    layer.eval()
    save(layer, folder, built.inputs, built.dynamic)
    torch.save([built.inputs, *built.others], folder / "inputs.pt")
    return folder
