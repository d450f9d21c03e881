"""The samplers' graphs in onnxruntime."""

import functools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.goodness_of_fit import fits, sequence_probabilities, sequences_fit
from support.logits import SETTINGS, distribution, random_words, unpack
from support.onnx_export import at_each_opset, export, onnx, onnxruntime, to_onnx
from support.parity import name_of

import torch_paddle as tp

FULL = [torch.float32, torch.float64]


@pytest.fixture(autouse=True)
def _seed_onnxruntime():
    onnxruntime.set_seed(1)


def test_sample_has_the_right_distribution():
    def draw(x, *settings):
        processed = tp.sample(x, *settings, logprobs="processed")
        return *processed, *tp.sample(x, 0.5, 4, logprobs="raw"), tp.sample(x, check=False)

    row = torch.tensor([1, 4, 2, 2, -torch.inf, 0, 3, 4, 3.5, 1.5, 0.5])
    x = row.repeat(20_000, 1)
    run = export(draw, x, *map(torch.tensor, SETTINGS[0]))
    for settings in SETTINGS:
        tokens, logprobs, others, raw, plain = run(x, *map(torch.tensor, settings))
        expected = distribution(row, *settings)
        assert expected.count_nonzero() == 1 or fits(tokens, expected)
        torch.testing.assert_close(logprobs, expected.log().float()[tokens])
    assert fits(others, distribution(row, 0.5, 4))
    assert fits(plain, distribution(row))
    torch.testing.assert_close(raw, row.log_softmax(-1)[others])


def test_sample_follows_its_mask():
    def draw(x, words, allowed):
        return [tp.sample(x, 0.0, mask=mask, logprobs="raw") for mask in (words, allowed)]

    x, words = torch.randn(200, 70), random_words(200, 2)
    inputs = x.masked_fill(~unpack(words, 70), torch.nan), words, unpack(words, 70)
    expected = [result for pair in draw(*inputs) for result in pair]
    torch.testing.assert_close(list(export(draw, *inputs, dynamic=())(*inputs)), expected)


def test_a_mask_that_turns_out_far_too_wide_makes_its_rows_bad():
    x = torch.zeros(2, 70)
    run = export(
        lambda words, x: tp.sample(x, 0.0, mask=words), random_words(2, 3), x, dynamic=(1,)
    )
    assert run(random_words(2, 9), x)[0].tolist() == [0, 0]
    assert run(torch.ones(2, 69, dtype=torch.int32), x)[0].tolist() == [70, 70]


def test_top_p_sampling_has_the_right_distribution():
    def draw(x):
        cases = [(0.6, None, "truncated"), (0.9, 0.1, "non-truncated"), (1, 0.7, "truncated")]
        return [tp.top_p_sampling(x, ps, floor, mode=mode) for ps, floor, mode in cases]

    x = torch.tensor([2, 8, 1, 4, 1]).div(16).repeat(20_000, 1)
    values, truncated, _, whole, _, top = export(draw, x)(x)
    assert torch.equal(values, x.gather(1, truncated))
    assert fits(truncated, torch.tensor([0, 5, 0, 1, 0]))
    assert fits(whole, torch.tensor([1, 4, 0, 2, 0]))
    assert (top == 1).all()


def test_dropout():
    def drop(x):
        dropout = tp.nn.functional.dropout
        inferred = dropout(x, 0.25, training=False, mode="downscale_in_infer")
        return dropout(x, 0.75), dropout(x, 0.75, axis=0), inferred

    x = torch.ones(20_000, 3)
    each, rows, inferred = export(drop, x)(x)
    assert fits(each.long(), torch.tensor([3, 0, 0, 0, 1]))
    assert fits(rows.sum(1).long() // 3, torch.tensor([3, 0, 0, 0, 1]))
    assert torch.equal(inferred, 0.75 * x)


def sample_all_ways(x):
    return [
        tp.multinomial(x),
        tp.multinomial(x, 3, True, check=False),
        tp.multinomial(x, 3),
        tp.multinomial(x[0], 20_000, True),
        tp.multinomial(x[0], 3),
        tp.bernoulli(x),
        tp.bernoulli(x, 0.25),
    ]


@functools.cache
def samplers(dtype):
    return export(sample_all_ways, torch.ones(4, 6, dtype=dtype), dynamic=(0, 1))


@pytest.mark.parametrize("dtype", FULL, ids=name_of)
def test_samplers_have_the_right_distribution(dtype):
    weights = torch.tensor([0, 0.1, 0.9, 0, 0.4, 1, 0], dtype=dtype)
    one, several, distinct, flat, _, trials, constant = samplers(dtype)(weights.repeat(50_000, 1))
    assert all(fits(samples, weights) for samples in (one, several, flat))
    assert sequences_fit(distinct, sequence_probabilities(weights, 3))
    torch.testing.assert_close(trials.mean(0), weights, rtol=0, atol=0.01)
    assert (trials[:, 0].sum(), trials[:, 5].sum()) == (0, 50_000)
    assert constant.mean() == pytest.approx(0.25, abs=0.005)


@given(
    dtype=st.sampled_from(FULL),
    rows=st.integers(1, 5),
    categories=st.integers(3, 300),
    scale=st.sampled_from(["tiny", "eps", "max"]),
)
def test_samplers_never_draw_a_zero_weight(dtype, rows, categories, scale):
    kept = (torch.rand(rows, categories) < 0.1).scatter(
        1, torch.rand(rows, categories).topk(3)[1], 1
    )
    x = (
        (torch.rand(rows, categories, dtype=dtype) + 1)
        / 2
        * kept
        * getattr(torch.finfo(dtype), scale)
    )
    results = samplers(dtype)(x)
    for result, eager in zip(results, sample_all_ways(kept.to(dtype)), strict=True):
        assert (result.dtype, result.shape) == (eager.dtype, eager.shape)
    assert all(kept.gather(1, result).all() for result in results[:3])
    assert all(kept[0, result].all() for result in results[3:5])
    assert (results[2].sort().values.diff() > 0).all()


def test_a_long_tail_is_kept_and_needs_no_samples_by_categories_tensor():
    weights = torch.cat([torch.ones(1), torch.full((10**6,), 5e-8)])
    run = export(lambda x: tp.multinomial(x, 200_000, True), weights, dynamic=())
    assert (run(weights)[0] > 0).double().mean() == pytest.approx(0.05 / 1.05, abs=0.003)


def test_two_nodes_draw_independently_from_the_first_run_on():
    x = torch.ones(1000)
    model = to_onnx(lambda x: (tp.multinomial(x), tp.multinomial(x)), x, dynamic=())

    serialized, options = model.SerializeToString(), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1

    def session(seed):
        onnxruntime.set_seed(seed)
        return onnxruntime.InferenceSession(serialized, options)

    # The runs of one session, and the first runs of many.
    for sessions in [[session(1)] * 3000, map(session, range(1, 10**9, 2_500_009))]:
        pairs = torch.tensor(np.array([s.run(None, {"x_0": x.numpy()}) for s in sessions]))
        assert fits(pairs[:, 0] // 200 * 5 + pairs[:, 1] // 200, torch.ones(25))


def every_sampler(x):
    return [
        tp.multinomial(x, 2),
        tp.multinomial(x, 4, True),
        tp.bernoulli(x),
        tp.sample(x.log(), 0.5, 3, 0.9),
        tp.top_p_sampling(x / 2, 0.9)[1],
        tp.nn.functional.dropout(x, 0.5, axis=1),
    ]


def test_every_sampler_at_each_opset():
    x = torch.tensor([0.0, 1, 0, 1]).repeat(200, 1)
    for _, run in at_each_opset(every_sampler, x, 21):
        distinct, several, trials, token, nucleus, dropped = run(x)
        assert all(set(t.flatten().tolist()) == {1, 3} for t in (distinct, several, token, nucleus))
        assert torch.equal(trials, x)
        assert torch.equal(dropped, x * dropped[0])


def test_a_bad_row_gives_what_it_gives_unchecked():
    def draw(x, setting, check=True):
        return [
            tp.multinomial(x, 2, check=check),
            tp.multinomial(x, 2, True, check=check),
            tp.bernoulli(x, check=check),
            *tp.sample(x.log(), 1 / setting, 2, setting, logprobs="raw", check=check),
            tp.sample(x, 0, min_p=setting, check=check),
            *tp.top_p_sampling(x, setting, check=check),
        ]

    rows = [
        [0, 1, 0],
        [0, 0, 0],
        [0, 1, torch.nan],
        [torch.inf, 0, 1],
        [-1, 0, 1],
        *[[0, 0, 1]] * 3,
    ]
    x, setting = torch.tensor(rows), torch.tensor([0.5] * 5 + [torch.nan, -1, 2])
    results = export(draw, x, setting, dynamic=(), for_tensorrt=False)(x, setting)
    torch.testing.assert_close(results, draw(x, setting, check=False), equal_nan=True)
    assert results[0].tolist() == [[3, 3]] * 8


def test_no_index_is_narrowed_to_int32():
    for node in samplers(torch.float32).model.graph.node:
        targets = [attribute.i for attribute in node.attribute if attribute.name == "to"]
        assert onnx.TensorProto.INT32 not in targets
