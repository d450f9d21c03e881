"""DTensor's handling of the operators. A batch that is sharded stays so, and is not gathered."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, cast

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard

from torch_paddle import _torch_private
from torch_paddle._integrations.results import Results, map_results
from torch_paddle._ops.table import (
    OPERATORS,
    SAMPLERS,
    Broadcasting,
    Operator,
    RowWise,
    Sampler,
    ThroughAten,
    Unsplittable,
    refusal,
)
from torch_paddle._torch_private import OpOverload


def _run_on_shards(
    op: OpOverload,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    results: Results,
    batch: Sequence[int],
    batches: Mapping[int, Sequence[int]],
) -> Results:
    """The shapes of `results` start with `batch`. That of argument i starts with `batches[i]`,
    which broadcasts to it."""

    def own_dims(position: int) -> dict[int, int]:
        """Maps dimensions of the batch to those of an argument that go with them."""
        extra = len(batch) - len(batches[position])
        return {i + extra: i for i, n in enumerate(batches[position]) if n == batch[i + extra]}

    x = next(arg for arg in args if isinstance(arg, DTensor))
    mesh = x.device_mesh
    batch_dims = {dim: of_batch for of_batch, dim in own_dims(0).items() if x is args[0]}
    sharded = [batch_dims.get(p.dim) if type(p) is Shard else None for p in x.placements]

    def placements(dims: dict[int, int]) -> list[Placement]:
        return [Shard(dims[dim]) if dim in dims else Replicate() for dim in sharded]

    def local(position: int, tensor: Tensor) -> Tensor:
        # A plain tensor counts as the same on every rank.
        whole = tensor if isinstance(tensor, DTensor) else DTensor.from_local(tensor, mesh)
        wanted = placements(own_dims(position))
        return cast("DTensor", whole.detach()).redistribute(mesh, wanted).to_local()

    def join(part: Tensor, result: Tensor) -> Tensor:
        layout = placements({dim: dim for dim in range(len(batch))})
        return DTensor.from_local(part, mesh, layout, shape=result.shape, stride=result.stride())

    parts = op(*(local(i, a) if isinstance(a, Tensor) else a for i, a in enumerate(args)), **kwargs)
    return map_results(join, parts, results)


def _shapes(args: Sequence[Any]) -> dict[int, Sequence[int]]:
    return {i: arg.shape for i, arg in enumerate(args) if isinstance(arg, Tensor)}


def _row_shapes(row: Operator, args: Sequence[Any]) -> dict[int, Sequence[int]]:
    return {i: shape[: len(shape) - row.own_dims(i)] for i, shape in _shapes(args).items()}


def _by_rows(op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> Results:
    row = OPERATORS[op]
    results, batches = row.on_meta(args), _row_shapes(row, args)
    # Where log_prob has several tokens in a row, they and their gradients have one more dimension.
    batches = {i: shape[: len(batches[0])] for i, shape in batches.items()}
    return _run_on_shards(op, args, kwargs, results, batches[0], batches)


def _sample(op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> Results:
    row = SAMPLERS[op]
    # On the whole shapes, so that every rank raises alike.
    results = row.on_meta(args)
    x, key = args[0], row.key(args)
    placements = x.placements if isinstance(x, DTensor) else ()
    has_row_keys = key is not None and key.dim() > 1
    if not has_row_keys and not all(p.is_replicate() or p.is_partial() for p in placements):
        raise ValueError(
            f"{row.name}: a sharded x needs one key for each row, or equally seeded ranks would "
            "repeat each other's noise"
        )
    if key is None:
        raise ValueError(
            f"{row.name}: a replicated x needs a key, or the ranks' samples could differ"
        )
    rows = x.shape[: row.count_row_dims(args)]
    batches = _row_shapes(row, args) | {0: rows, row.key_position: key.shape[:-1] if rows else ()}
    return _run_on_shards(op, args, kwargs, results, rows, batches)


def _broadcast(op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> Results:
    row = cast("Broadcasting", OPERATORS[op])
    result = row.on_meta(args)
    batch = result.shape[: result.dim() - row.result_item_dims]
    batches = _shapes(args) | {0: args[0].shape[: -row.item_dims]}
    return _run_on_shards(op, args, kwargs, result, batch, batches)


def _through_aten(op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> object:
    """DTensor has a rule for each of the ATen calls that this kernel is made of."""
    return _torch_private.call_kernel(op)(
        torch.DispatchKey.CompositeExplicitAutograd, *args, **kwargs
    )


def _gather(op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> object:
    """Every rank needs every element."""
    results = op(args[0].detach().full_tensor(), *args[1:], **kwargs)
    return tuple(DTensor.from_local(result, args[0].device_mesh) for result in results)


# A composite operator reaches DTensor as the calls that it is made of.
_RULES: dict[type, Any] = {
    Sampler: _sample,
    RowWise: _by_rows,
    Broadcasting: _broadcast,
    ThroughAten: _through_aten,
    Unsplittable: _gather,
}

# DTensor dispatches in C++, past torch.library.register_torch_dispatch.
for _op, _row in OPERATORS.items():
    if _rule := refusal(_row, "dtensor") if "dtensor" in _row.refusals else _RULES.get(type(_row)):
        _torch_private.dtensor_handlers[_op] = _rule


def _refuse_batch_norm(*_: object) -> NoReturn:
    raise NotImplementedError("batch_norm: a DTensor needs torch 2.13 or later")


# torch has no rule of its own to displace, and a user's later one takes the place of this.
if torch.__version__ < "2.13":
    from torch.distributed.tensor.experimental import register_sharding

    register_sharding(torch.ops.aten.native_batch_norm.default)(_refuse_batch_norm)
