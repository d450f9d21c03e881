"""`log_prob` and `top_logprobs`, against float64 formulas."""

import math

import pytest
import torch
from support import peak_memory, require
from support.logits import fixed_logits, random_words, unpack

import torch_paddle as tp

INF, NAN = math.inf, math.nan
SHAPES = [(1, 1), (70, 3), (70, 18), (40, 100), (3, 1000), (2, 40_001)]


def formula(x, tokens, temperature=1.0, allowed=True):
    allowed = torch.as_tensor(allowed, device=x.device) & (x > -INF)
    logprobs = (x.double() / temperature).masked_fill(~allowed, -INF).log_softmax(-1)
    entropy = -(logprobs.exp() * logprobs.masked_fill(~allowed, 0)).sum(-1)
    if tokens.dim() < x.dim():
        return logprobs.gather(-1, tokens[..., None])[..., 0], entropy
    return logprobs.gather(-1, tokens.clamp(min=0)).masked_fill(tokens < 0, 0), entropy


def with_gradient(function, x, weights=(1, 0.5)):
    x = x.detach().requires_grad_()
    results = function(x)
    grads = [torch.ones_like(r) * weight for r, weight in zip(results, weights, strict=True)]
    return [*results, *torch.autograd.grad(results, x, grads)]


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True, check_device=False)


def assert_near_formula(x, tokens, temperature=1.0, mask=None):
    allowed = True if mask is None else unpack(mask, x.shape[-1])
    *results, gradient = with_gradient(
        lambda x: tp.log_prob(x, tokens, temperature, mask=mask, entropy=True), x
    )
    *exact, wanted = with_gradient(lambda x: formula(x, tokens, temperature, allowed), x.double())
    is_double = x.dtype == torch.float64
    assert gradient.dtype == x.dtype
    assert {r.dtype for r in results} == {torch.float64 if is_double else torch.float32}
    error = 1e-8 if is_double else 1e-5
    torch.testing.assert_close(results, exact, atol=error, rtol=0, check_dtype=False)
    limits = torch.finfo(x.dtype)
    torch.testing.assert_close(
        gradient.double(),
        wanted,
        atol=max(error / 20, limits.smallest_normal * limits.eps),
        rtol=max(error, limits.eps),
    )


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("temperature", [1.0, 0.6])
@pytest.mark.parametrize("masked", [False, True])
def test_results_and_gradient(shape, temperature, masked, dtype, device):
    x = (3 * torch.randn(shape)).to(device, dtype)
    x[:, 1::5] = -INF
    mask = random_words(shape[0], -(-shape[1] // 32)).to(device) if masked else None
    assert_near_formula(x, tp.sample(x, 2.0, mask=mask), temperature, mask)


def weighted(results, weights):
    """Its gradient gives each of a row's tokens another weight."""
    return results[0] * weights, results[1]


@pytest.mark.parametrize(
    ("rows", "categories", "n"),
    [(40, 3, 70), (40, 18, 1), (3, 1000, 5), (2, 40_001, 33), (9, 5, 0)],
)
@pytest.mark.parametrize("masked", [False, True])
def test_several_tokens_in_a_row(rows, categories, n, masked, dtype, device):
    x = (3 * torch.randn(rows, categories)).to(device, dtype)
    mask = random_words(rows, -(-categories // 32)).to(device) if masked else None
    tokens = tp.sample(x.expand(n, -1, -1), 5.0, mask=mask).T
    tokens[:, 2::3], tokens[:, 3::4] = tokens[:, :1], -100
    weights = (torch.rand(n, device=device) / max(n, 1)).to(torch.float32)
    allowed = True if mask is None else unpack(mask, categories)
    actual = with_gradient(
        lambda x: weighted(tp.log_prob(x, tokens, 0.7, mask=mask, entropy=True), weights), x
    )
    exact = with_gradient(lambda x: weighted(formula(x, tokens, 0.7, allowed), weights), x.double())
    error, limits = 1e-8 if dtype == torch.float64 else 1e-5, torch.finfo(dtype)
    torch.testing.assert_close(actual[:2], exact[:2], atol=error, rtol=0, check_dtype=False)
    torch.testing.assert_close(
        actual[2].double(), exact[2], atol=error / 20, rtol=max(error, limits.eps)
    )
    alone = tp.log_prob(x.expand(n, -1, -1), tokens.T, 0.7, mask=mask).T
    assert_identical(tp.log_prob(x, tokens, 0.7, mask=mask), alone)


def test_a_repeated_tokens_gradients_are_added_before_they_are_rounded(device):
    x = torch.zeros(2, dtype=torch.bfloat16, device=device, requires_grad=True)
    tp.log_prob(x, torch.zeros(1024, dtype=torch.int64, device=device)).sum().backward()
    assert x.grad.tolist() == [512, -512]


@pytest.mark.parametrize("copies", [1, 20])
@pytest.mark.parametrize("create_graph", [False, True])
def test_padding_among_several_tokens(copies, create_graph, device):
    half = -math.log(2)
    rows = [
        # The logits, tokens and temperature; the log-probabilities, entropy and their gradient.
        ([NAN, INF, 0], [-1, -100], 1, [0, 0], 0, [0, 0, 0]),
        ([0, 0, 7], [-1, 1], 1, [0, half], -half, [-0.5, 0.5, 0]),
        ([0, 0, 7], [2, 0], 1, [-INF, half], -half, [0, -1, 0]),
        ([3, 3, 7], [1, 0], 0, [-INF, 0], 0, [0, 0, 0]),
        ([0, 0, 7], [3, 0], 1, [NAN, NAN], NAN, [NAN] * 3),
        ([0, NAN, 7], [-1, 0], 1, [0, NAN], NAN, [NAN] * 3),
    ] * copies
    x, tokens, temperatures, *expected = (
        torch.tensor(column, dtype=torch.float64, device=device)
        for column in zip(*rows, strict=True)
    )
    x, mask = x.float().requires_grad_(), torch.tensor([True, True, False])
    results = tp.log_prob(x, tokens.long(), temperatures, mask=mask, entropy=True, check=False)
    grads = [torch.where(tokens < 0, NAN, 1.0), torch.ones_like(results[1])]
    actual = [*results, *torch.autograd.grad(results, x, grads, create_graph=create_graph)]
    torch.testing.assert_close(actual, expected, equal_nan=True, check_dtype=False)


@pytest.mark.parametrize("n", [0, 3])
def test_gradcheck_of_several_tokens(n, device):
    x = torch.randn(3, 5, dtype=torch.float64, device=device, requires_grad=True)
    temperature = (torch.rand(3, dtype=torch.float64) + 0.5).requires_grad_()
    tokens, mask = torch.tensor([[0, 3, 0], [-1, 4, 1], [-1, -1, -1]]), torch.arange(5) != 2

    def both(x, temperature):
        logprobs, entropy = tp.log_prob(x, tokens[:, :n], temperature, mask=mask, entropy=True)
        return torch.cat([logprobs, entropy[:, None]], 1)

    inputs, options = (x, temperature), {"fast_mode": True}
    assert torch.autograd.gradcheck(
        both, inputs, check_forward_ad=True, check_batched_grad=True, **options
    )
    assert torch.autograd.gradgradcheck(both, inputs, check_fwd_over_rev=True, **options)


@pytest.mark.download
def test_a_real_models_logits(dtype):
    transformers, name = require("transformers"), "distilbert/distilgpt2"
    text = "The river rose because of the rain, and the river rose because of the rain."
    tokens = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
    with torch.no_grad():
        x = transformers.AutoModelForCausalLM.from_pretrained(name)(tokens).logits.to(dtype)
    assert_near_formula(x[:, :-1], tokens[:, 1:], 0.7)


@pytest.mark.parametrize("categories", [7, 150])
def test_gradcheck(categories, device):
    x = torch.randn(2, 2, categories, dtype=torch.float64, device=device, requires_grad=True)
    tokens, mask = torch.tensor([[0, 3], [-1, 6]]), torch.arange(categories) % 3 == 0

    def function(x):
        return tp.log_prob(x, tokens, [[0.7, 0.0], [1.0, 2.0]], mask=mask, entropy=True)[1:]

    def both(x):
        return tp.log_prob(x, tokens, 0.7, mask=mask, entropy=True)

    options = {"fast_mode": categories > 7 or device == "cuda"}
    for each in [function, both]:
        assert torch.autograd.gradcheck(
            each, x, check_forward_ad=True, check_batched_grad=True, **options
        )
        assert torch.autograd.gradgradcheck(each, x, check_fwd_over_rev=True, **options)


@pytest.mark.parametrize("shape", [(), (1,), (3,), (2, 1), (2, 3)], ids=str)
def test_gradcheck_of_the_temperature(shape, device):
    x = torch.randn(2, 3, 5, dtype=torch.float64, device=device, requires_grad=True)
    temperature = (torch.rand(shape, dtype=torch.float64) + 0.5).requires_grad_()
    tokens, mask = torch.tensor([[0, 3, 1], [-1, 4, 0]]), torch.arange(5) != 2

    def both(x, temperature):
        return tp.log_prob(x, tokens, temperature, mask=mask, entropy=True)

    inputs, options = (x, temperature), {"fast_mode": True}
    assert torch.autograd.gradcheck(
        both, inputs, check_forward_ad=True, check_batched_grad=True, **options
    )
    assert torch.autograd.gradgradcheck(both, inputs, check_fwd_over_rev=True, **options)


def test_the_temperature_gets_its_gradient_on_every_route(dtype, device):
    x, tokens = fixed_logits(2, 50, dtype=dtype).to(device), torch.tensor([3, 7], device=device)
    x[:, 1], t = -INF, torch.tensor([0.7, 1.5], device=device, requires_grad=True)

    def loss(t, x=x, tokens=tokens):
        logprobs, entropy = tp.log_prob(x, tokens, t, entropy=True)
        return (logprobs + 0.5 * entropy).sum()

    class Loss(torch.nn.Module):
        forward = staticmethod(lambda t: loss(t))

    logprobs, entropy = formula(x.clamp(min=-1e4), tokens, t[:, None])
    [expected] = torch.autograd.grad((logprobs + 0.5 * entropy).sum(), t)
    torch.compiler.reset()
    for function in [
        loss,
        lambda t: loss(list(t)),
        lambda t: torch.vmap(loss)(t, x, tokens).sum(),
        torch.compile(loss, backend="aot_eager", fullgraph=True, dynamic=True),
        torch.export.export(Loss(), (t,)).module(),
    ]:
        torch.testing.assert_close(torch.autograd.grad(function(t), t)[0], expected)
    torch.testing.assert_close(torch.func.jacfwd(loss)(t).float(), expected)
    torch.testing.assert_close(torch.vmap(torch.func.grad(loss))(t, x, tokens), expected)
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager")):
        loss(t).backward()
    torch.testing.assert_close(t.grad, expected)


def test_a_constant_result_gives_the_temperature_no_gradient():
    """The rows are padding, greedy, nearly greedy, uniform, and for a blocked token."""
    x = torch.tensor([[NAN, 0.0], [1, 0], [1, 0], [1, 0], [-INF, 0]])
    t = torch.tensor([NAN, 0, 1e-42, INF, 1], requires_grad=True)
    results = tp.log_prob(x, torch.tensor([-1, 1, 0, 0, 0]), t, entropy=True)
    [first] = torch.autograd.grad(results, t, [torch.ones(5)] * 2, create_graph=True)
    assert first.tolist() == torch.autograd.grad(first.sum(), t)[0].tolist() == [0] * 5


@pytest.mark.parametrize("temperature", [0.01, 0.5, 1.0, 3.0])
def test_the_lowest_logit_has_the_derivatives_of_minus_infinity(temperature, dtype, device):
    def derivatives(last):
        def loss(x, t):
            return 3 * sum(tp.log_prob(x, torch.tensor(0, device=device), t, entropy=True))

        inputs = torch.tensor([1, 2, last], dtype=dtype), torch.tensor(temperature)
        inputs = tuple(each.to(device) for each in inputs)
        return (
            torch.autograd.functional.hessian(loss, inputs),
            torch.func.jacfwd(torch.func.grad(loss))(*inputs),
            torch.func.jvp(loss, inputs, inputs),
        )

    torch.testing.assert_close(derivatives(torch.finfo(dtype).min), derivatives(-INF))


@pytest.mark.parametrize("tokens", [[3, -1, 0, 49], [[3, 3], [-1, -1], [-1, 49], [49, 0]]], ids=str)
def test_transforms_and_compilers_give_the_eager_gradient(tokens, device):
    x, tokens = torch.randn(4, 50, device=device), torch.tensor(tokens, device=device)
    x[1], mask = NAN, random_words(2).to(device) | torch.tensor([8, 1 << 17], device=device).int()

    def loss(x, tokens=tokens):
        logprobs, entropy = tp.log_prob(x, tokens, 0.8, mask=mask, entropy=True)
        return logprobs.sum() + 0.5 * entropy.sum()

    [expected] = torch.autograd.grad(loss(x.requires_grad_()), x)
    torch.compiler.reset()
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True, dynamic=True)
    assert_identical(torch.autograd.grad(compiled(x), x)[0], expected)
    assert_identical(torch.autograd.grad(torch.vmap(loss)(x, tokens).sum(), x)[0], expected)
    torch.testing.assert_close(torch.func.grad(loss)(x), expected)
    torch.testing.assert_close(torch.vmap(torch.func.grad(loss))(x, tokens), expected)
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager")):
        loss(x).backward()
    assert_identical(x.grad, expected)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_it_has_samples_bits_in_any_batch_on_any_device(shape, dtype, device):
    x = fixed_logits(*shape, dtype=dtype)
    tokens, raw = tp.sample(x, 1.5, top_p=0.9, key=tp.key(1), logprobs="raw")
    assert_identical(tp.log_prob(x.to(device), tokens), raw)
    together = with_gradient(lambda x: tp.log_prob(x, tokens, 0.7, entropy=True), x)
    for row in [slice(None), 0, -1]:
        alone = with_gradient(
            lambda x, row=row: tp.log_prob(x, tokens[row], 0.7, entropy=True), x[row].to(device)
        )
        assert_identical(alone, [each[row] for each in together])


def test_a_very_long_row_has_samples_bits():
    x = fixed_logits(2**20 + 5)
    token, logprob = tp.sample(x, top_k=3, key=tp.key(1), logprobs="processed")
    assert tp.log_prob(x, token, mask=tp.kept_mask(x, top_k=3)) == logprob
    assert_near_formula(x, token)


@pytest.mark.parametrize("copies", [1, 20])
@pytest.mark.parametrize("create_graph", [False, True])
def test_padding_blocked_tokens_and_extreme_temperatures(copies, create_graph, device):
    rows = [
        # The logits, token and temperature; the log-probability, entropy and gradient of their sum.
        ([NAN, INF, 0], -100, NAN, 0, 0, [0, 0, 0]),
        ([0, 0, 7], 2, 1, -INF, math.log(2), [-0.5, -0.5, 0]),
        ([3, 3, 7], 0, 0, 0, 0, [0, 0, 0]),
        ([3, 3, 7], 1, 0, -INF, 0, [0, 0, 0]),
        ([3, 2, 7], 0, 5e-324, 0, 0, [0, 0, 0]),
        ([3e38, -3e38, 7], 1, INF, -math.log(2), math.log(2), [0, 0, 0]),
        ([0, -3e38, 7], 0, 0.1, 0, 0, [0, 0, 0]),
        ([0, 0, 7], 3, 1, NAN, NAN, [NAN] * 3),
        ([0, NAN, 7], 0, 1, NAN, NAN, [NAN] * 3),
        ([0, 0, 7], 0, -1, NAN, NAN, [NAN] * 3),
    ] * copies
    x, tokens, temperatures, *expected = (
        torch.tensor(column, dtype=torch.float64, device=device)
        for column in zip(*rows, strict=True)
    )
    x, mask = x.float().requires_grad_(), torch.tensor([True, True, False])
    results = tp.log_prob(x, tokens.long(), temperatures, mask=mask, entropy=True, check=False)
    ones = [torch.ones_like(results[0])] * 2
    actual = [*results, *torch.autograd.grad(results, x, ones, create_graph=create_graph)]
    torch.testing.assert_close(actual, expected, equal_nan=True, check_dtype=False)


def test_layouts_and_spellings(device):
    x, tokens = fixed_logits(2, 4, 300).to(device), torch.randint(100, (2, 3), device=device)
    expected = with_gradient(lambda x: tp.log_prob(x, tokens, 2.0, entropy=True), x[:, 1:].clone())
    with torch.inference_mode():
        from_rollout = tokens.clone()
    for logits, given, temperature in [
        (x[:, 1:], tokens.int(), 2),
        (x.mT.contiguous().mT[:, 1:], tokens.to(torch.uint8), torch.full((3,), 2.0)),
        (x[:, 1:], tokens.T.contiguous().T.cpu().numpy(), [[2], [2]]),
        (x[:, 1:], from_rollout, torch.tensor(2.0, requires_grad=True)),
    ]:
        actual = with_gradient(
            lambda x, g=given, t=temperature: tp.log_prob(x, g, t, entropy=True), logits
        )
        assert_identical(actual, expected)
    empty = with_gradient(lambda x: tp.log_prob(x, tokens[:0], entropy=True), x[:0, 1:])
    assert [each.shape for each in empty] == [(0, 3), (0, 3), (0, 3, 300)]


def test_changed_logits_are_noticed_in_backward():
    x = torch.randn(2, 5, requires_grad=True) * 1
    logprobs = tp.log_prob(x, torch.tensor([0, 1]))
    with torch.no_grad():
        tp.penalize_(x, torch.tensor([[0], [1]]), 2.0)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        logprobs.sum().backward()


@pytest.mark.parametrize("shape", [(2, 32), (2, 32, 32)], ids=str)
def test_only_the_gradient_takes_memory(shape):
    x = torch.randn(2, 33, 2**18).bfloat16()[:, :-1].requires_grad_()
    tokens = torch.randint(2**18, shape)

    def step():
        return with_gradient(lambda x: tp.log_prob(x, tokens, entropy=True), x)

    step()
    assert peak_memory(lambda: tp.log_prob(x, tokens, entropy=True)) < 0.1 * x.nbytes
    assert peak_memory(step) < 1.15 * x.nbytes


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"tokens": torch.tensor([0, 5])}, ValueError, r"tokens\[1\] is 5; a token must be below"),
        ({"tokens": torch.zeros(2)}, TypeError, "tokens must hold integers"),
        ({"tokens": [0, 0]}, TypeError, "tokens must be a tensor"),
        ({"tokens": torch.tensor([[0, 5], [0, 0]])}, ValueError, r"tokens\[0, 1\] is 5; a token"),
        ({"tokens": torch.zeros(1, 2).long()}, ValueError, r"tokens must have shape \[2\]"),
        ({"tokens": torch.zeros(2, 1, 1).long()}, ValueError, r"tokens must have shape \[2\]"),
        ({"tokens": torch.tensor(0).expand(2, 2**31)}, ValueError, r"at most 2\^26 tokens"),
        ({"tokens": torch.zeros(1).long()}, ValueError, r"tokens must have shape \[2\]"),
        ({"temperature": -1}, ValueError, "log_prob: temperature is -1"),
        ({"logits": torch.tensor([[NAN] * 5, [INF] * 5])}, ValueError, r"logits\[1, 0\] is inf"),
    ],
)
def test_refusals(arguments, error, message, device):
    arguments = {"logits": torch.zeros(2, 5), "tokens": torch.tensor([-1, 0])} | arguments
    with pytest.raises(error, match=message):
        tp.log_prob(**arguments | {"logits": arguments["logits"].to(device)})


@pytest.mark.parametrize("kind", ["distinct", "ties", "constant", "masked"])
@pytest.mark.parametrize(
    ("categories", "n"), [(1, 3), (50, 50), (1000, 1), (9000, 20), (3000, 700)]
)
def test_top_logprobs_are_a_stable_sorts(kind, categories, n, dtype, device):
    x = 2 * torch.randn(40 if categories < 100 else 3, categories)
    sparse = x.masked_fill((torch.arange(categories) % 700) > 0, -INF)
    x = {"ties": x.round(), "constant": 0 * x, "masked": sparse}.get(kind, x).to(dtype)
    logprobs, tokens = (each.cpu() for each in tp.top_logprobs(x.to(device), n, 0.7))
    values, order = torch.nn.functional.pad(x, (0, n), value=-INF).sort(
        descending=True, stable=True
    )
    assert torch.equal(tokens, order.masked_fill(values == -INF, -1)[:, :n])
    exact = (values.double() / 0.7).log_softmax(-1)[:, :n]
    torch.testing.assert_close(logprobs.double(), exact, atol=1e-5, rtol=0)
    scored = tp.log_prob(x, tokens, 0.7)
    assert_identical(logprobs, scored.masked_fill(tokens < 0, -INF))


def test_top_logprobs_of_greedy_bad_and_no_rows(device):
    x = torch.tensor([[1.0, 2, 2], [0, NAN, 0]], device=device, requires_grad=True)
    logprobs, tokens = tp.top_logprobs(x, 2, 0, check=False)
    assert_identical(logprobs, torch.tensor([[0, -INF], [NAN, NAN]]))
    assert tokens.tolist() == [[1, -1], [3, 3]]
    assert not logprobs.requires_grad
    assert [r.shape for r in (*tp.top_logprobs(x[:0], 2), *tp.top_logprobs(x[0], 0))] == [
        *[(0, 2)] * 2,
        *[(0,)] * 2,
    ]
    with pytest.raises(ValueError, match=r"top_logprobs: logits\[1, 1\] is nan"):
        tp.top_logprobs(x, 2)
    for n in [-1, 2**40]:
        with pytest.raises(ValueError, match="n must be between 0 and"):
            tp.top_logprobs(x, n)
