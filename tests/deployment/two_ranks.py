"""What each of two gloo ranks checks. test_distributed.py starts them."""

import sys

import pytest
import torch
import torch.distributed as dist

import torch_paddle as tp

# isort: split
# After torch_paddle, so that its rules have to follow this import.
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.debug import CommDebugMode


def check_stays_sharded(mesh, function, x, dim=0, result_dim=0):
    sharded = distribute_tensor(x, mesh, [Shard(dim)])
    with CommDebugMode() as traffic:
        result = function(sharded)
    assert traffic.get_total_counts() == 0
    assert result.placements == (Shard(result_dim),)
    torch.testing.assert_close(result.full_tensor(), function(x))


def check_operators(mesh):
    x, keys = torch.rand(7, 50), tp.key(torch.arange(7), 5)
    check_stays_sharded(mesh, lambda x: tp.multinomial(x, 3, key=keys), x)
    check_stays_sharded(mesh, lambda x: tp.sample(x, x[:, 0], 9, key=keys), x)
    check_stays_sharded(mesh, lambda x: tp.top_p_sampling(x, 9.0, topp_seed=keys[:, 0])[1], x)
    check_stays_sharded(mesh, lambda keys: tp.fold_in(keys, 3), keys)
    check_stays_sharded(mesh, lambda x: tp.nn.functional.dropout(x, key=keys), x)
    check_stays_sharded(mesh, lambda x: tp.bernoulli(x, key=keys, check=False), x)
    check_stays_sharded(mesh, lambda x: tp.stack([x, x], 0), x, result_dim=1)
    check_stays_sharded(mesh, lambda x: tp.cast(tp.unsqueeze(x, [0]), "half"), x, result_dim=1)
    check_stays_sharded(mesh, lambda x: tp.less_than(x, 0.5) & tp.equal(x, x), x)
    matrices, tol = torch.randn(3, 5, 4, 4), 2 * torch.rand(2, 1, 5)
    check_stays_sharded(mesh, tp.matrix_rank, matrices)
    check_stays_sharded(mesh, lambda x: tp.matrix_rank(x, tol), matrices, dim=1, result_dim=2)

    check_stays_sharded(mesh, lambda x: tp.squeeze(x, 0), x[None], dim=1)

    everywhere = distribute_tensor(x, mesh)
    drawn = tp.multinomial(everywhere, key=tp.key(1))
    assert torch.equal(drawn.to_local(), tp.multinomial(x, key=tp.key(1)))
    with pytest.raises(ValueError, match="a replicated x needs a key"):
        tp.multinomial(everywhere)

    rows, columns = (distribute_tensor(x, mesh, [Shard(dim)]) for dim in (0, 1))
    sharded_keys = tp.key(distribute_tensor(torch.arange(7), mesh, [Shard(0)]), 5)
    for weights in (rows, columns):
        drawn = tp.multinomial(weights, 3, key=sharded_keys)
        assert torch.equal(drawn.full_tensor(), tp.multinomial(x, 3, key=keys))
        assert tp.matrix_rank(weights).full_tensor() == 7
        assert torch.equal(tp.unique(weights).full_tensor(), tp.unique(x))
        for sample in (tp.multinomial, tp.bernoulli):
            for key in (None, tp.key(1)):
                with pytest.raises(ValueError, match="needs one key for each row"):
                    sample(weights, key=key)


def check_scores(mesh):
    x, tokens = torch.randn(7, 50, requires_grad=True), torch.arange(7)
    mask = tp.kept_mask(x, top_k=30) | 127
    check_stays_sharded(mesh, lambda x: tp.kept_mask(x, top_p=0.5, mask=mask), x)
    check_stays_sharded(mesh, lambda x: tp.sample(x, mask=mask, key=tp.key(tokens)), x)
    check_stays_sharded(mesh, lambda x: tp.top_logprobs(x, 3, mask=mask[0])[1], x)
    # As many tokens in a row as there are rows, so that their dimension could pass for that one.
    several = (tokens[:, None] + torch.arange(len(x))) % x.shape[1]
    for dim, given in [(0, tokens), (1, tokens), (0, several)]:
        [expected] = torch.autograd.grad(tp.log_prob(x, given, mask=mask).sum(), x)
        spread = distribute_tensor(x.detach(), mesh, [Shard(dim)]).requires_grad_()
        [gradient] = torch.autograd.grad(tp.log_prob(spread, given, mask=mask).sum(), spread)
        assert torch.equal(gradient.full_tensor(), expected)
    temperature = torch.tensor(0.7, requires_grad=True)
    [expected] = torch.autograd.grad(tp.log_prob(x, tokens, temperature).sum(), temperature)
    spread = [distribute_tensor(t.detach(), mesh, [Shard(0)]) for t in (x, tokens)]
    temperature = distribute_tensor(temperature, mesh)
    [gradient] = torch.autograd.grad(tp.log_prob(*spread, temperature).sum(), temperature)
    torch.testing.assert_close(gradient.full_tensor(), expected)


def check_multi_dot(mesh):
    x = [torch.randn(shape, requires_grad=True) for shape in [(7, 5), (5, 6), (6, 2)]]
    placements = [Shard(0), Replicate(), Replicate()]
    spread = [distribute_tensor(t, mesh, [p]) for t, p in zip(x, placements, strict=True)]
    with CommDebugMode() as traffic:
        product = tp.multi_dot(spread)
    assert (traffic.get_total_counts(), product.placements) == (0, (Shard(0),))
    grads = torch.autograd.grad(product.square().sum(), spread)
    expected = torch.autograd.grad(tp.multi_dot(x).square().sum(), x)
    torch.testing.assert_close([grad.full_tensor() for grad in grads], list(expected))


class Chain(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.factors = torch.nn.ParameterList(torch.eye(5).roll(i, 0) for i in range(3))

    def forward(self, x):
        return tp.multi_dot([x, *self.factors]).square().mean()


def check_ddp(rank):
    x, alone, shared = torch.randn(8, 5), Chain(), Chain()
    runs = [(alone, x), (torch.nn.parallel.DistributedDataParallel(shared), x.chunk(2)[rank])]
    for model, batch in runs:
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(3):
            optimizer.zero_grad()
            model(batch).backward()
            optimizer.step()
    torch.testing.assert_close(shared.state_dict(), alone.state_dict())
    assert alone(x) < Chain()(x)


def main(rank, rendezvous):
    torch.manual_seed(0)
    dist.init_process_group("gloo", f"file://{rendezvous}", rank=rank, world_size=2)
    mesh = init_device_mesh("cpu", (2,))
    check_operators(mesh)
    check_scores(mesh)
    check_multi_dot(mesh)
    check_ddp(rank)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
