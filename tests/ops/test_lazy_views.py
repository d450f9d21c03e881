"""Lazily negated and conjugated tensors, whose memory does not hold their values."""

import pytest
import torch
from support.calls import example, label
from torch.utils._pytree import tree_flatten, tree_unflatten

import torch_paddle as tp
from torch_paddle._ops.table import OPERATORS

# Without autograd, a composite operator meets ATen's fallback for such tensors itself.
MODES = [torch.no_grad, torch.inference_mode]


def negated(tensor):
    return torch._neg_view(-tensor)


def imaginary(tensor):
    """The way in which users come by a negated view."""
    return torch.complex(tensor, -tensor).conj().imag


def conjugated(tensor):
    return tensor.conj().resolve_conj().conj()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("op", OPERATORS, ids=label)
def test_any_argument_may_be_negated(op, mode):
    def results_and_arguments(position=None):
        leaves, structure = tree_flatten(example(op))
        leaves = [each.clone() if isinstance(each, torch.Tensor) else each for each in leaves]
        if position is not None:
            leaves[position] = negated(leaves[position])
        torch.manual_seed(0)
        with mode():
            results = op(*tree_unflatten(leaves, structure))
        return [each for each in tree_flatten((results, leaves))[0] if torch.is_tensor(each)]

    for position, leaf in enumerate(tree_flatten(example(op))[0]):
        if isinstance(leaf, torch.Tensor) and leaf.dtype != torch.bool:
            torch.testing.assert_close(results_and_arguments(position), results_and_arguments())


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_penalize_changes_an_imaginary_part(backend, mode, device):
    def step(z):
        return tp.penalize_(z.conj().imag, torch.tensor([[0], [1]], device=device), 2.0, 0.5)

    torch.compiler.reset()
    z = torch.tensor([[1 - 4j, 2 - 4j], [3 + 4j, 4 + 4j]], device=device)
    with mode():
        result = (torch.compile(step, backend=backend) if backend else step)(z)
    assert result.tolist() == [[1.5, 4], [-4, -8.5]]
    assert z.tolist() == [[1 - 1.5j, 2 - 4j], [3 + 4j, 4 + 8.5j]]


@pytest.mark.parametrize("mode", MODES)
def test_every_other_way_to_write_to_a_tensor(mode):
    x, key = torch.tensor([[1.0, 2.0], [3.0, 5.0]]), tp.key(1)
    z = torch.complex(x, x + 1)
    for view, start, write in [
        (imaginary, x, lambda t: tp.nn.functional.dropout(t, inplace=True, key=key)),
        (imaginary, x[0], lambda t: tp.nn.functional.batch_norm(x, t, x[1] + 0, training=True)),
        (imaginary, x[0], lambda t: tp.nn.functional.batch_norm(x, x[1] + 0, t, training=True)),
        (imaginary, x[0], lambda t: tp.nn.functional.batch_norm(x, t, x[1])),
        (imaginary, x, lambda t: tp.stack([x[1], x[0]], out=t)),
        (imaginary, x, lambda t: tp.less_than(x, 3, out=t)),
        (imaginary, x, lambda t: tp.multinomial(x, 2, key=key, out=t)),
        (conjugated, z, lambda t: tp.stack([z[1], z[0]], out=t)),
        # These are no views, and so take the result's shape and dtype.
        (lambda t: conjugated(t).detach(), z, lambda t: tp.stack([z, z], out=t)),
        (lambda t: conjugated(t).detach(), z, lambda t: tp.equal(x[0], 2, out=t)),
        (lambda t: negated(t).detach(), x, lambda t: tp.equal(x[0], 2, out=t)),
    ]:
        actual, expected = view(start), start.clone()
        with mode():
            results = write(actual), write(expected)
        torch.testing.assert_close(*results, check_dtype=False)
        torch.testing.assert_close(actual, expected, check_dtype=False)


@pytest.mark.parametrize("mode", [torch.enable_grad, *MODES])
def test_complex_operands_may_be_conjugated(mode):
    z = torch.randn(3, 3, dtype=torch.complex64, requires_grad=True)
    for call in [
        lambda t: tp.multi_dot([t, z, t]),
        lambda t: tp.stack([t, z], -1),
        lambda t: tp.cast(t, "complex128"),
        lambda t: tp.unsqueeze(t, 0),
        lambda t: tp.matrix_rank(t, hermitian=True),
        lambda t: tp.equal(t, z),
        lambda t: tp.less_than(t, z),
    ]:
        with mode():
            actual, expected = call(conjugated(z)), call(z)
        torch.testing.assert_close(actual, expected)
        if expected.requires_grad and mode is torch.enable_grad:
            upstream = torch.randn_like(expected)
            torch.testing.assert_close(
                torch.autograd.grad(actual, z, conjugated(upstream)),
                torch.autograd.grad(expected, z, upstream),
            )
