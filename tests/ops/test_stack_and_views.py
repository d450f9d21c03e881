import itertools

import pytest
import torch
from support.parity import DTYPES, FLOAT8, assert_same, name_of

import torch_paddle as tp


@pytest.mark.parametrize("dtype", DTYPES + FLOAT8, ids=name_of)
def test_stack_matches_torch_at_every_count_and_axis(dtype, device):
    for count, shape in itertools.product([1, 2, 3, 4, 5, 37], [(), (67, 3), (5, 1, 2)]):
        x = list(torch.randint(-9, 9, (count, *shape), device=device).to(dtype))
        for axis in range(-len(shape) - 1, len(shape) + 1):
            result = tp.stack(x, axis)
            assert result.is_contiguous()
            assert_same(result, torch.stack(x, axis))


@pytest.mark.parametrize("count", [1, 3, 21])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_stack_shared_among_threads(count, axis, device):
    x = list(torch.randn(count, 20_011, 7, device=device))
    assert torch.equal(tp.stack(x, axis), torch.stack(x, axis))


def test_stack_of_thousands(device):
    x = [
        torch.tensor([i, -i], dtype=torch.float32, device=device, requires_grad=i % 2 == 0)
        for i in range(5000)
    ]
    stacked = tp.stack(tensors=x, dim=-1)
    assert stacked[0].tolist() == list(range(5000))
    assert stacked.grad_fn.name() == "StackBackward"
    stacked.backward(stacked.detach())
    assert all(torch.equal(t.grad, t) if t.requires_grad else t.grad is None for t in x)


def test_stack_out(device):
    x, out = torch.arange(2.0, device=device), torch.empty(0, device=device)
    assert tp.stack([x, x], 1, out=out) is out
    assert out.tolist() == [[0, 0], [1, 1]]


def test_stack_under_autocast_takes_the_wider_dtype(device):
    x = torch.ones(2, device=device)
    with torch.autocast(device, torch.bfloat16):
        assert tp.stack([x.bfloat16(), x]).dtype == torch.float32
        assert tp.stack([x.half(), x.half()]).dtype == torch.float16


@pytest.mark.parametrize("place", ["cpu", "meta"])
def test_stack_names_the_offending_input(place):
    x = torch.ones(2, 3, device=place)
    with pytest.raises(
        ValueError, match=r"x\[0\] has shape \[2, 3\] and x\[2\] has shape \[3, 2\]"
    ):
        tp.stack([x, x, x.reshape(3, 2)])
    with pytest.raises(ValueError, match=r"x\[0\] is float32 and x\[1\] is float64"):
        tp.stack([x, x.double()])
    with pytest.raises(ValueError, match="between -3 and 2, but it is 3"):
        tp.stack([x], 3)
    with pytest.raises(ValueError, match=r"x\[0\] is on cpu and x\[1\] is on meta"):
        tp.stack([torch.ones(2, 3), x.to("meta")])


@pytest.mark.parametrize("dtype", DTYPES + FLOAT8, ids=name_of)
def test_squeeze_and_unsqueeze_are_views(dtype, device):
    x = torch.zeros(10, 1, 5, device=device).to(dtype).transpose(0, 2)
    views = [tp.unsqueeze(x, [2, 0]), tp.unsqueeze(x, []), tp.squeeze(x), tp.squeeze(x, 0)]
    assert [list(v.shape) for v in views] == [[1, 5, 1, 1, 10], [5, 1, 10], [5, 10], [5, 1, 10]]
    assert all(view is not x and view._base is x._base for view in views)


def test_axes_through_the_dispatcher():
    x, ops = torch.zeros(5, 10), torch.ops.torch_paddle
    assert ops.unsqueeze(x, [2, 0]).shape == (1, 5, 10, 1)
    assert ops.squeeze(ops.unsqueeze(x, -1), 2).shape == ops.squeeze(x[None]).shape == x.shape


def test_a_write_through_a_compiled_view_reaches_its_base(device):
    def write(x):
        tp.squeeze(tp.unsqueeze(x, [0, -1]), 0).mul_(2)
        return x + 1

    x = torch.ones(3, device=device)
    assert torch.compile(write, fullgraph=True, backend="aot_eager")(x).tolist() == [3, 3, 3]
    assert x.tolist() == [2, 2, 2]
