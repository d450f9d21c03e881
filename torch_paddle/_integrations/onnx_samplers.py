"""The samplers in ONNX, from operators that TensorRT's parser supports too."""

from collections.abc import Callable
from typing import Any, TypeAlias

from onnxscript import DOUBLE, FLOAT, INT64, ir
from onnxscript import opset18 as op

# A tensor in the graph that the exporter is building.
Value: TypeAlias = Any

# onnxruntime gives a graph's random nodes neighbouring seeds of one linear generator, so their
# numbers lie at fixed distances. Each node rotates its own by a non-linear function of a few more.
_EXTRA_DRAWS = 8


def _ints(*values: int) -> Value:
    return op.Constant(value_ints=list(values))


def _refuse_key(name: str, key: Value) -> None:
    if key is not None:
        raise NotImplementedError(
            f"{name}: ONNX's random operators take no key, so a keyed call cannot be exported"
        )


def _uniform(shape: Value) -> Value:
    """float64 numbers strictly between 0 and 1, with float32's resolution."""
    count = op.ReduceProd(op.Concat(shape, _ints(1), axis=0))
    end = op.Add(count, _ints(_EXTRA_DRAWS))
    draws = op.RandomUniformLike(op.Expand(op.Constant(value_float=0.0), end), dtype=FLOAT.dtype)
    draws = op.Cast(draws, to=DOUBLE.dtype)
    extra = op.Slice(draws, _ints(0), _ints(_EXTRA_DRAWS))
    shifted = op.Add(op.Slice(draws, _ints(_EXTRA_DRAWS), end), op.ReduceSumSquare(extra))
    noise = op.Max(
        op.Sub(shifted, op.Floor(shifted)), op.Constant(value=ir.tensor(1e-30, DOUBLE.dtype))
    )
    return op.Reshape(
        op.Min(noise, op.Constant(value=ir.tensor(1 - 2**-24, DOUBLE.dtype))), shape, allowzero=1
    )


def bernoulli(x: Value, p: Value = None, key: Value = None, generator: Value = None) -> Value:
    _refuse_key("bernoulli", key)
    source = x if p is None else op.Constant(value=ir.tensor(p, DOUBLE.dtype))
    probabilities = op.Cast(source, to=DOUBLE.dtype)
    return op.Cast(op.Less(_uniform(op.Shape(x)), probabilities), to=x.dtype)


def multinomial(
    x: Value,
    num_samples: Value = 1,
    replacement: bool = False,
    key: Value = None,
    generator: Value = None,
) -> Value:
    _refuse_key("multinomial", key)
    is_number = isinstance(num_samples, int)
    count = _ints(num_samples) if is_number else op.Reshape(num_samples, _ints(1))
    weights = op.Cast(x, to=DOUBLE.dtype)
    if replacement or (is_number and num_samples == 1):
        return _search(weights, count, x.shape[-1])
    # An exponential race, in logarithms. A zero weight scores minus infinity.
    noise = op.Log(op.Neg(op.Log(_uniform(op.Shape(x)))))
    return op.TopK(op.Sub(op.Log(weights), noise), count, axis=-1)[1]


def _search(weights: Value, count: Value, categories: object) -> Value:
    """For each sample, how many running sums are at most a uniform target: a binary search."""
    scaled = op.Div(weights, op.ReduceMax(weights, _ints(-1)))
    sums = op.CumSum(scaled, op.Constant(value_int=-1))
    shape = op.Concat(op.Shape(weights, end=-1), count, axis=0)
    targets = op.Mul(_uniform(shape), op.ReduceMax(sums, _ints(-1)))
    last = op.Sub(op.Shape(weights, start=-1), _ints(1))
    found = op.Expand(op.Constant(value_int=0), shape)
    bits = (categories - 1).bit_length() if isinstance(categories, int) else 31
    for step in (2**bit for bit in reversed(range(bits))):
        # The last sum exceeds every target, so a probe past the end may stand at the end.
        probes = op.Min(op.Add(found, _ints(step - 1)), last)
        passed = op.LessOrEqual(op.GatherElements(sums, probes, axis=-1), targets)
        found = op.Add(found, op.Mul(op.Cast(passed, to=INT64.dtype), _ints(step)))
    return found


RULES: dict[str, Callable[..., Any]] = {"bernoulli": bernoulli, "multinomial": multinomial}
