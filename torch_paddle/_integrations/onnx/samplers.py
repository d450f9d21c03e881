"""The samplers in ONNX, from operators that TensorRT's parser supports too.

A graph cannot raise, so a bad value gives what it gives with ``check=False``.
"""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from onnxscript import DOUBLE, FLOAT, INT32, INT64, ir
from onnxscript import opset18 as op

from torch_paddle._ops.library import ops

# A tensor in the graph that the exporter is building.
Value: TypeAlias = Any

# onnxruntime gives a graph's random nodes neighbouring seeds of one linear generator, so their
# numbers lie at fixed distances. Each node rotates its own by a non-linear function of a few more.
_EXTRA_DRAWS = 8


def _ints(*values: int) -> Value:
    return op.Constant(value_ints=list(values))


def _double(value: float) -> Value:
    return op.Constant(value=ir.tensor(float(value), DOUBLE.dtype))


def _refuse_key(name: str, key: Value) -> None:
    if key is not None:
        raise NotImplementedError(
            f"{name}: ONNX's random operators take no key, so a keyed call cannot be exported"
        )


def _uniform(shape: Value, sizes: Sequence[Any]) -> Value:
    """float64 numbers strictly between 0 and 1, with float32's resolution.

    `sizes` is what is known of `shape` at export.
    """
    count = op.ReduceProd(op.Concat(shape, _ints(1), axis=0))
    end = op.Add(count, _ints(_EXTRA_DRAWS))
    if all(isinstance(size, int) for size in sizes):
        # A template would be folded into an initializer, which TensorRT's parser refuses.
        draws = op.RandomUniform(shape=[math.prod(sizes) + _EXTRA_DRAWS], dtype=FLOAT.dtype)
    else:
        template = op.Expand(op.Constant(value_float=0.0), end)
        draws = op.RandomUniformLike(template, dtype=FLOAT.dtype)
    draws = op.Cast(draws, to=DOUBLE.dtype)
    extra = op.Slice(draws, _ints(0), _ints(_EXTRA_DRAWS))
    shifted = op.Add(op.Slice(draws, _ints(_EXTRA_DRAWS), end), op.ReduceSumSquare(extra))
    noise = op.Max(op.Sub(shifted, op.Floor(shifted)), _double(1e-30))
    return op.Reshape(op.Min(noise, _double(1 - 2**-24)), shape, allowzero=1)


def _is_between(values: Value, low: float, high: float) -> Value:
    """False for NaN."""
    return op.And(op.GreaterOrEqual(values, _double(low)), op.LessOrEqual(values, _double(high)))


def _count(mask: Value) -> Value:
    """How many elements of each row are true, as a float64 column."""
    return op.ReduceSum(op.Cast(mask, to=DOUBLE.dtype), _ints(-1))


def _is_good_row(values: Value, low: float, needed: Value) -> Value:
    """Whether all values are from `low` to below infinity, and `needed` of them are above it."""
    is_valid = op.Less(_count(op.Not(_is_between(values, low, sys.float_info.max))), _double(0.5))
    return op.And(is_valid, op.GreaterOrEqual(_count(op.Greater(values, _double(low))), needed))


def _marked(tokens: Value, is_good: Value, x: Value) -> Value:
    return op.Where(is_good, tokens, op.Shape(x, start=-1))


def bernoulli(x: Value, p: Value = None, key: Value = None, generator: Value = None) -> Value:
    _refuse_key("bernoulli", key)
    source = x if p is None else _double(p)
    probabilities = op.Cast(source, to=DOUBLE.dtype)
    hits = op.Cast(op.Less(_uniform(op.Shape(x), x.shape), probabilities), to=DOUBLE.dtype)
    return op.Cast(op.Where(_is_between(probabilities, 0, 1), hits, _double(math.nan)), to=x.dtype)


def dropout(
    x: Value,
    p: float = 0.5,
    axis: Sequence[int] | None = None,
    training: bool = True,
    mode: str = "upscale_in_train",
    key: Value = None,
    generator: Value = None,
) -> Value:
    def times(value: Value, factor: float) -> Value:
        return op.Mul(value, op.Cast(_double(factor), to=x.dtype))

    upscale = mode == "upscale_in_train"
    if p == 0 or not training:
        return op.Identity(x) if upscale or p == 0 else times(x, 1 - p)
    _refuse_key("dropout", key)
    shape, sizes, rank = op.Shape(x), list(x.shape), len(x.shape)
    if axis is not None:
        varies = [int(dim in axis or dim - rank in axis) for dim in range(rank)]
        shape = op.Add(op.Mul(shape, _ints(*varies)), _ints(*(1 - each for each in varies)))
        sizes = [size if each else 1 for size, each in zip(sizes, varies, strict=True)]
    scaled = times(x, 1 / (1 - p)) if upscale and p < 1 else x
    dropped = op.Less(_uniform(shape, sizes), _double(p))
    return op.Where(dropped, op.Cast(_double(0.0), to=x.dtype), scaled)


def multinomial(
    x: Value,
    num_samples: Value = 1,
    replacement: bool = False,
    key: Value = None,
    generator: Value = None,
) -> Value:
    _refuse_key("multinomial", key)
    weights = op.Cast(x, to=DOUBLE.dtype)
    if replacement or (isinstance(num_samples, int) and num_samples == 1):
        is_good = _is_good_row(weights, 0, _double(1))
        return _marked(_search(weights, x.shape, num_samples), is_good, x)
    # An exponential race, in logarithms. A zero weight scores minus infinity.
    noise = op.Log(op.Neg(op.Log(_uniform(op.Shape(x), x.shape))))
    count = _as_size(num_samples)
    tokens = op.TopK(op.Sub(op.Log(weights), noise), count, axis=-1)[1]
    return _marked(tokens, _is_good_row(weights, 0, op.Cast(count, to=DOUBLE.dtype)), x)


def _as_size(count: Value) -> Value:
    return _ints(count) if isinstance(count, int) else op.Reshape(count, _ints(1))


def _search(weights: Value, sizes: Sequence[Any], count: Value) -> Value:
    """For each sample, how many running sums are at most a uniform target: a binary search."""
    *rows, categories = sizes
    scaled = op.Div(weights, op.ReduceMax(weights, _ints(-1)))
    sums = op.CumSum(scaled, op.Constant(value_int=-1))
    shape = op.Concat(op.Shape(weights, end=-1), _as_size(count), axis=0)
    targets = op.Mul(_uniform(shape, [*rows, count]), op.ReduceMax(sums, _ints(-1)))
    last = op.Sub(op.Shape(weights, start=-1), _ints(1))
    found = op.Expand(op.Constant(value_int=0), shape)
    bits = (categories - 1).bit_length() if isinstance(categories, int) else 31
    for step in (2**bit for bit in reversed(range(bits))):
        # The last sum exceeds every target, so a probe past the end may stand at the end.
        probes = op.Min(op.Add(found, _ints(step - 1)), last)
        passed = op.LessOrEqual(op.GatherElements(sums, probes, axis=-1), targets)
        found = op.Add(found, op.Mul(op.Cast(passed, to=INT64.dtype), _ints(step)))
    return found


def _column(setting: Value, x: Value) -> Value:
    """A number or a tensor as float64, with one element for each row of `x`."""
    wide = _double(setting) if isinstance(setting, (int, float)) else setting
    rows = op.Expand(op.Cast(wide, to=DOUBLE.dtype), op.Shape(x, end=-1))
    return op.Unsqueeze(rows, _ints(-1))


def _is_on(setting: Value, off: float) -> bool:
    return not (setting is None or (isinstance(setting, (int, float)) and setting == off))


def _kept(weights: Value, mask: Value) -> Value:
    return op.Where(mask, weights, _double(0.0))


def _sums_before(weights: Value) -> Value:
    return op.CumSum(weights, op.Constant(value_int=-1), exclusive=1)


def _results(x: Value, tokens: Value, scores: Value, is_good: Value) -> list[Value]:
    wide = DOUBLE.dtype if x.dtype == DOUBLE.dtype else FLOAT.dtype
    columns = [_marked(tokens, is_good, x)]
    if scores is not None:
        columns.append(op.Cast(op.Where(is_good, scores, _double(math.nan)), to=wide))
    return [op.Squeeze(column, _ints(-1)) for column in columns]


def _masked(logits: Value, mask: Value) -> Value:
    """The logits in float64, with minus infinity where they are blocked."""
    wide = op.Cast(logits, to=DOUBLE.dtype)
    if mask is None:
        return wide
    if mask.dtype == INT32.dtype:
        # Halving and rounding down shifts a two's complement number, without a bitwise operator.
        words = op.Unsqueeze(op.Cast(mask, to=DOUBLE.dtype), _ints(-1))
        places = op.Constant(value=ir.tensor([0.5 ** (bit + 1) for bit in range(32)], DOUBLE.dtype))
        shifted = op.Mul(words, places)
        shape = op.Concat(op.Shape(mask, end=-1), _ints(-1), axis=0)
        bits = op.Reshape(op.Sub(shifted, op.Floor(shifted)), shape)
        count = op.Shape(logits, start=-1)
        zeros = op.Expand(_double(0.0), op.Concat(op.Shape(mask, end=-1), count, axis=0))
        padded = op.Concat(bits, zeros, axis=-1)
        # Sizes that are dynamic were not checked. A mask that is far too wide allows no token.
        is_narrow = op.Less(op.Mul(op.Sub(op.Shape(mask, start=-1), _ints(1)), _ints(8)), count)
        is_set = op.GreaterOrEqual(op.Slice(padded, _ints(0), count, _ints(-1)), _double(0.5))
        mask = op.And(is_set, is_narrow)
    return op.Where(mask, wide, _double(-math.inf))


def sample(
    logits: Value,
    temperature: Value = None,
    top_k: Value = None,
    top_p: Value = None,
    min_p: Value = None,
    logprobs: str | None = None,
    key: Value = None,
    mask: Value = None,
    generator: Value = None,
) -> list[Value]:
    _refuse_key("sample", key)
    wide, last = _masked(logits, mask), _ints(-1)
    given = _column(1.0 if temperature is None else temperature, logits)
    is_good = op.And(_is_good_row(wide, -math.inf, _double(1)), _is_between(given, 0, math.inf))
    for fraction in (top_p, min_p):
        if fraction is not None:
            is_good = op.And(is_good, _is_between(_column(fraction, logits), 0, 1))
    # A runtime's sort may fail on NaN.
    gaps = _kept(op.Sub(wide, op.ReduceMax(wide, last)), is_good)
    # Zero would give NaN at the top, and infinity at a masked token.
    divisor = op.Min(op.Max(given, _double(1e-308)), _double(1e308))

    def weigh(values: Value, floor: Value) -> Value:
        return _kept(op.Exp(op.Div(values, divisor)), op.GreaterOrEqual(values, floor))

    floor = _double(-math.inf)
    if _is_on(top_k, 0) or _is_on(top_p, 1):
        count = op.Shape(logits, start=-1)
        ordered = op.TopK(gaps, count, axis=-1)[0]

        def nth(place: Value) -> Value:
            index = op.Cast(op.Sub(op.Max(place, _double(1.0)), _double(1.0)), to=INT64.dtype)
            return op.GatherElements(ordered, index, axis=-1)

        if _is_on(top_k, 0):
            k, most = _column(top_k, logits), op.Cast(count, to=DOUBLE.dtype)
            floor = nth(op.Where(op.Greater(k, _double(0.0)), op.Min(k, most), most))
        if _is_on(top_p, 1):
            weights = weigh(ordered, floor)
            target = op.Mul(op.ReduceSum(weights, last), _column(top_p, logits))
            inside = op.Cast(op.Less(_sums_before(weights), target), to=DOUBLE.dtype)
            floor = op.Max(floor, nth(op.ReduceSum(inside, last)))
    weights = weigh(gaps, floor)
    if _is_on(min_p, 0):
        weights = _kept(weights, op.GreaterOrEqual(weights, _column(min_p, logits)))
    is_warm = op.Greater(given, _double(0.0))
    drawn = _search(weights, logits.shape, 1)
    tokens = op.Where(is_warm, drawn, op.ArgMax(gaps, axis=-1))

    scores = None
    if logprobs == "raw":
        total = op.Log(op.ReduceSum(op.Exp(gaps), last))
        scores = op.Sub(op.GatherElements(gaps, tokens, axis=-1), total)
    elif logprobs == "processed":
        share = op.Div(op.GatherElements(weights, tokens, axis=-1), op.ReduceSum(weights, last))
        scores = _kept(op.Log(share), is_warm)
    return _results(logits, tokens, scores, is_good)


def _top_p_draw(
    x: Value,
    ps: Value,
    threshold: Value = None,
    truncated: bool = True,
    key: Value = None,
    generator: Value = None,
) -> list[Value]:
    _refuse_key("top_p_sampling", key)
    wide, floor = op.Cast(x, to=DOUBLE.dtype), _column(0.0 if threshold is None else threshold, x)
    is_good = op.And(_is_good_row(wide, 0, _double(1)), _is_between(_column(ps, x), 0, math.inf))
    is_good = op.And(is_good, _is_between(floor, -math.inf, math.inf))
    ordered, indices = op.TopK(_kept(wide, is_good), op.Shape(x, start=-1), axis=-1)
    weights = _kept(ordered, op.GreaterOrEqual(ordered, floor))
    left = op.Sub(_column(ps, x), _sums_before(weights))
    weights = _kept(op.Min(weights, left) if truncated else weights, op.Greater(left, _double(0.0)))
    has_mass = op.Greater(op.ReduceMax(weights, _ints(-1)), _double(0.0))
    places = op.Where(has_mass, _search(weights, x.shape, 1), _ints(0))
    tokens, scores = (op.GatherElements(each, places, axis=-1) for each in (indices, ordered))
    return _results(x, tokens, scores, is_good)


RULES: dict[Any, Callable[..., Any]] = {
    ops.bernoulli.default: bernoulli,
    ops.dropout.default: dropout,
    ops.multinomial.default: multinomial,
    ops.sample.default: sample,
    ops.sample.Tensor: sample,
    ops._top_p_draw.default: _top_p_draw,
}
