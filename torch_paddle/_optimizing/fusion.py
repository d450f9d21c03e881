"""Moves batch norms, scales, shifts and activations into the layers beside them."""

import operator
from typing import Any

import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor, fx, nn

from torch_paddle._optimizing import layers
from torch_paddle._optimizing.draft import Draft, first_operand
from torch_paddle._programs import modules

_ACTIVATIONS = {
    F.gelu: "gelu",
    F.hardswish: "hardswish",
    F.relu6: "relu6",
    F.silu: "swish",
    torch.relu: "relu",
    torch.sigmoid: "sigmoid",
}
_KEEP_CHANNELS = {
    *_ACTIVATIONS,
    *(F.hardsigmoid, F.leaky_relu, F.mish, torch.tanh),
    *(F.adaptive_avg_pool2d, F.avg_pool2d, F.interpolate, F.max_pool2d, modules.Pool2d),
}
_CONVOLUTIONS = layers.Convolution, layers.Depthwise
_PRODUCTS = *_CONVOLUTIONS, layers.Upsampling


def fuse(draft: Draft) -> None:
    """`samples` has a tensor of one pixel for each feature map whose channels are known."""
    samples: dict[fx.Node, Tensor] = {}
    for node in draft.graph.nodes:
        if node in draft.constants:
            continue
        kind, first = draft.kind(node), first_operand(node)
        if (sample := _as_product(draft, node)) is not None:
            samples[node] = sample
        elif found := _as_affine(draft, node, samples):
            source, scale, shift = found
            if _absorb(draft, source, scale, shift):
                draft.bypass(node, source)
            else:
                draft.become(node, layers.Affine(scale, shift), source)
                samples[node] = shift
        elif kind in _ACTIVATIONS and _is_open(draft, first) and not _has_options(node):
            _product(draft, first).activation = _ACTIVATIONS[kind]
            draft.bypass(node, first)
        elif kind is operator.add and first in samples and _gates(draft, node.args[1], first):
            gated = node.args[1]
            with draft.graph.inserting_before(gated):
                gate = draft.graph.call_function(operator.add, (gated.args[1], 1))
            node.target, node.args = operator.mul, (first, gate)
            draft.graph.erase_node(gated)
        elif kind in _KEEP_CHANNELS and first in samples:
            samples[node] = samples[first]
    for node in draft.graph.nodes:
        if draft.kind(node) is layers.Affine:
            _push_forward(draft, node)


def _gates(draft: Draft, node: Any, x: fx.Node) -> bool:  # noqa: ANN401
    """Whether it is x * gate, as in squeeze-and-excitation. x + node is then x * (gate + 1)."""
    is_product = draft.kind(node) is operator.mul and len(node.users) == 1 and node.args[0] is x
    return is_product and draft.kind(node.args[1]) in (F.hardsigmoid, torch.sigmoid, "clamp")


def _has_options(node: fx.Node) -> bool:
    return len(node.args) > 1 or any(node.kwargs.values())


def _as_product(draft: Draft, node: fx.Node) -> Tensor | None:
    """Each call gets a layer of its own, since what follows it may differ."""
    kind = draft.kind(node)
    if kind not in (nn.Conv2d, nn.ConvTranspose2d):
        return None
    old = draft.layer(node)
    weight = old.weight.detach()
    bias = weight.new_zeros(old.out_channels) if old.bias is None else old.bias.detach()
    if kind is nn.Conv2d and old.padding_mode == "zeros" and not isinstance(old.padding, str):
        new = layers.Depthwise if layers.Depthwise.suits(old) else layers.Convolution
        draft.become(node, new(weight, bias, old), *node.args)
    elif kind is nn.ConvTranspose2d and _tiles(old):
        rows = weight.permute(2, 3, 1, 0).reshape(-1, old.in_channels, 1, 1).contiguous()
        product = layers.Convolution(rows, bias.repeat(len(rows) // len(bias)))
        draft.become(node, layers.Upsampling(product, *old.stride), *node.args)
    return torch.reshape(bias, [1, -1, 1, 1])


def _tiles(layer: nn.ConvTranspose2d) -> bool:
    is_unpadded = layer.padding == layer.output_padding == (0, 0)
    is_dense = layer.dilation == (1, 1) and layer.groups == 1
    return is_unpadded and is_dense and layer.kernel_size == layer.stride


def _as_affine(
    draft: Draft, node: fx.Node, samples: dict[fx.Node, Tensor]
) -> tuple[fx.Node, Tensor, Tensor] | None:
    """The operand, and each channel's scale and shift, in the shape and dtype of its sample."""
    kind = draft.kind(node)
    if kind is nn.BatchNorm2d:
        norm, source = draft.layer(node), first_operand(node)
        like = samples.get(source)
        if not (norm.affine and norm.track_running_stats) or like is None:
            return None
        scale = norm.weight.double() / (norm.running_var.double() + norm.eps).sqrt()
        shift = norm.bias - norm.running_mean * scale
        return source, scale.to(like).view_as(like), shift.to(like).view_as(like)
    if kind not in (operator.add, operator.mul, operator.sub, operator.truediv):
        return None
    source, other = first_operand(node), node.args[1]
    if kind in (operator.add, operator.mul) and draft.constant(source) is not None:
        source, other = other, source
    like, value = samples.get(source), draft.constant(other)
    if like is None or value is None or not _is_by_channel(value, like):
        return None
    zeros = torch.zeros_like(like)
    if kind in (operator.add, operator.sub):
        return source, zeros + 1, kind(zeros, value)
    scale = kind(zeros + 1, value)
    return (source, scale, zeros) if scale.isfinite().all() else None


def _is_by_channel(value: Any, like: Tensor) -> bool:  # noqa: ANN401
    if not isinstance(value, Tensor):
        return isinstance(value, int | float) and bool(like.new_ones([]).mul(value).isfinite())
    sizes = zip(reversed(value.shape), reversed(like.shape), strict=False)
    fits = value.dim() <= like.dim() and all(size in (1, count) for size, count in sizes)
    return fits and value.dtype == like.dtype and bool(value.isfinite().all())


def _product(draft: Draft, node: Any) -> Any:  # noqa: ANN401
    layer = draft.layer(node)
    return layer.product if isinstance(layer, layers.Upsampling) else layer


def _is_open(draft: Draft, node: Any) -> bool:  # noqa: ANN401
    """Whether it is a product that may still take in its only user."""
    is_product = draft.kind(node) in _PRODUCTS
    return is_product and len(node.users) == 1 and _product(draft, node).activation == "none"


def _absorb(draft: Draft, node: fx.Node, scale: Tensor, shift: Tensor) -> bool:
    if draft.kind(node) is layers.Affine and len(node.users) == 1:
        affine = draft.layer(node)
        affine.scale, affine.shift = affine.scale * scale, affine.shift * scale + shift
        return True
    if not _is_open(draft, node):
        return False
    layer = _product(draft, node)
    scale, shift = (x.flatten().repeat(len(layer.bias) // x.numel()) for x in (scale, shift))
    layer.weight = layer.weight * scale.reshape(-1, 1, 1, 1)
    layer.bias = layer.bias * scale + shift
    return True


def _push_forward(draft: Draft, node: fx.Node) -> None:
    """A convolution that pads takes only the scale into its weight: its zeros are not shifted."""
    affine, users = draft.layer(node), list(node.users)
    scale, shift = affine.scale, affine.shift
    if (
        all(draft.kind(user) in _CONVOLUTIONS for user in users)
        and (shift / scale).isfinite().all()
    ):
        convolutions, shift = [draft.layer(user) for user in users], shift / scale
        stays = shift.any() and any(
            any(each.padding) and type(each) is layers.Convolution for each in convolutions
        )
        for each in convolutions:
            each.weight = each.weight * _by_input(scale, each)
            if isinstance(each, layers.Depthwise) and not stays:
                each.shift = shift.flatten()
            elif not stays:
                each.bias = each.bias + (each.weight * _by_input(shift, each)).sum([1, 2, 3])
        if not stays:
            draft.bypass(node, first_operand(node))
            return
        scale = torch.ones_like(scale)
    # torch's loops are far faster with one number for all channels.
    scale, shift = (x.flatten()[0] if x.unique().numel() == 1 else x for x in (scale, shift))
    affine.scale, affine.shift = None if (scale == 1).all() else scale, shift


def _by_input(values: Tensor, layer: layers.Convolution) -> Tensor:
    """Lays one value for each input channel over a convolution's weight."""
    rows = values.reshape(layer.groups, -1).repeat_interleave(len(layer.bias) // layer.groups, 0)
    return rows[:, :, None, None]
