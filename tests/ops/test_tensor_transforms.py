"""The tensor operators under autograd, torch.func, opcheck and the compilers."""

import pytest
import torch
from support import mark_torchscript
from torch.autograd import gradcheck, gradgradcheck

import torch_paddle as tp

ops = torch.ops.torch_paddle
COMPARISONS = ["less_than", "less_equal", "greater_than", "greater_equal", "equal", "not_equal"]

# Each takes two float64 tensors of shape [3, 1, 4], and is paired with what torch calls it.
DIFFERENTIABLE = {
    "cast": (
        lambda a, b: tp.cast(tp.cast(a, "complex128") * (1 + 2j * b), "float64"),
        lambda a, b: (a * (1 + 2j * b)).real,
    ),
    "unsqueeze": (lambda a, b: tp.unsqueeze(a * b, [3, 0]), lambda a, b: (a * b)[None, ..., None]),
    "squeeze": (lambda a, b: tp.squeeze(a * b, [0, 1]), lambda a, b: (a * b)[:, 0]),
    "stack": (lambda a, b: tp.stack([a, b, a], -2), lambda a, b: torch.stack([a, b, a], -2)),
    "stack of complex and real": (
        lambda a, b: torch.view_as_real(tp.stack([a * 1j, b], 1)),
        lambda a, b: torch.view_as_real(torch.stack([a * 1j, b + 0j], 1)),
    ),
}


def pair(device, requires_grad=False):
    options = {"dtype": torch.float64, "device": device, "requires_grad": requires_grad}
    return torch.randn(3, 1, 4, **options), torch.randn(3, 1, 4, **options)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradcheck(name, device):
    function, x = DIFFERENTIABLE[name][0], pair(device, requires_grad=True)
    assert gradcheck(function, x, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(function, x, check_fwd_over_rev=True, check_batched_grad=True)


@pytest.mark.usefixtures("no_vmap_loop")
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_torch_func(name, device):
    a, b = pair(device)
    batch = torch.stack([b, -b], 2)

    def transforms(function):
        def loss(a, b):
            return function(a, b).sin().sum()

        return [
            torch.func.grad(loss, (0, 1))(a, b),
            torch.func.jvp(function, (a, b), (b, a)),
            torch.func.hessian(loss)(a, b),
            torch.vmap(function, (None, 2))(a, batch),
            torch.vmap(torch.func.grad(loss), (None, 2))(a, batch),
        ]

    torch.testing.assert_close(*map(transforms, DIFFERENTIABLE[name]))


@pytest.mark.usefixtures("no_vmap_loop")
@pytest.mark.parametrize("dtype", [torch.int64, torch.bfloat16, torch.complex64], ids=str)
def test_vmap_equals_a_loop(dtype, device):
    x, y = torch.randint(3, (2, 5, 4), device=device).to(dtype)
    functions = [lambda a, b: tp.cast(a * b * 230, "float8_e4m3fn").float().nan_to_num()]
    for name in COMPARISONS:
        compare = getattr(tp, name)
        functions += [compare, lambda a, b, f=compare: f(a, 1.5) ^ f(y, b[0]) ^ f(a, torch.nan)]
    for function in functions:
        assert torch.equal(torch.vmap(function)(x, y), torch.stack(list(map(function, x, y))))


def test_opcheck(device):
    a, b = pair(device, requires_grad=True)
    strided = a.detach().transpose(0, 2)
    calls = [
        *((ops.cast.default, (a, dtype)) for dtype in [torch.float64, torch.half, torch.int32]),
        (ops.unsqueeze.default, (a, [0, -1])),
        (ops.squeeze.default, (a,)),
        (ops.squeeze.default, (a, [1, 1])),
        (ops.stack.default, ([a, b], -1)),
        (ops.stack.default, ([strided, strided], 1)),
        (ops.stack.default, ([a.sum().detach()],)),
        *((getattr(ops, name).default, (strided, strided[0])) for name in COMPARISONS),
        *((getattr(ops, name).Scalar, (a, 0.1)) for name in COMPARISONS),
    ]
    for op, args in calls:
        torch.library.opcheck(op, args)


def through_python(a, b):
    stacked = tp.stack([tp.squeeze(tp.unsqueeze(a, [0, 2]), [0, 2]), tp.cast(b, "float64")], -1)
    return stacked * tp.stack([tp.less_than(a, 0.5), tp.not_equal(a, b)], -1)


def through_the_dispatcher(a, b):
    view = torch.ops.torch_paddle.squeeze(torch.ops.torch_paddle.unsqueeze(a, [0, 2]), [0, 2])
    stacked = torch.ops.torch_paddle.stack(
        [view, torch.ops.torch_paddle.cast(b, torch.float64)], -1
    )
    masks = [torch.ops.torch_paddle.less_than(a, 0.5), torch.ops.torch_paddle.not_equal(a, b)]
    return stacked * torch.ops.torch_paddle.stack(masks, -1)


@pytest.mark.parametrize("conversion", mark_torchscript(["compile", "script", "trace"]))
def test_one_graph_trains_at_all_sizes(conversion, device):
    torch._dynamo.reset()
    options = {"device": device, "requires_grad": True}
    examples = [
        (torch.randn(shape, dtype=torch.float64, **options), torch.randn(shape, **options))
        for shape in [(3, 4), (7, 5)]
    ]
    converted = {
        "compile": lambda: torch.compile(through_python, fullgraph=True, dynamic=True),
        "script": lambda: torch.jit.script(through_the_dispatcher),
        "trace": lambda: torch.jit.trace(through_python, examples[0]),
    }[conversion]()
    with torch._dynamo.config.patch(error_on_recompile=True):
        for x in examples:
            results = [converted(*x), through_python(*x)]
            torch.testing.assert_close(*[(r, torch.autograd.grad(r.sum(), x)) for r in results])


def test_compiled_autograd_takes_eager_graphs(device):
    def gradients(axis, size, wanted):
        torch.manual_seed(0)
        x = [torch.randn(size, size, device=device, requires_grad=True) for _ in range(3)]
        stacked = tp.stack([x[0] * 1j, tp.multi_dot(x), torch.ones_like(x[0])], axis)
        loss = torch.view_as_real(stacked)[0].square().sum() + tp.multi_dot([x[1][0], x[2][1]])
        return torch.autograd.grad(loss, [x[i] for i in wanted])

    torch._dynamo.reset()
    compiler = torch.compile(backend="aot_eager", fullgraph=True)
    for case in [(0, 3, [0, 1, 2]), (2, 3, [0, 1, 2]), (2, 40, [0, 1, 2]), (2, 40, [1])]:
        with torch._dynamo.compiled_autograd._enable(compiler):
            compiled = gradients(*case)
        torch.testing.assert_close(compiled, gradients(*case), rtol=1e-4, atol=1e-4)


def test_meta_tensors():
    a, b = pair("meta")
    result = through_python(a, b)
    assert (result.shape, result.dtype, result.is_meta) == ((3, 1, 4, 2), torch.float64, True)
