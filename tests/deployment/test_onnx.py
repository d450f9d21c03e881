"""Exported graphs, checked by onnx and run in onnxruntime."""

import functools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import require
from support.goodness_of_fit import fits, sequence_probabilities, sequences_fit
from support.logits import SETTINGS, distribution
from support.parity import assert_same, inputs, name_of
from support.tensorrt_rules import objections

import torch_paddle as tp
from torch_paddle.nn.functional import interpolate

onnx, onnxruntime = require("onnx"), require("onnxruntime")

COMPARISONS = ["less_than", "less_equal", "greater_than", "greater_equal", "equal", "not_equal"]
FULL = [torch.float32, torch.float64]


class Wrapper(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *x):
        return self.function(*x)


def to_onnx(function, *examples, dynamic=(0,), opset=None):
    """The dimensions `dynamic` of the first input may take any size."""
    sizes = [dict.fromkeys(dynamic, torch.export.Dim.DYNAMIC), *[None] * (len(examples) - 1)]
    return torch.onnx.export(
        Wrapper(function).eval(),
        examples,
        dynamic_shapes=(tuple(sizes),),
        custom_translation_table=tp.onnx.translation_table(),
        opset_version=opset,
        verbose=False,
    ).model_proto


def export(function, *examples, dynamic=(0,), opset=None, for_tensorrt=True):
    model = to_onnx(function, *examples, dynamic=dynamic, opset=opset)
    assert opset in (None, model.opset_import[0].version)
    onnx.checker.check_model(model, full_check=True)
    if for_tensorrt:
        assert not objections(model)
    session = onnxruntime.InferenceSession(model.SerializeToString())

    def run(*x):
        feeds = {i.name: t.numpy() for i, t in zip(session.get_inputs(), x, strict=True)}
        return [torch.from_numpy(np.asarray(result)) for result in session.run(None, feeds)]

    run.model = model
    return run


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


def test_batch_norm_and_interpolate():
    norm = tp.nn.BatchNorm2D(4, data_format="NHWC")
    norm(torch.randn(2, 3, 3, 4))
    norm.eval().requires_grad_(False)

    def layers(x):
        resize = functools.partial(tp.nn.functional.interpolate, x)
        return [
            norm(x),
            resize(scale_factor=2),
            resize(scale_factor=1.5, mode="bilinear"),
            resize([9, 3], mode="bilinear", align_mode=1),
            resize([9, 3], mode="bicubic", align_corners=True, data_format="NHWC"),
            resize([1, 3], mode="bicubic"),
        ]

    run = export(layers, torch.randn(2, 3, 5, 4), dynamic=(0, 2))
    x = torch.randn(3, 3, 7, 4)
    torch.testing.assert_close(run(x), layers(x))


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

    def session(seed):
        onnxruntime.set_seed(seed)
        return onnxruntime.InferenceSession(model.SerializeToString())

    # The runs of one session, and the first runs of many.
    for sessions in [[session(1)] * 3000, map(session, range(1, 10**9, 2_500_009))]:
        pairs = torch.tensor(np.array([s.run(None, {"x_0": x.numpy()}) for s in sessions]))
        assert fits(pairs[:, 0] // 200 * 5 + pairs[:, 1] // 200, torch.ones(25))


def deterministic(x, y):
    """`x` is [batch, 3], and `y` is [3]."""
    results = [getattr(tp, name)(x, other) for name in COMPARISONS for other in (y, 1.5)]
    results += [tp.less_than(x, 2**53 + 1), tp.cast(x, "bool"), tp.cast(x, "float32")]
    results += [tp.squeeze(tp.unsqueeze(x, [2, 0, -1]), [0, 3]), tp.stack([x, x + y, x], -1)]
    return [*results, tp.stack([y[0], y[1]])]


def uniques(x):
    cube = tp.stack([x, x.flip(0)], 0)
    return [
        *tp.unique(x, True, True, True),
        *tp.unique(cube, True, True, False, 2, "int32"),
        tp.unique(x, axis=0),
    ]


@functools.cache
def exported(function, dtype):
    examples = torch.ones(2, 3, dtype=dtype), torch.ones(3, dtype=dtype)
    if function is uniques:
        return export(function, examples[0], for_tensorrt=False)
    return export(function, *examples)


@pytest.mark.parametrize("dtype", [torch.float16, *FULL, torch.int32, torch.int64], ids=name_of)
@given(data=st.data(), batch=st.integers(1, 9))
def test_tensor_operators(dtype, data, batch):
    x, y = (data.draw(inputs(dtype, shape)).values for shape in ([batch, 3], [3]))
    for pair in zip(exported(deterministic, dtype)(x, y), deterministic(x, y), strict=True):
        assert_same(*pair)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64], ids=name_of)
@given(data=st.data(), batch=st.integers(1, 9))
def test_unique(dtype, data, batch):
    x = data.draw(inputs(dtype, [batch, 3], [0, 1, -1, 2**53 + 1])).values
    for pair in zip(exported(uniques, dtype)(x), uniques(x), strict=True):
        assert_same(*pair)


def generated_resizes(x):
    sizes = [{"size": [9, 3]}, *({"scale_factor": s} for s in (0.7, 1.5, [1, 2.3]))]
    flags = [{}, {"align_corners": True}, {"antialias": True}]
    calls = [{"mode": "nearest"}]
    calls += [{"mode": mode, **flag} for mode in ("bilinear", "bicubic") for flag in flags]
    return [
        *(interpolate(x, **size, **call) for size in sizes for call in calls),
        *(interpolate(x, [9, 3], data_format="NHWC", **call) for call in calls),
        interpolate(x, [2, 3], mode="area"),
        interpolate(x[0], scale_factor=1.5, mode="linear", data_format="NCW"),
        interpolate(x[:, None], scale_factor=1.5, mode="trilinear", data_format="NCDHW"),
    ]


def test_generated_resizes():
    run = export(generated_resizes, torch.randn(2, 5, 10, 7), for_tensorrt=False)
    x = torch.randn(3, 5, 10, 7)
    torch.testing.assert_close(run(x), generated_resizes(x))


@pytest.mark.parametrize(
    ("dynamic", "scales"), [((), (0.6, 0.7, 1.2, 3.3)), ((2, 3), (0.5, 0.75, 1.5, 3, 41))]
)
def test_nearest_picks_the_pixels_that_eager_mode_does(dynamic, scales):
    def resizes(x):
        scaled = [interpolate(x, scale_factor=scale) for scale in scales]
        return [*scaled, interpolate(x, [82, 94]), interpolate(x, [224, 112])]

    def image(*sizes):
        return torch.arange(float(sizes[0] * sizes[1])).view(1, 1, *sizes)

    run = export(resizes, image(26, 30), dynamic=dynamic)
    for x in [image(26, 30), image(60, 76), image(7, 47)] if dynamic else [image(26, 30)]:
        torch.testing.assert_close(run(x), resizes(x), rtol=0, atol=0)


def test_a_dynamic_bilinear_side_may_become_one():
    halve = functools.partial(interpolate, scale_factor=0.5, mode="bilinear")
    run = export(halve, torch.ones(1, 1, 8, 8), dynamic=(2, 3))
    for x in [torch.randn(1, 1, 2, 8), torch.randn(1, 1, 3, 3)]:
        torch.testing.assert_close(run(x), [halve(x)])


def test_the_table_keeps_a_models_own_casts():
    def casts(x):
        return [
            (x > 0).to(x),
            x.to(x.device, torch.int32),
            x.to(torch.float16, non_blocking=True),
            x.to(memory_format=torch.contiguous_format, copy=True),
            (x.to(torch.complex64) * 2).real,
        ]

    x = 5 * torch.randn(4, 3)
    torch.testing.assert_close(export(casts, x, for_tensorrt=False)(x), casts(x))


def generated_calls(x):
    """`x` is [batch, 1, 3], and may hold NaN."""
    results = [tp.squeeze(x, axes) for axes in (1, 2, [1, -1])]
    results += [tp.squeeze(x[0, 0]), tp.squeeze(x[0, 0, 0], 0), tp.unsqueeze(x, [3, 0])]
    results += [tp.stack([x, x], axis) for axis in (0, -1)]
    results += [r for axis in (None, 0, -1) for r in tp.unique(x, True, True, True, axis)]
    clean = x.nan_to_num(0, 7, -7)
    dtypes = ["bool", "int8", "uint8", "int64", "float16", "float64"]
    for y in [*(tp.cast(clean.abs(), dtype) for dtype in dtypes), clean.abs().to(torch.uint32)]:
        results += [y, tp.less_than(y, y[0]), tp.greater_equal(y, 1.5), tp.not_equal(y, y[0])]
    return [*results, tp.multi_dot([clean[:, 0], clean[:, 0].t(), clean[:, 0]])]


def every_sampler(x):
    return [
        tp.multinomial(x, 2),
        tp.multinomial(x, 4, True),
        tp.bernoulli(x),
        tp.sample(x.log(), 0.5, 3, 0.9),
        tp.top_p_sampling(x / 2, 0.9)[1],
        tp.nn.functional.dropout(x, 0.5, axis=1),
    ]


def shapes_at(opsets):
    """Static and dynamic shapes take turns."""
    return [(opset, (0,) * (opset % 2)) for opset in opsets]


@pytest.mark.parametrize(("opset", "dynamic"), shapes_at(range(18, 26)))
def test_generated_calls_at_each_opset(opset, dynamic):
    run = export(
        generated_calls, torch.ones(4, 1, 3), dynamic=dynamic, opset=opset, for_tensorrt=False
    )
    pool = torch.tensor([torch.nan, torch.inf, -torch.inf, 0, 1, 1, 2.5])
    for batch in [1, 2, 9] * 10 if dynamic else [4] * 30:
        x = pool[torch.randint(len(pool), (batch, 1, 3))]
        torch.testing.assert_close(run(x), generated_calls(x), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(("opset", "dynamic"), shapes_at(range(18, 22)))
def test_every_sampler_at_each_opset(opset, dynamic):
    x = torch.tensor([0.0, 1, 0, 1]).repeat(200, 1)
    run = export(every_sampler, x, dynamic=dynamic, opset=opset)
    distinct, several, trials, token, nucleus, dropped = run(x)
    assert all(set(t.flatten().tolist()) == {1, 3} for t in (distinct, several, token, nucleus))
    assert torch.equal(trials, x)
    assert torch.equal(dropped, x * dropped[0])


@pytest.mark.parametrize("opset", [19, 25])
def test_float8_casts(opset):
    def casts(x):
        return [tp.cast(tp.cast(x, dtype), "float32") for dtype in ("float8_e4m3fn", "float8_e5m2")]

    edges = torch.tensor([0, 448, 464, 465, 479, 480, 57344, 61439, 61440, 65535, 65536, torch.inf])
    sizes = torch.cat([edges, torch.logspace(-6, 5, 500)])
    x = torch.cat([sizes, -sizes, torch.tensor([torch.nan])])
    run = export(casts, x, opset=opset, for_tensorrt=False)
    torch.testing.assert_close(run(x), casts(x), rtol=0, atol=0, equal_nan=True)


def test_the_tensorrt_check_sees_types_and_initializers():
    def function(x):
        narrow = x.to(torch.int8)
        return tp.less_than(narrow, narrow[0]), x + torch.rand_like(torch.ones(3))

    found = objections(to_onnx(function, torch.ones(2, 3)))
    assert {"Less takes no INT8", "RandomUniformLike takes no initializer"} <= found


def test_no_index_is_narrowed_to_int32():
    for node in samplers(torch.float32).model.graph.node:
        targets = [attribute.i for attribute in node.attribute if attribute.name == "to"]
        assert onnx.TensorProto.INT32 not in targets


@pytest.mark.parametrize("dtype", FULL, ids=name_of)
def test_multi_dot(dtype):
    def chains(x, a, b, v):
        return (
            tp.multi_dot([x, a, b, v]),
            tp.multi_dot([v, b.t(), a.t()]),
            tp.multi_dot([v, b.t(), b, v]),
        )

    _, *rest = x = [torch.randn(s, dtype=dtype) for s in [(4, 5), (5, 6), (6, 7), (7,)]]
    run = export(chains, *x)
    for batch in [1, 9]:
        x = [torch.randn(batch, 5, dtype=dtype), *rest]
        torch.testing.assert_close(run(*x), list(chains(*x)), rtol=1e-4, atol=1e-4)
    # In the cheapest order, no product is a matrix.
    graph = run.model.graph
    ranks = {
        v.name: len(v.type.tensor_type.shape.dim)
        for v in [*graph.output, *onnx.shape_inference.infer_shapes(run.model).graph.value_info]
    }
    assert {ranks[node.output[0]] for node in graph.node if node.op_type == "MatMul"} == {0, 1}


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: tp.unique(x.to(torch.uint64)), "cannot order uint64"),
        (lambda x: tp.squeeze(x[:, None], [0, 1]), "axis 0 has a dynamic size"),
        (tp.squeeze, "axis 0 has a dynamic size"),
        (lambda x: interpolate(x[None, None], [2, 2], mode="area"), "needs static sizes"),
        (
            lambda x: interpolate(x[None, None], [2, 2], None, "bilinear", True, antialias=True),
            "antialias with align_corners",
        ),
        (tp.matrix_rank, "no singular value decomposition"),
        (lambda x: tp.multinomial(x, key=tp.key(1)), "take no key"),
        (lambda x: tp.bernoulli(x, key=tp.key(1)), "take no key"),
        (
            functools.partial(tp.multinomial, generator=tp.paddle_generator(1)),
            "cannot hold a generator",
        ),
    ],
)
def test_refusals_give_the_reason(function, reason):
    with pytest.raises(torch.onnx.OnnxExporterError, match=reason):
        to_onnx(function, torch.ones(3, 3))


def run_in_tensorrt(function, x, *rest):
    """Builds an engine in which the batch of `x` is dynamic, and runs it."""
    tensorrt = pytest.importorskip("tensorrt")
    logger = tensorrt.Logger()
    builder = tensorrt.Builder(logger)
    network = builder.create_network()
    parser = tensorrt.OnnxParser(network, logger)
    model = to_onnx(function, x[:2], *rest)
    assert parser.parse(model.SerializeToString()), parser.get_error(0)
    batched = model.graph.input[0].name
    profile = builder.create_optimization_profile()
    profile.set_shape(batched, *[(batch, *x.shape[1:]) for batch in (1, 2, len(x))])
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    runtime = tensorrt.Runtime(logger)
    engine = runtime.deserialize_cuda_engine(builder.build_serialized_network(network, config))
    context = engine.create_execution_context()
    assert context.set_input_shape(batched, tuple(x.shape))
    given = [tensor.cuda() for tensor in (x, *rest)]
    results = [torch.empty_like(result, device="cuda") for result in function(x, *rest)]
    assert context.execute_v2([tensor.data_ptr() for tensor in given + results])
    return [result.cpu() for result in results]


def run_in_onnxruntime(function, x, *rest):
    return export(function, x[:2], *rest)(x, *rest)


# With onnxruntime beside it, a failure under TensorRT is not one of the test's own.
either_runtime = pytest.mark.parametrize(
    "run", [run_in_onnxruntime, pytest.param(run_in_tensorrt, marks=pytest.mark.cuda)]
)


@either_runtime
def test_an_engine_samples(run):
    def function(x):
        return tp.multinomial(x, 2), tp.multinomial(x, 4, True), tp.bernoulli(x)

    x = torch.tensor([[0.0, 1, 0, 1]]).repeat(3, 1)
    distinct, several, trials = run(function, x)
    assert distinct.sort().values.tolist() == [[1, 3]] * 3
    assert set(several.flatten().tolist()) <= {1, 3}
    assert torch.equal(trials, x)


@either_runtime
def test_an_engine_runs_paddles_tensorrt_cases(run):
    def function(x, y):
        wide = tp.cast(x * 2**40, "int64")
        return [
            tp.cast(tp.cast(x, "float16"), "int32"),
            tp.cast(x, "bool"),
            wide,
            tp.less_than(wide, tp.cast(y * 2**40, "int64")),
            tp.less_than(x, y),
            tp.squeeze(tp.unsqueeze(tp.stack([x, x + y], -1), [0, 2]), 0),
            tp.multi_dot([x, tp.stack([y, y + 1, y + 2]), y]),
        ]

    # Small multiples of a half, which are exact in any precision that the runtime may choose.
    x, y = torch.arange(15.0).reshape(5, 3) / 2, torch.tensor([1.0, 4, 2])
    torch.testing.assert_close(run(function, x, y), function(x, y))
