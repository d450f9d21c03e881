"""Products, normalisation and the other operators that become torch.nn layers."""

from __future__ import annotations

import itertools
from typing import Annotated, Any, Literal

import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor, nn

from torch_paddle._programs import modules
from torch_paddle._programs.builder import Builder, Value, may_be
from torch_paddle._programs.operands import dim_of, require_rank
from torch_paddle._programs.operators.convolution import Count, channels_first, restore
from torch_paddle._programs.program import Weight, require
from torch_paddle._programs.registry import UnsupportedError, translates

_AnyLayout = Literal["NC", "NCL", "NLC", "NCHW", "NHWC", "NCDHW", "NDHWC", "AnyLayout"]


def _are_weights(*values: Value | None) -> bool:
    return all(value is not None and value.is_weight for value in values)


def _tensors(g: Builder, a: Value | None, b: Value | None) -> tuple[Any, Any]:
    return a and g.tensor(a), b and g.tensor(b)


@translates()
def matmul(
    g: Builder,
    x: Tensor,
    y: Value,
    bias: Value | None = None,
    *,
    transpose_x: bool = False,
    transpose_y: bool = False,
) -> Tensor:
    x = x.transpose(-1, -2) if transpose_x and x.ndim > 1 else x
    if y.is_weight and transpose_y and len(y.shape) == 2:
        rows, columns = y.stored_shape(2)
        own = bias if bias and bias.is_weight and bias.shape == (rows,) else None
        layer = nn.Linear(columns, rows, own is not None, device="meta")
        result: Tensor = g.layer(layer, weight=y, bias=own)(x)
        return result + g.tensor(bias) if bias and not own else result
    right = g.tensor(y)
    result = torch.matmul(x, right.transpose(-1, -2) if transpose_y and right.ndim > 1 else right)
    return result + g.tensor(bias) if bias else result


@translates()
def batch_norm(
    g: Builder,
    x: Tensor,
    mean: Value,
    variance: Value,
    scale: Value | None,
    bias: Value | None,
    *,
    is_test: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: _AnyLayout = "NCHW",
    use_global_stats: bool = False,
    trainable_statistics: bool = False,
) -> Tensor:
    """Export sets the flags on every layer, so they do not tell which were frozen in training."""
    require_rank(x, 2, 3, 4, 5)
    kind = {2: nn.BatchNorm1d, 3: nn.BatchNorm1d, 4: nn.BatchNorm2d, 5: nn.BatchNorm3d}[x.ndim]
    x = channels_first(x, data_format)
    tracks = use_global_stats or (is_test and not trainable_statistics)
    statistics = {"running_mean": mean, "running_var": variance} if tracks else {}
    if not _are_weights(*statistics.values()):
        return restore(
            F.batch_norm(x, *_tensors(g, mean, variance), *_tensors(g, scale, bias), eps=epsilon),
            data_format,
        )
    is_affine = _are_weights(scale, bias)
    require_rank(mean, 1)
    channels = mean.shape[0] or 0
    layer = kind(channels, epsilon, round(1 - momentum, 12), is_affine, tracks, device="meta")
    layer.num_batches_tracked = torch.tensor(0, device="cpu") if tracks else None
    out = g.layer(layer, **({"weight": scale, "bias": bias} if is_affine else {}), **statistics)(x)
    if not is_affine and (scale or bias):
        out = _affine(g, out.movedim(1, -1), scale, bias).movedim(-1, 1)
    return restore(out, data_format)


def _affine(g: Builder, x: Tensor, scale: Value | None, bias: Value | None) -> Tensor:
    x = x * g.tensor(scale) if scale else x
    return x + g.tensor(bias) if bias else x


@translates()
def layer_norm(
    g: Builder,
    x: Tensor,
    scale: Value | None,
    bias: Value | None,
    *,
    epsilon: float = 1e-5,
    begin_norm_axis: int = 1,
) -> Tensor:
    is_flat = dim_of(x, begin_norm_axis) == x.ndim - 1
    rows = x if is_flat else x.flatten(begin_norm_axis)
    if scale and all(v.is_weight and len(v.shape) == 1 for v in (scale, bias) if v):
        layer = nn.LayerNorm(
            scale.stored_shape(1)[0], epsilon, bias=bias is not None, device="meta"
        )
        out: Tensor = g.layer(layer, weight=scale, bias=bias)(rows)
    else:
        weight, shift = [
            None if each is None else each.flatten() for each in _tensors(g, scale, bias)
        ]
        out = F.layer_norm(rows, [rows.size(-1)], weight, shift, eps=epsilon)
    return out if is_flat else out.reshape_as(x)


@translates()
def rms_norm(
    g: Builder,
    x: Tensor,
    scale: Tensor | None,
    *,
    normalized_shape: Annotated[list[int], bool],
    epsilon: float = 1e-5,
) -> tuple[Tensor, Tensor]:
    """It also gives each row's factor."""
    dims = [dim_of(x, -1 - each) for each in range(len(normalized_shape))]
    factors = (g.widened(x).square().mean(dims, True) + epsilon).rsqrt()
    out = (x * factors).type_as(x)
    return out if scale is None else out * scale, factors.flatten()


@translates()
def group_norm(
    g: Builder,
    x: Tensor,
    scale: Value | None,
    bias: Value | None,
    *,
    groups: Count,
    epsilon: float = 1e-5,
    data_format: _AnyLayout = "NCHW",
) -> Tensor:
    require_rank(x, 2, 3, 4, 5)
    may_be_single = all(may_be(size, 1) or may_be(size, groups) for size in x.shape)
    x = channels_first(x, data_format)
    if scale and _are_weights(scale, bias):
        (channels,) = scale.stored_shape(1)
        require(channels % groups == 0, "has groups that do not divide its channels")
        # A shared layer has one class, whichever of its calls may get a single value.
        may_be_single |= scale.variable in g.shared
        kind = modules.GroupNorm if may_be_single and channels < 2 * groups else nn.GroupNorm
        layer = kind(groups, channels, epsilon, device="meta")
        return restore(g.layer(layer, weight=scale, bias=bias)(x), data_format)
    return restore(torch.group_norm(x, groups, *_tensors(g, scale, bias), epsilon), data_format)


@translates()
def instance_norm(
    g: Builder, x: Tensor, scale: Value | None, bias: Value | None, *, epsilon: float = 1e-5
) -> Tensor:
    require_rank(x, 2, 3, 4, 5)
    if scale and _are_weights(scale, bias) and x.ndim == 4:
        may_be_single = scale.variable in g.shared or all(may_be(n, 1) for n in x.shape[2:])
        kind = modules.InstanceNorm2d if may_be_single else nn.InstanceNorm2d
        layer = kind(scale.stored_shape(1)[0], epsilon, affine=True, device="meta")
        result: Tensor = g.layer(layer, weight=scale, bias=bias)(x)
        return result
    rows = x if x.ndim > 2 else x.unsqueeze(2)
    if all(may_be(size, 1) for size in x.shape[2:]):
        rows = g.layer(modules.SingleValue())(rows, 1)
    out = torch.instance_norm(rows, *_tensors(g, scale, bias), None, None, True, 0.0, epsilon, True)
    return out if x.ndim > 2 else out.squeeze(2)


@translates()
def prelu(
    g: Builder,
    x: Tensor,
    slope: Value,
    *,
    mode: Literal["all", "channel", "element"],
    data_format: _AnyLayout = "NCHW",
) -> Tensor:
    if mode == "element":
        return torch.where(x > 0, x, x * g.tensor(slope))
    layout = data_format if mode == "channel" else "NCHW"
    x = channels_first(x, layout)
    if slope.is_weight and len(slope.shape) == 1:
        layer = nn.PReLU(slope.stored_shape(1)[0], device="meta")
        return restore(g.layer(layer, weight=slope)(x), layout)
    return restore(F.prelu(x, g.tensor(slope).flatten()), layout)


@translates()
def embedding(
    g: Builder, ids: Tensor, table: Value, *, padding_idx: int = -1, sparse: bool = False
) -> Tensor:
    """Gradients are dense, which gives the same values and suits every optimizer."""
    row = None if padding_idx == -1 else padding_idx
    ids = ids if ids.dtype in (torch.int32, torch.int64) else ids.long()
    if isinstance(table.content, Weight):
        rows, width = table.stored_shape(2)
        require(row is None or 0 <= row < rows, f"has the padding row {row}, of {rows}")
        out: Tensor = g.layer(nn.Embedding(rows, width, row, device="meta"), weight=table)(ids)
        # A copy of a weight has the same tensor, whose other readers need the row.
        if row is not None and table.variable.weight and table.variable not in g.shared:
            table.content.tensor.detach()[row] = 0
            return out
    else:
        out = F.embedding(ids, g.tensor(table))
    return out if row is None else out.masked_fill((ids == row).unsqueeze(-1), 0.0)


@translates()
def embedding_with_scaled_gradient(ids: Tensor, table: Tensor, *, padding_idx: int = -1) -> Tensor:
    out = F.embedding(ids.long(), table, scale_grad_by_freq=True)
    return out if padding_idx == -1 else out.masked_fill((ids == padding_idx).unsqueeze(-1), 0.0)


@translates()
def dropout(
    g: Builder,
    x: Tensor,
    seed_tensor: None,
    p: float,
    *,
    is_test: bool = False,
    mode: Literal[
        "upscale_in_train", "downgrade_in_infer", "downscale_in_infer"
    ] = "downgrade_in_infer",
    seed: int = 0,
    fix_seed: bool = False,
) -> Tensor:
    """Export copies Paddle's global seed into `seed`. Its counterpart is torch's generator."""
    require(0 <= p <= 1, f"has the rate {p}")
    out: Tensor = g.layer(nn.Dropout(p))(x) if is_test else F.dropout(x, float(p), True)
    return out if mode == "upscale_in_train" or p == 0 else out * (1 - p)


@translates()
def rnn(
    g: Builder,
    x: Tensor,
    state: list[Tensor],
    weights: list[Value],
    lengths: Tensor | None,
    dropout_state: Value | None,
    *,
    mode: Literal["LSTM", "GRU", "RNN_TANH", "RNN_RELU"],
    input_size: Count,
    hidden_size: Count,
    num_layers: Count = 1,
    is_bidirec: bool = False,
    dropout_prob: float = 0.0,
    seed: int = 0,
    is_test: bool = False,
) -> tuple[Tensor, None, list[Tensor]]:
    if not _are_weights(*weights):
        raise UnsupportedError("with weights that are computed at run time")
    directions = ["", "_reverse"][: 1 + is_bidirec]
    if not len({w.content for w in weights}) == len(weights) == 4 * num_layers * len(directions):
        raise UnsupportedError("with biases left out, or weights repeated")
    sizes = weights[0].stored_shape(2)[1], weights[1].stored_shape(2)[1]
    require((input_size, hidden_size) == sizes, "has other sizes than its weights")
    require(len(state) == 1 + (mode == "LSTM"), "has too few or many states")
    require(0 <= dropout_prob <= 1, f"has the rate {dropout_prob}")
    options: dict[str, Any] = {"nonlinearity": mode[4:].lower()} if mode.startswith("RNN") else {}
    layer = {"LSTM": nn.LSTM, "GRU": nn.GRU}.get(mode, nn.RNN)(
        input_size,
        hidden_size,
        num_layers,
        dropout=dropout_prob if num_layers > 1 else 0.0,
        bidirectional=is_bidirec,
        device="meta",
        **options,
    )
    # Paddle lists all weights, and then all biases.
    places = itertools.product(["weight", "bias"], range(num_layers), directions, ["ih", "hh"])
    slots = [f"{kind}_{side}_l{index}{direction}" for kind, index, direction, side in places]
    call = g.layer(layer, **dict(zip(slots, weights, strict=True)))
    steps = x if lengths is None else g.layer(modules.Pack())(x, lengths.clamp(min=1))
    results = call(steps, tuple(state) if mode == "LSTM" else state[0])
    out, last = results[0], results[1]
    final = [last[0], last[1]] if mode == "LSTM" else [last]
    if lengths is not None:
        # torch cannot pack an empty sequence, so it took a step, which is undone here.
        is_empty = (lengths == 0).unsqueeze(1)
        out = g.layer(modules.Unpack())(out, x.size(0)).masked_fill(is_empty, 0.0)
        final = [torch.where(is_empty, *pair) for pair in zip(state, final, strict=True)]
    return out, None, final
