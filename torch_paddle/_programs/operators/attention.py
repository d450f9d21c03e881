"""The fused attention that Paddle saves on a machine with a GPU.

Paddle runs these only there, so they are tested against what its CPU build saves for the same call.
"""

from __future__ import annotations

from typing import Literal

import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor

from torch_paddle import _torch_private
from torch_paddle._programs.builder import Builder, is_known
from torch_paddle._programs.operands import require_rank
from torch_paddle._programs.program import require
from torch_paddle._programs.registry import UnsupportedError, translates


def _attend(
    g: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    causal: bool,
    rate: float,
    scale: float | None,
) -> Tensor:
    """Paddle's tensors have the heads after the steps."""
    for x in query, key, value:
        require_rank(x, 4)
    if causal and mask is not None:
        raise UnsupportedError("with both causal=True and a mask")
    lengths = query.shape[1], key.shape[1]
    # Kernels disagree on where the diagonal of an oblong mask lies.
    if causal and all(map(is_known, lengths)) and lengths[0] != lengths[1]:
        raise UnsupportedError("with causal=True, and queries and keys of different lengths")
    if causal and not all(map(is_known, lengths)):
        rule = "jit.load: causal attention needs as many queries as keys"
        g.call(_torch_private.traceable_assert, lengths[0] == lengths[1], rule)
    heads = query.shape[2], key.shape[2]
    require(not is_known(heads[1]) or heads[1] > 0, "has no heads")
    if not (all(map(is_known, heads)) and heads[0] == heads[1]):
        repeats = [-1, -1, -1, heads[0] // heads[1], -1]
        key, value = (x.unsqueeze(3).expand(repeats).flatten(2, 3) for x in (key, value))
    query, key, value = (x.transpose(1, 2) for x in (query, key, value))
    out = F.scaled_dot_product_attention(query, key, value, mask, float(rate), causal, scale=scale)
    return out.transpose(1, 2)


@translates()
def flash_attn(
    g: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    fixed_seed_offset: None,
    mask: Tensor | None,
    *,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    is_test: bool = False,
    rng_name: Literal[""] = "",
) -> Tensor:
    return _attend(g, query, key, value, mask, causal, 0 if is_test else dropout, None)


@translates()
def memory_efficient_attention(
    g: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    cu_seqlens_q: None,
    cu_seqlens_k: None,
    causal_diagonal: None,
    seqlen_k: None,
    *,
    max_seqlen_q: float = -1,
    max_seqlen_k: float = -1,
    causal: bool = False,
    dropout_p: float = 0.0,
    scale: float = -1.0,
    is_test: bool = False,
) -> Tensor:
    rate, factor = 0 if is_test else dropout_p, float(scale) if scale >= 0 else None
    return _attend(g, query, key, value, bias, causal, rate, factor)


@translates()
def fused_softmax_mask_upper_triangle(x: Tensor) -> Tensor:
    is_later = x.new_ones([x.size(-2), x.size(-1)], dtype=torch.bool).triu(1)
    return x.masked_fill(is_later, -torch.inf).softmax(-1)
