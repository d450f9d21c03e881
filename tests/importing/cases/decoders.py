"""Tensor arrays, and the decoders of sequences."""

import paddle
import torch
from paddle import nn
from paddle.tensor.manipulation import tensor_array_to_tensor

from importing.cases.case import Case, case, sizes


@case
def arrays(r):
    axis = r.randrange(2)

    def call(x):
        array, index = paddle.tensor.create_array("float32"), paddle.zeros([1], "int64")
        for item in (x, x * 2, x.exp()):
            array = paddle.tensor.array_write(item, index, array)
            index = paddle._C_ops.increment(index, 1.0)
        return [
            paddle.tensor.array_length(array),
            paddle.tensor.array_read(array, index - 2),
            array[0],
            tensor_array_to_tensor(array, axis, use_stack=True),
            tensor_array_to_tensor(array, axis),
        ]

    return Case([call], [torch.randn(sizes(r, 2))], (0, 1))


class Collecting(nn.Layer):
    def __init__(self):
        super().__init__()
        self.step = nn.Linear(3, 3)

    def forward(self, x):
        found = []
        for time in range(paddle.shape(x)[1]):
            found.append(self.step(x[:, time]))
        return paddle.stack(found, 1), paddle.concat(found[1:]), found[0]


@case
def lists_in_loops(r):
    """Paddle 3.3.1 sometimes crashes while it saves this, so the tests take it from written/."""
    return Case([], [torch.randn(2, r.randint(3, 5), 3)], (0, 1), model=Collecting())


@case
def best_sequences(r):
    tags, longest = sizes(r, 2, 4, 9)
    transitions = torch.randn(tags, tags).numpy()

    def decode(has_ends):
        return lambda x, lengths, _: paddle.text.viterbi_decode(
            x, paddle.to_tensor(transitions), lengths, has_ends
        )

    def trace_back(x, _, parents):
        return nn.functional.gather_tree((x * 99).astype("int64"), parents)

    lengths = torch.tensor([1, longest - r.randrange(2), 0, 2])
    inputs = [torch.randn(4, longest, tags), lengths, torch.randint(tags, (4, longest, tags))]
    return Case([decode(False), decode(True), trace_back], inputs, (0, 1))
