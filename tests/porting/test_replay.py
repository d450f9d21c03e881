"""Unchanged torch code under replay, against live Paddle."""

import asyncio
import math
from functools import partial

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from hypothesis import given
from hypothesis import strategies as st
from support.parity import name_of, shapes
from torch import nn
from torch.nn.attention.bias import causal_lower_right, causal_upper_left
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, random_split

import torch_paddle as tp
from torch_paddle.testing import assert_parity

FULL = [torch.float32, torch.float64]
FLOATS = [*FULL, torch.float16, torch.bfloat16]
COMPLEX = [torch.complex64, torch.complex128]


def init(paddle, x, name, *args):
    initializer = getattr(paddle.nn.initializer, name)(*args)
    return paddle.create_parameter(x.shape, x.dtype, default_initializer=initializer)


def step(in_paddle, in_torch, dtypes=FULL, dims=(0, 4), empty=True):
    """Both take a tensor of values in [0, 1). `in_paddle` takes the module first."""
    shape = shapes(*dims) if empty else shapes(*dims).filter(all)
    return st.tuples(st.just((in_paddle, in_torch)), st.sampled_from(dtypes), shape)


def layer(name, p, dims, dtypes=FULL):
    return step(
        lambda paddle, x: getattr(paddle.nn.functional, name)(x, p),
        lambda x: getattr(F, name)(x, p),
        dtypes,
        dims,
        empty=False,
    )


def samplers(module):
    matrix = {"dims": (1, 2), "empty": False}
    return [
        step(lambda p, x: p.bernoulli(x), module.bernoulli),
        step(lambda p, x: p.bernoulli(x, 0.3), lambda x: module.bernoulli(x, 0.3)),
        step(
            lambda p, x: p.multinomial(x + 0.01, 5, True),
            lambda x: module.multinomial(x + 0.01, 5, True),
            **matrix,
        ),
        step(
            lambda p, x: p.multinomial(x + 0.01, x.shape[-1]),
            lambda x: module.multinomial(x + 0.01, x.shape[-1]),
            **matrix,
        ),
    ]


STEPS = [
    step(
        lambda p, x: p.rand(x.shape, x.dtype), lambda x: torch.rand(x.shape, dtype=x.dtype), FLOATS
    ),
    step(lambda p, x: p.rand(x.shape, x.dtype), torch.rand_like, FLOATS),
    step(
        lambda p, x: p.uniform(x.shape, x.dtype, -0.1, 0.7),
        lambda x: x.uniform_(-0.1, 0.7),
        FLOATS + COMPLEX,
    ),
    step(
        lambda p, x: p.randn(x.shape, x.dtype),
        lambda x: torch.randn(x.shape, dtype=x.dtype),
        FLOATS + COMPLEX,
    ),
    step(lambda p, x: p.randn(x.shape, x.dtype), torch.randn_like),
    step(lambda p, x: x.normal_(0.1, 0.3), lambda x: x.normal_(0.1, 0.3)),
    step(lambda p, x: p.normal(0.1, 0.3, x.shape), lambda x: torch.normal(0.1, 0.3, x.shape)),
    step(lambda p, x: p.normal(x, 0.3), lambda x: torch.normal(x, 0.3), dims=(2, 3), empty=False),
    step(lambda p, x: p.normal(0.1, x), lambda x: torch.normal(0.1, x), dims=(2, 3), empty=False),
    step(lambda p, x: p.normal(-x, x), lambda x: torch.normal(-x, x), dims=(2, 3), empty=False),
    step(
        lambda p, x: p.randint(-7, 2**31 - 1, x.shape),
        lambda x: torch.randint(-7, 2**31 - 1, x.shape),
    ),
    step(
        lambda p, x: p.randint_like(x, 0, 9),
        lambda x: torch.randint_like(x, 9),
        [*FULL, torch.int32],
    ),
    step(lambda p, x: p.randperm(int(x.size) + 1), lambda x: torch.randperm(x.numel() + 1)),
    step(lambda p, x: x.exponential_(0.3), lambda x: x.exponential_(0.3)),
    step(lambda p, x: p.poisson(x * 11.9), lambda x: torch.poisson(x * 11.9)),
    step(lambda p, x: x.bernoulli_(0.3), lambda x: x.bernoulli_(0.3), empty=False),
    *samplers(torch),
    *samplers(tp),
    *(layer("dropout", p, (0, 4), FLOATS) for p in [0.0, 0.3, 1.0]),
    layer("dropout1d", 0.3, (2, 3)),
    layer("dropout2d", 0.3, (4, 4)),
    layer("dropout3d", 0.3, (5, 5)),
    *(
        step(lambda p, x, a=theirs: init(p, x, *a), ours, dims=(2, 2), empty=False)
        for theirs, ours in [
            (["Uniform", -0.2, 0.3], lambda x: nn.init.uniform_(x, -0.2, 0.3)),
            (["Normal", 0.1, 0.02], lambda x: nn.init.normal_(x, 0.1, 0.02)),
            (["XavierUniform"], nn.init.xavier_uniform_),
            (["XavierNormal"], nn.init.xavier_normal_),
            # Paddle's weights are [in, out], so its fan-in is the fan-out of torch.
            (["KaimingUniform"], partial(nn.init.kaiming_uniform_, mode="fan_out")),
            (["KaimingNormal"], partial(nn.init.kaiming_normal_, mode="fan_out")),
        ]
    ),
]


@given(seed=st.integers(0, 2**40), steps=st.lists(st.one_of(STEPS), min_size=1, max_size=12))
def test_any_sequence_of_operators_gives_paddles_bits(paddle, seed, steps):
    inputs = [torch.rand(shape, dtype=torch.float64).to(dtype) for _, dtype, shape in steps]
    pairs = [pair for pair, _, _ in steps]
    assert_parity(
        lambda xs: [f(paddle, x) for (f, _), x in zip(pairs, xs, strict=True)] + [paddle.rand([2])],
        lambda xs: [f(x) for (_, f), x in zip(pairs, xs, strict=True)] + [torch.rand(2)],
        inputs,
        seed=seed,
        rtol=0,
        atol=0,
    )


@pytest.mark.parametrize("dtype", FULL, ids=name_of)
def test_long_draws_give_paddles_bits(paddle, dtype):
    def draw(module, x):
        return [
            module.rand([200_001], dtype=x.dtype),
            module.randn([200_001], dtype=x.dtype),
            x.clone().normal_(0.1, 0.3),
            x.clone().exponential_(0.7),
            module.poisson(x * 11.99),
            module.randperm(20_000),
            module.randperm(100_001),
            module.multinomial(x, 3000, True),
            module.nn.functional.dropout(x, 0.1),
        ]

    x = torch.rand(50_000, dtype=dtype)
    assert_parity(partial(draw, paddle), partial(draw, torch), x, seed=3, rtol=0, atol=0)


def test_paddles_repeated_indices_are_reproduced(paddle):
    for x, count in [(torch.tensor([1, 1e-8, 1e-8]), 3), ((8 * torch.randn(20, 1000)).exp(), 900)]:
        assert_parity(paddle.multinomial, tp.multinomial, x, count)
        drawn = tp.multinomial(x, count, generator=tp.paddle_generator(0)).sort().values
        assert (drawn.diff() == 0).any()


@pytest.mark.parametrize("dtype", FULL, ids=name_of)
@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("dropout", (0.4,)),
        ("dropout2d", (0.4,)),
        ("alpha_dropout", (0.4, True)),
        ("feature_alpha_dropout", (0.4, True)),
        ("gumbel_softmax", ()),
    ],
)
def test_layers_and_their_gradients(paddle, name, args, dtype):
    x = torch.randn(3, 4, 5, 6, dtype=dtype)
    assert_parity(getattr(paddle.nn.functional, name), getattr(F, name), x, *args, check_grad=True)


@pytest.mark.parametrize("dtype", FULL, ids=name_of)
@pytest.mark.parametrize("args", [(0.3,), (1.0, True)], ids=["cold", "hard"])
def test_gumbel_softmax_has_paddles_values_and_torchs_gradient(paddle, args, dtype):
    x = torch.randn(3, 4, 5, dtype=dtype)
    functions = paddle.nn.functional.gumbel_softmax, F.gumbel_softmax
    assert_parity(*functions, x, *args)
    with pytest.raises(AssertionError, match="the gradient"):
        assert_parity(*functions, x, *args, check_grad=True)

    def soft(x):
        with tp.replay(0):
            return F.gumbel_softmax(x, args[0])

    assert torch.autograd.gradcheck(soft, x.double().requires_grad_(), fast_mode=True)


@pytest.mark.parametrize("mask", [None, "causal", "bool", "float"])
@pytest.mark.parametrize("key_heads", [4, 2])
def test_attention(paddle, mask, key_heads):
    def in_paddle(*tensors, **options):
        heads_last = (t.transpose([0, 2, 1, 3]) for t in tensors)
        attend = paddle.nn.functional.scaled_dot_product_attention
        return attend(*heads_last, **options).transpose([0, 2, 1, 3])

    query, key, value = torch.randn(2, 4, 5, 8), *torch.randn(2, 2, key_heads, 5, 8)
    masks = {"bool": (torch.rand(5, 5) < 0.5).fill_diagonal_(True), "float": torch.randn(5, 5)}
    options = {"attn_mask": masks.get(mask), "is_causal": mask == "causal", "enable_gqa": True}
    attend = F.scaled_dot_product_attention
    assert_parity(in_paddle, attend, query, key, value, dropout_p=0.3, check_grad=True, **options)


@pytest.mark.parametrize(("bias", "diagonal"), [(causal_upper_left, 0), (causal_lower_right, 2)])
def test_attention_with_a_causal_bias(bias, diagonal):
    query, key = torch.randn(2, 4, 3, 8), torch.randn(2, 4, 5, 8)
    results = []
    for mask in [bias(3, 5), torch.ones(3, 5, dtype=torch.bool).tril(diagonal)]:
        with tp.replay(1):
            results.append(F.scaled_dot_product_attention(query, key, key, mask, 0.3))
    assert torch.equal(*results)


def test_attention_dropout_on_nested_tensors_is_refused():
    rows = [torch.randn(3, 2, 8), torch.randn(5, 2, 8)]
    x = torch.nested.nested_tensor(rows, layout=torch.jagged).transpose(1, 2)
    with pytest.raises(NotImplementedError, match="nested tensors"), tp.replay(1):
        F.scaled_dot_product_attention(x, x, x, dropout_p=0.3)


@pytest.mark.parametrize("need_weights", [False, True])
def test_multihead_attention(paddle, need_weights):
    ours = nn.MultiheadAttention(12, 3, dropout=0.3, bias=False, batch_first=True)
    theirs = paddle.nn.MultiHeadAttention(12, 3, dropout=0.3, bias_attr=False)
    projections = [theirs.q_proj, theirs.k_proj, theirs.v_proj, theirs.out_proj]
    for linear, weight in zip(
        projections, [*ours.in_proj_weight.chunk(3), ours.out_proj.weight], strict=True
    ):
        linear.weight.set_value(weight.detach().T.numpy())
    x = torch.randn(2, 7, 12)
    assert_parity(theirs, lambda x: ours(x, x, x, need_weights=need_weights)[0], x, check_grad=True)


@pytest.mark.parametrize("context", [torch.enable_grad, torch.inference_mode])
def test_every_spelling_of_dropout_agrees(context, device):
    x = torch.randn(4, 9).t()
    with tp.replay(1):
        expected = F.dropout(x.contiguous(), 0.4)
    x = x.to(device)
    for dropout in [
        nn.Dropout(0.4),
        lambda x: torch.dropout(x, 0.4, True),
        lambda x: torch.dropout_(x.clone(), p=0.4, train=True),
        lambda x: [x := x.clone(), F.dropout(x, 0.4, inplace=True)][0],
    ]:
        with context(), tp.replay(1):
            assert torch.equal(dropout(x).cpu(), expected)


@pytest.mark.parametrize("context", [torch.enable_grad, torch.inference_mode])
def test_layers_that_draw_nothing_run_as_usual(context, device):
    x = torch.randn(2, 5, 8, device=device)
    rnn, encoder = nn.LSTM(8, 8, 2, dropout=0.5), nn.TransformerEncoderLayer(8, 2, 16)
    layers = [rnn.eval(), nn.GRU(8, 8, 2), encoder.eval(), nn.RReLU().eval(), nn.Dropout().eval()]
    for module in layers:
        expected = module.to(device)(x)
        with context(), tp.replay(1) as generator:
            torch.testing.assert_close(module(x), expected)
        assert torch.equal(generator.get_state(), tp.paddle_generator(1).get_state())


@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize(
    ("kind", "depth", "p", "bidirectional", "options"),
    [
        ("LSTM", 2, 0.3, False, {}),
        ("LSTM", 3, 0.3, True, {}),
        ("LSTM", 3, 0.3, False, {"proj_size": 2}),
        ("LSTM", 2, 1.0, False, {}),
        ("GRU", 3, 0.5, True, {}),
        ("SimpleRNN", 3, 0.3, False, {}),
        ("SimpleRNN", 2, 0.3, True, {"activation": "relu"}),
    ],
)
@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_rnn_dropout(paddle, kind, depth, p, bidirectional, options, time_major):
    direction = "bidirect" if bidirectional else "forward"
    theirs = getattr(paddle.nn, kind)(3, 4, depth, direction, time_major, p, **options)
    options = {name.replace("activation", "nonlinearity"): value for name, value in options.items()}
    options |= {"dropout": p, "bidirectional": bidirectional, "batch_first": not time_major}
    ours = getattr(nn, kind.removeprefix("Simple"))(3, 4, depth, **options)
    tp.load_state_dict(ours, theirs)
    tp.testing.assert_model_parity(theirs, ours, torch.randn(2, 5, 3, requires_grad=True))


def on_packed(rnn):
    return lambda x: rnn(nn.utils.rnn.pack_sequence([x, x[:2]]))


def scripted_gumbel_softmax(x):
    return F.gumbel_softmax(x, hard=True)


def scripted_rand(x):
    return torch.rand_like(x)


def scripted_dropout(x):
    return torch.dropout(x, 0.5, True)


@pytest.mark.parametrize("context", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: on_packed(nn.LSTM(4, 4, 2, dropout=0.5)), "lstm"),
        (lambda: on_packed(nn.GRU(4, 4, 2, dropout=0.5)), "gru"),
        (nn.RReLU, "rrelu"),
        (lambda: torch.Tensor.cauchy_, "cauchy_"),
        (lambda: torch.Tensor.random_, "random_"),
        (lambda: lambda x: torch.distributions.Gamma(x, x).sample(), "_standard_gamma"),
        (lambda: lambda x: torch.native_dropout(x, 0.5, True), "native_dropout"),
    ],
)
def test_what_cannot_be_replayed_names_itself(make, named, context):
    function, before = make(), torch.get_rng_state()
    with pytest.raises(NotImplementedError, match=named), context(), tp.replay(1):
        function(torch.ones(3, 4))
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.torchscript
def test_dropout_in_torchscript_is_refused():
    scripted = torch.jit.script(scripted_dropout)
    with pytest.raises(RuntimeError, match=r"torch\.dropout"), tp.replay(1):
        scripted(torch.ones(3))


@pytest.mark.torchscript
def test_torchscript_replays_plain_draws_but_not_gumbel_noise():
    x = torch.zeros(4, 5)
    with tp.replay(0):
        assert torch.equal(torch.jit.script(scripted_rand)(x), stream(0, 20).view(4, 5))
        with pytest.raises(RuntimeError, match="exponential_"):
            torch.jit.script(scripted_gumbel_softmax)(x)


def stream(seed, count):
    return torch.rand(count, generator=tp.paddle_generator(seed))


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpointing_is_refused_only_if_it_would_recompute(use_reentrant):
    x = torch.ones(30, requires_grad=True)
    with tp.replay(1), torch.no_grad():
        dropped = checkpoint(nn.Dropout(), x, use_reentrant=use_reentrant)
    assert torch.equal(dropped == 0, stream(1, 30) < 0.5)
    noisy = torch.no_grad()(torch.rand_like)
    with tp.replay(1), pytest.raises(NotImplementedError, match="activation checkpointing"):
        checkpoint(lambda x: x * noisy(x), x, use_reentrant=use_reentrant)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpointing_is_refused_only_around_a_draw(use_reentrant):
    x = torch.ones(3, requires_grad=True)
    with tp.replay(1):
        checkpoint(torch.sin, x, use_reentrant=use_reentrant).sum().backward()
        with pytest.raises(NotImplementedError, match="dropout is under activation checkpointing"):
            checkpoint(nn.Dropout(), x, use_reentrant=use_reentrant)
    assert x.grad.tolist() == pytest.approx([math.cos(1)] * 3)


def test_a_generator_or_key_of_the_calls_own_is_kept():
    def draw():
        generator, x = torch.Generator().manual_seed(5), torch.full((40,), 0.5)
        return [
            torch.rand(3, generator=generator),
            torch.poisson(x, generator),
            x.clone().cauchy_(generator=generator),
            tp.bernoulli(x, key=tp.key(1)),
            tp.multinomial(x, 3, generator=generator),
        ]

    with tp.replay(1) as generator:
        inside = draw()
    torch.testing.assert_close(inside, draw(), rtol=0, atol=0)
    assert torch.equal(generator.get_state(), tp.paddle_generator(1).get_state())


def test_contexts_nest_and_restore():
    def draw():
        return torch.cat([torch.rand(2), F.dropout(torch.ones(30)), torch.ones(30).bernoulli_()])

    with tp.replay(1):
        outer = [draw(), draw()]
    with tp.replay(2):
        inner = draw()
    before = torch.get_rng_state()
    with tp.replay(1):
        assert torch.equal(draw(), outer[0])
        with pytest.raises(ZeroDivisionError), tp.replay(2):
            1 / (not torch.equal(draw(), inner))
        assert torch.equal(draw(), outer[1])
    assert torch.equal(torch.get_rng_state(), before)
    assert torch.equal(torch.rand(3), torch.rand(3, generator=torch.Generator().set_state(before)))


def test_draws_that_no_mode_can_serve_are_refused():
    @torch.library.custom_op("replay_test::noisy", mutates_args=())
    def noisy(x: torch.Tensor, scale: float) -> torch.Tensor:
        return x + torch.rand(3) if scale else x + 1

    def load(**options):
        return iter(DataLoader([1], collate_fn=torch.rand, **options))

    with tp.replay(1):
        assert noisy(torch.ones(3), 0).tolist() == [2] * 3
        with pytest.raises(NotImplementedError, match="replay_test::noisy draws"):
            noisy(torch.ones(3), 1)
        with pytest.raises(NotImplementedError, match="If it seeds a DataLoader"):
            load()
        batches = load(generator=torch.Generator(), num_workers=1, multiprocessing_context="fork")
        with pytest.raises(NotImplementedError, match="forked process"):
            next(batches)
        assert not list(batches)  # which ends the worker
        assert len(list(load(generator=torch.Generator()))) == 1


@pytest.mark.cuda
def test_a_custom_operator_that_moves_the_cuda_generator_is_refused():
    @torch.library.custom_op("replay_test::noisy_on_cuda", mutates_args=())
    def noisy(x: torch.Tensor) -> torch.Tensor:
        return torch.rand_like(x)

    with tp.replay(1), pytest.raises(NotImplementedError, match="noisy_on_cuda draws"):
        noisy(torch.ones(3, device="cuda"))


def test_passing_the_default_generator_is_like_passing_none(paddle):
    paddle.seed(0)
    expected = [paddle.randperm(6).tolist(), paddle.poisson(paddle.full([9], 3.0)).tolist()]
    before = torch.get_rng_state()
    with tp.replay(0):
        assert random_split(range(6), [4, 2])[0].indices == expected[0][:4] == [5, 3, 1, 0]
        assert torch.poisson(torch.full((9,), 3.0), torch.default_generator).tolist() == expected[1]
        with pytest.raises(NotImplementedError, match="cauchy_"):
            torch.ones(2).cauchy_(generator=torch.default_generator)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_that_cannot_be_watched_are_refused(method):
    options = {"num_workers": 1, "multiprocessing_context": method, "generator": torch.Generator()}
    loader = DataLoader([7], **options)
    earlier = iter(loader) if method == "fork" else None
    with tp.replay(1):
        batches = earlier or iter(loader)
        with pytest.raises(NotImplementedError, match="spawned, or started before replay"):
            next(batches)
        with tp.pause_replay():
            assert [batch.item() for batch in batches] == [7]
        if method == "fork":
            assert [batch.item() for batch in loader] == [7]


def test_a_pause_gives_torchs_numbers_and_keeps_the_place():
    def draw():
        shuffled = torch.cat(list(DataLoader(range(9), shuffle=True)))
        return [shuffled, F.dropout(torch.ones(9)), torch.ones(3).cauchy_()]

    torch.manual_seed(5)
    with tp.pause_replay():
        expected = draw()
    torch.manual_seed(5)
    with tp.replay(1):
        first = torch.rand(2)
        with tp.pause_replay():
            torch.testing.assert_close(draw(), expected, rtol=0, atol=0)
            with tp.replay(2):
                assert torch.equal(torch.rand(2), stream(2, 2))
        assert torch.equal(torch.cat([first, torch.rand(2)]), stream(1, 4))


def test_asyncio_tasks_keep_their_own_streams():
    async def draw(seed, count):
        drawn = []
        with tp.replay(seed):
            for _ in range(count):
                await asyncio.sleep(0)
                drawn.append(torch.rand(1))
        return torch.cat(drawn)

    async def bystander():
        with pytest.raises(NotImplementedError, match="another task's replay"):
            torch.rand(1)
        with tp.pause_replay():
            return torch.rand(3)

    async def main():
        return await asyncio.gather(draw(1, 2), draw(2, 4), bystander())

    first, second, third = asyncio.run(main())
    assert torch.equal(first, stream(1, 2))
    assert torch.equal(second, stream(2, 4))
    torch_numbers = torch.rand(5, generator=torch.Generator().manual_seed(0))
    assert torch.equal(torch.cat([third, torch.rand(2)]), torch_numbers)
    assert not torch.utils._python_dispatch.is_in_torch_dispatch_mode()


def test_functions_that_another_tool_wraps_later_are_still_replayed(monkeypatch):
    def draw():
        with tp.replay(1):
            x = torch.ones(2, 3, 4, 4)
            return [F.dropout(x), F.dropout2d(x), torch.dropout(x, 0.5, True), attention(*x, x[0])]

    attention = nn.MultiheadAttention(4, 2, dropout=0.5)
    expected = draw()
    names = ["dropout", "dropout2d", "multi_head_attention_forward"]
    for module, name in [(torch, "dropout"), *((F, name) for name in names)]:
        original = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, _f=original, **k: _f(*a, **k))
    torch.testing.assert_close(draw(), expected, rtol=0, atol=0)


def test_replacements_keep_torchs_layouts_range_and_checks():
    images = torch.ones(2, 3, 4, 4).to(memory_format=torch.channels_last)
    large = torch.full((1, 1, 2, 64), 100.0).half()
    with tp.replay(1):
        for dropout in [F.dropout, F.dropout2d]:
            assert dropout(images).stride() == images.stride()
        assert F.scaled_dot_product_attention(large, large, large, None, 0.1).isfinite().all()
        with pytest.raises(RuntimeError, match="bool or floating-point"):
            F.scaled_dot_product_attention(large, large, large, torch.ones(2, 2).long(), 0.1)
        with pytest.raises(RuntimeError, match="must be floating-point"):
            F.dropout(images.long())
