import pytest
import torch

import torch_paddle as tp

SAMPLERS = [lambda x, **options: tp.multinomial(x, 8, **options), tp.bernoulli]
pytestmark = [
    pytest.mark.parametrize("sample", SAMPLERS, ids=["multinomial", "bernoulli"]),
    pytest.mark.usefixtures("no_vmap_loop"),
]


@pytest.mark.parametrize(("shape", "key_shape"), [((50,), ()), ((3, 50), ()), ((3, 50), (3,))])
@pytest.mark.parametrize("dims", [(0, 0), (0, None), (None, 0)], ids=str)
def test_a_keyed_call_equals_a_loop(sample, shape, key_shape, dims, device):
    x, seeds = torch.rand(4, *shape, device=device), torch.randint(999, (4, *key_shape))

    def call(x, seed):
        return sample(x, key=tp.key(seed), check=False)

    args = [t if dim == 0 else t[0] for t, dim in zip((x, seeds), dims, strict=True)]
    expected = [
        call(x[0 if dims[0] is None else i], seeds[0 if dims[1] is None else i]) for i in range(4)
    ]
    assert torch.equal(torch.vmap(call, dims)(*args), torch.stack(expected))


@pytest.mark.parametrize("shape", [(50,), (3, 50)])
def test_randomness_is_honoured(sample, shape, device):
    x, zeros = torch.rand(shape, device=device), torch.zeros(4, device=device)

    def unbatched(zero):
        return sample(x) + zero

    def distinct(results):
        return len(results.flatten(0, -len(shape) - 1).unique(dim=0))

    assert distinct(torch.vmap(unbatched, randomness="different")(zeros)) == 4
    assert distinct(torch.vmap(unbatched, randomness="same")(zeros)) == 1
    assert distinct(torch.vmap(sample, randomness="different")(x.expand(4, *shape))) == 4
    inner = torch.vmap(unbatched, randomness="different")
    assert distinct(torch.vmap(inner, randomness="different")(zeros.expand(2, 4))) == 8
    assert distinct(torch.vmap(inner, randomness="same")(zeros.expand(2, 4))) == 4
    with pytest.raises(RuntimeError, match="randomness='error'"):
        torch.vmap(unbatched)(zeros)
    with pytest.raises(RuntimeError, match="randomness='same'"):
        torch.vmap(sample, randomness="same")(x.expand(4, *shape))
