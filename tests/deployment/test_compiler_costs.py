"""What the operators cost under the compiler: graphs, and counted floating-point operations."""

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils.flop_counter import FlopCounterMode

import torch_paddle as tp


def with_a_float(x, key, p):
    dropout = tp.nn.functional.dropout
    # The last singular value lies between 0.7 as a float32 and as a float64.
    matrix = torch.tensor([0.15, 0.25, 0.35, 0.5, 0.69999999], dtype=torch.float64).diag()
    return [
        *(tp.bernoulli(each, p, key=key) for each in (x, x.bfloat16())),
        *(dropout(each, p, key=key) for each in (x, x.double())),
        dropout(x, p, axis=[0], key=key),
        dropout(x, p, mode="downscale_in_infer", key=key),
        dropout(x, p, training=False, mode="downscale_in_infer"),
        dropout(x, p, training=False),
        *(tp.matrix_rank(matrix, **{name: p}) for name in ("tol", "atol", "rtol")),
    ]


@pytest.mark.parametrize(("dynamic", "graphs"), [(None, 2), (True, 1)])
def test_a_changed_float_needs_no_new_graph(dynamic, graphs):
    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(with_a_float, backend=counter, fullgraph=True, dynamic=dynamic)
    x, key = torch.randn(6, 500), tp.key(torch.arange(6))
    for p in [0.1, 0.2, 0.3, 0.4, 0.7]:
        torch.testing.assert_close(compiled(x, key, p), with_a_float(x, key, p), rtol=0, atol=0)
        if p == 0.2:
            settled = counter.frame_count
    assert counter.frame_count == settled == graphs


def test_dropout_with_a_changed_p_has_the_gradient_of_its_mask():
    torch.compiler.reset()
    dropout = torch.compile(
        tp.nn.functional.dropout, backend="aot_eager", fullgraph=True, dynamic=True
    )
    x = torch.ones(20_000, requires_grad=True)
    dropout(x, 0.2)
    for p in [0.1, 0.4, 0.7]:
        with torch.compiler.set_stance("fail_on_recompile"):
            result = dropout(x, p)
        assert (result == 0).double().mean() == pytest.approx(p, abs=0.02)
        assert torch.equal(*torch.autograd.grad(result.sum(), x), result)


def test_dropout_with_a_changed_p_keeps_its_tangent():
    def tangent(x, key, p):
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(x, torch.ones_like(x))
            return forward_ad.unpack_dual(tp.nn.functional.dropout(dual, p, key=key) + dual).tangent

    torch.compiler.reset()
    compiled = torch.compile(tangent, backend="aot_eager", fullgraph=True)
    x, key = torch.ones(50), tp.key(1)
    for p in [0.1, 0.2, 0.3]:
        assert torch.equal(compiled(x, key, p), tangent(x, key, p))


def test_a_changed_float_is_still_checked():
    torch.compiler.reset()
    compiled = torch.compile(tp.bernoulli, backend="aot_eager", dynamic=True)
    compiled(torch.ones(3), 0.5)
    with pytest.raises((IndexError, RuntimeError), match="between 0 and 1"):
        compiled(torch.ones(3), 1.5)


def count_flops(multi_dot, x):
    with FlopCounterMode(display=False) as counter:
        product = multi_dot(x)
        if product.requires_grad:
            product.sum().backward()
    return counter.get_total_flops()


@pytest.mark.parametrize(
    "shapes", [[(3, 4), (4, 5)], [(7,), (7, 2), (2, 9), (9,)], [(9, 2), (2, 8), (8, 3), (3, 20)]]
)
def test_multi_dot_counts_the_flops_that_torchs_does(shapes):
    x = [torch.ones(shape) for shape in shapes]
    assert count_flops(tp.multi_dot, x) == count_flops(torch.linalg.multi_dot, x) > 0


@pytest.mark.parametrize("wanted", [[0], [1], [2], [0, 1, 2]])
def test_multi_dots_backward_counts_what_it_recomputes(wanted):
    shapes = [(2, 9), (9, 3), (3, 20)]
    x = [torch.ones(shape, requires_grad=i in wanted) for i, shape in enumerate(shapes)]
    again = 2 * 2 * 9 * 3 if 2 in wanted else 0
    assert count_flops(tp.multi_dot, x) == count_flops(torch.linalg.multi_dot, x) + again


@pytest.mark.parametrize("from_data", [False, True])
def test_counting_flops_leaves_a_symbolic_size_free(from_data):
    real = torch.ones(50, 9)
    with FakeTensorMode(shape_env=ShapeEnv()) as mode:
        if from_data:
            first = torch.ones(torch.ones(50).nonzero().size(0), 9)
        else:
            first = mode.from_tensor(real, static_shapes=False)
        flops = count_flops(tp.multi_dot, [first, torch.ones(9, 7), torch.ones(7, 2)])
    at_1000_rows = flops.node.expr.subs(first.size(0).node.expr, 1000)
    assert at_1000_rows == 2 * 9 * 7 * 2 + 2 * 1000 * 9 * 2
