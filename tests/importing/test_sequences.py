"""Loops with tensor arrays, and the decoders after them."""

import pytest
import torch
from support.programs import assert_agree, save, wrap

import torch_paddle as tp
from torch_paddle._programs.modules import arrays


def test_a_recurrent_cell_runs_and_trains_at_any_length(paddle, tmp_path):
    """The oracle is the layer, since Paddle's predictor never leaves this loop."""

    class Net(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.rnn = paddle.nn.RNN(paddle.nn.GRUCell(3, 4))

        def forward(self, x):
            return self.rnn(x)

    net = Net()
    model = tp.jit.load(save(net, tmp_path, [torch.empty(2, 5, 3)], (0, 1)))
    for shape in (1, 1, 3), (3, 7, 3):
        x = torch.randn(shape, requires_grad=True)
        theirs = paddle.to_tensor(x.detach().numpy(), stop_gradient=False)
        found, expected = model(x), net.rnn(theirs)
        found[0].square().sum().backward()
        expected[0].square().sum().backward()
        assert_agree([*found, x.grad], [torch.tensor(t.numpy()) for t in (*expected, theirs.grad)])


def test_a_write_leaves_other_arrays_as_they_were():
    write, read, (a, b, c) = arrays.ArrayWrite(), arrays.ArrayRead(), torch.arange(3.0)
    one = write(arrays.NewArray()(), a, 0)
    longer, other, replaced = write(one, b, 1), write(one, c, 1), write(one, c, 0)
    assert [read(each, -1, 0) for each in (one, longer, other, replaced)] == [a, b, c, c]
    with pytest.raises(IndexError, match="of 1 items has no item 1"):
        read(one, 1, 0)
    with pytest.raises(IndexError, match="item 1 of a tensor array was never written"):
        read(write(one, b, 2), 1, 0)


@pytest.mark.parametrize("longest", [0, 4])
def test_viterbi_refuses_lengths_that_do_not_fit(paddle, tmp_path, longest):
    inputs = [torch.randn(1, 3, 4), torch.randn(4, 4), torch.tensor([longest])]
    model = tp.jit.load(save(wrap(paddle.text.viterbi_decode), tmp_path, inputs))
    with pytest.raises(
        ValueError, match=f"the longest length is {longest}; it must be from 1 to 3"
    ):
        model(*inputs)
