"""`penalize_`, against a dense formula."""

import math

import pytest
import torch
from support import peak_memory
from support.logits import fixed_logits

import torch_paddle as tp


def counts(tokens, x):
    spare = torch.zeros(*x.shape[:-1], x.shape[-1] + 1)
    tokens = tokens.where(tokens >= 0, x.shape[-1]).expand(*x.shape[:-1], -1)
    return spare.scatter_add_(-1, tokens, torch.ones(tokens.shape))[..., :-1]


def dense(x, tokens, repetition=1.0, presence=0.0, frequency=0.0, prompt=None):
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    r, p, f = (
        torch.as_tensor(s, dtype=wide.dtype)[..., None] for s in (repetition, presence, frequency)
    )
    seen = counts(tokens, x)
    is_repeated = (seen if prompt is None else seen + counts(prompt, x)) > 0
    scaled = wide.where(~is_repeated, torch.where(wide > 0, wide / r, wide * r))
    return (scaled - f * seen - p * (seen > 0)).to(x.dtype)


def test_a_readable_case(device):
    x = torch.tensor([4.0, -4, 4, 4, -math.inf], device=device)
    tokens, prompt = torch.tensor([0, 1, 1, -1, 4]), torch.tensor([2, 2, 0, -100])
    assert tp.penalize_(x, tokens, 2.0, 0.5, 0.25, prompt=prompt) is x
    assert x.tolist() == [1.25, -9, 2, 4, -math.inf]


@pytest.mark.parametrize(("categories", "length"), [(1, 4), (20, 300), (9000, 0), (9000, 1500)])
def test_it_gives_the_dense_formulas_bits(categories, length, dtype, device):
    x = fixed_logits(2, 3, categories, dtype=dtype)
    tokens, prompt = (
        torch.randint(-2, categories, (2, 3, length)),
        torch.randint(-2, categories, (3, 40)),
    )
    for settings in [(1.3, 0.2, -0.1), (torch.rand(2, 1) + 0.5, torch.rand(3), 0.0)]:
        actual = tp.penalize_(x.to(device, copy=True), tokens, *settings, prompt=prompt.to(device))
        assert torch.equal(actual.cpu(), dense(x, tokens, *settings, prompt))


def test_a_view_is_changed_where_it_lies(device):
    tokens = torch.randint(10, (8, 4)).to(device).int().T
    for view in [lambda t: t[:, -1], lambda t: t[:, :, 0], lambda t: t[0, 1:5]]:
        whole, expected = fixed_logits(4, 10, 10).to(device), fixed_logits(4, 10, 10)
        view(expected).copy_(dense(view(expected), tokens.cpu().long(), 1.5, 1.0))
        tp.penalize_(view(whole), tokens, 1.5, 1.0)
        assert torch.equal(whole.cpu(), expected)


def test_compiled_code_changes_its_input_without_recompiling(device):
    torch.compiler.reset()

    def step(x, tokens, repetition):
        return tp.penalize_(x, tokens, repetition, 0.5).argmax(-1)

    compiled = torch.compile(step, backend="aot_eager", fullgraph=True, dynamic=True)
    for index, repetition in enumerate([1.2, 1.7, 0.5]):
        x, tokens = torch.randn(3, 50), torch.randint(50, (3, 5 + index))
        actual, expected = x.to(device, copy=True), dense(x, tokens, repetition, 0.5)
        with torch.compiler.set_stance("fail_on_recompile" if index else "default"):
            assert torch.equal(
                compiled(actual, tokens.to(device), repetition).cpu(), expected.argmax(-1)
            )
        assert torch.equal(actual.cpu(), expected)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_inductor_changes_a_slice_at_a_changing_offset(mode):
    def step(x, tokens):
        return tp.penalize_(x[:, -1], tokens, presence=5.0).argmax(-1)

    torch.compiler.reset()
    compiled, tokens = torch.compile(step, fullgraph=True), torch.zeros(2, 1).long()
    for length in (2, 3, 4):
        with mode():
            actual, expected = (torch.zeros(2, length, 4) for _ in range(2))
            assert torch.equal(compiled(actual, tokens), step(expected, tokens))
            assert torch.equal(actual, expected)


def test_memory_does_not_grow_with_the_vocabulary():
    x, tokens = torch.ones(2, 2**24), torch.randint(2**24, (2, 100))
    assert peak_memory(lambda: tp.penalize_(x, tokens, 2.0)) < 0.01 * x.nbytes


BAD_VALUES = [
    ({"tokens": torch.tensor([[0], [5]])}, r"tokens\[1, 0\] is 5; a token must be below"),
    ({"prompt": torch.tensor([[0], [2**40]])}, r"prompt\[1, 0\] is 1099511627776"),
    ({"repetition": [2, 0]}, r"repetition\[1\] is 0; it must be finite and positive"),
    ({"frequency": [0, math.nan]}, r"frequency\[1\] is nan; it must be finite"),
]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        *((arguments, ValueError, message) for arguments, message in BAD_VALUES),
        ({"repetition": -1}, ValueError, "repetition is -1"),
        ({"presence": math.inf}, ValueError, "presence is inf"),
        ({"tokens": torch.zeros(2, 1)}, TypeError, "tokens must hold integers"),
        ({"tokens": torch.tensor(0)}, ValueError, r"tokens must have shape \[..., length\]"),
        ({"tokens": torch.tensor([0, 1])}, ValueError, "could be one for each row"),
        ({"prompt": torch.zeros(3, 1).long()}, ValueError, r"prompt of shape \[3, 1\] does not"),
        ({"logits": torch.ones(5).expand(2, 5)}, RuntimeError, "logits is expanded"),
        ({"logits": torch.ones(6).unfold(0, 5, 1)}, RuntimeError, "expanded or unfolded"),
        ({"logits": torch.ones(2, 5, requires_grad=True)}, RuntimeError, "it has no gradient"),
        *(
            ({name: torch.ones(2, requires_grad=True)}, RuntimeError, f"no gradient for {name}")
            for name in ["repetition", "presence", "frequency"]
        ),
    ],
)
def test_a_refusal_changes_nothing(arguments, error, message):
    arguments = {
        "logits": torch.ones(2, 5),
        "tokens": torch.zeros(2, 1).long(),
        "presence": 1,
    } | arguments
    with pytest.raises(error, match=message):
        tp.penalize_(**arguments)
    assert (arguments["logits"] == 1).all()


@pytest.mark.cuda
@pytest.mark.parametrize("arguments", [arguments for arguments, _ in BAD_VALUES], ids=str)
def test_on_cuda_a_bad_value_makes_its_row_bad(arguments):
    x = tp.penalize_(torch.ones(2, 5).cuda(), **{"tokens": torch.zeros(2, 1).long()} | arguments)
    with pytest.raises(ValueError, match=r"logits\[1, 3\] is nan"):
        tp.sample(x, mask=torch.arange(5) == 3)
