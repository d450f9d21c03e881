"""DTensor's handling of the operators. A batch that is sharded stays so, and is not gathered."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard

from torch_paddle._library import ops


def _result_on_meta(op: OpOverload, args: Sequence[Any]) -> Tensor:
    """Also checks the arguments as a whole, so that every rank raises alike."""

    def to_meta(tensor: Tensor) -> Tensor:
        return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")

    result: Tensor = op(*(to_meta(arg) if isinstance(arg, Tensor) else arg for arg in args))
    return result


def _run_on_shards(
    op: OpOverload,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    result: Tensor,
    batch_dims: dict[int, dict[int, int]],
) -> DTensor:
    """`batch_dims[i]` maps dimensions of the result to those of argument i that go with them."""
    x = next(arg for arg in args if isinstance(arg, DTensor))
    mesh = x.device_mesh
    result_dims = {dim: of_result for of_result, dim in batch_dims[0].items() if x is args[0]}
    sharded = [result_dims.get(p.dim) if type(p) is Shard else None for p in x.placements]

    def placements(dims: dict[int, int]) -> list[Placement]:
        return [Shard(dims[dim]) if dim in dims else Replicate() for dim in sharded]

    def local(position: int, tensor: Tensor) -> Tensor:
        # A plain tensor counts as the same on every rank.
        whole = tensor if isinstance(tensor, DTensor) else DTensor.from_local(tensor, mesh)
        wanted = placements(batch_dims.get(position, {}))
        return cast("DTensor", whole.detach()).redistribute(mesh, wanted).to_local()

    part = op(*(local(i, a) if isinstance(a, Tensor) else a for i, a in enumerate(args)), **kwargs)
    own_dims = {dim: dim for dim in range(result.dim())}
    return DTensor.from_local(
        part, mesh, placements(own_dims), shape=result.shape, stride=result.stride()
    )


def _sample(op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> DTensor:
    result = _result_on_meta(op, args)
    name, x, key = op._schema.name.partition("::")[2], args[0], args[-1]
    has_key = len(args) > 1 and isinstance(key, Tensor)
    has_row_keys = has_key and key.dim() == 2
    placements = x.placements if isinstance(x, DTensor) else ()
    if not has_row_keys and not all(p.is_replicate() or p.is_partial() for p in placements):
        raise ValueError(
            f"{name}: a sharded x needs one key for each row, or equally seeded ranks would repeat "
            "each other's noise"
        )
    if not has_key:
        raise ValueError(f"{name}: a replicated x needs a key, or the ranks' samples could differ")
    rows = {0: 0} if has_row_keys and (x.dim() == 2 or name.startswith("bernoulli")) else {}
    return _run_on_shards(op, args, kwargs, result, {0: rows, len(args) - 1: rows})


def _matrix_rank(op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> DTensor:
    result = _result_on_meta(op, args)

    def unbroadcast_dims(batch: Sequence[int]) -> dict[int, int]:
        extra = result.dim() - len(batch)
        return {dim + extra: dim for dim, n in enumerate(batch) if n == result.size(dim + extra)}

    batch_dims = {
        i: unbroadcast_dims(arg.shape[:-2] if i == 0 else arg.shape)
        for i, arg in enumerate(args)
        if isinstance(arg, Tensor)
    }
    return _run_on_shards(op, args, kwargs, result, batch_dims)


def _through_aten(op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> object:
    """The kernel that is made of ATen calls, for each of which DTensor has a rule."""
    return op._op_dk(torch.DispatchKey.CompositeExplicitAutograd, *args, **kwargs)


def _unique(op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> object:
    """Every rank needs every element."""
    results = op(args[0].detach().full_tensor(), *args[1:], **kwargs)
    return tuple(DTensor.from_local(result, args[0].device_mesh) for result in results)


_handlers: dict[OpOverload, Any] = DTensor._op_dispatcher._custom_op_handlers
_handlers.update(
    {
        ops.multinomial.default: _sample,
        ops.multinomial_unchecked.default: _sample,
        ops.bernoulli.default: _sample,
        ops.bernoulli_unchecked.default: _sample,
        ops.matrix_rank.default: _matrix_rank,
        ops.matrix_rank.Tensor: _matrix_rank,
        ops.multi_dot.default: _through_aten,
        ops._multi_dot_backward.default: _through_aten,
        ops.stack.default: _through_aten,
        ops.unique.default: _unique,
    }
)
