"""What only a GPU can show. Results are compared with the CPU's."""

import contextlib
import math

import pytest
import torch
from support import REGIMES, fixed_weights

import torch_paddle as tp

pytestmark = pytest.mark.cuda


def multinomial_in(regime):
    return lambda x, **options: tp.multinomial(x, *regime[1:], **options)


@pytest.fixture(params=[*REGIMES, None], ids=lambda regime: str(regime or "bernoulli"))
def job(request):
    """A sampler, and an input for it on the CPU."""
    if request.param is None:
        return tp.bernoulli, fixed_weights(37, 3001)
    return multinomial_in(request.param), fixed_weights(37, request.param.categories)


@contextlib.contextmanager
def no_synchronisation():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_unchecked_calls_never_synchronise(job):
    sample, x = job
    keys = [tp.key(1), tp.key(torch.arange(37)), tp.key(1, device="cuda")]
    on_gpu = x.cuda()
    with no_synchronisation():
        sample(on_gpu, check=False)
        results = [sample(on_gpu, key=key, check=False) for key in keys]
    for key, result in zip(keys, results, strict=True):
        assert torch.equal(result.cpu(), sample(x, key=key.cpu()))


def test_runs_on_the_current_stream(job):
    sample, x = job
    source, on_gpu = x.cuda(), torch.full_like(x, math.nan, device="cuda")
    keys = tp.key(torch.arange(37)).pin_memory()
    expected = sample(x, key=keys)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # On any other stream the kernels would overtake this copy and read NaN.
        torch.cuda._sleep(20_000_000)
        result = sample(on_gpu.copy_(source), key=keys, check=False)
        keys.zero_()
        assert torch.equal(result.cpu(), expected)


def test_recovers_after_an_error(job):
    sample, x = job
    bad = x.cuda()
    bad[20, 3] = -0.5
    with pytest.raises((ValueError, IndexError), match=r"x\[20, 3\] is -0\.5;"):
        sample(bad)
    assert torch.equal(sample(x.cuda(), key=tp.key(1)).cpu(), sample(x, key=tp.key(1)))


def capture(call):
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = call()
    return graph, result


def test_a_graph_follows_its_key_and_input(job):
    sample, x = job
    on_gpu, key = x.cuda(), tp.key(1, device="cuda")
    graph, result = capture(lambda: sample(on_gpu, key=key, check=False))
    for step in range(3):
        x = x.roll(1)
        on_gpu.copy_(x)
        key[1] = step
        graph.replay()
        assert torch.equal(result.cpu(), sample(x, key=tp.key(1, step)))


def test_a_graph_draws_what_eager_calls_would(job):
    sample, x = job
    x = x.cuda()

    def twice():
        return torch.stack([sample(x, check=False), sample(x, check=False)])

    graph, result = capture(twice)
    torch.manual_seed(3)
    expected = [twice(), twice()]
    torch.manual_seed(3)
    for draws in expected:
        graph.replay()
        assert torch.equal(result, draws)
    assert len(torch.cat(expected).unique(dim=0)) == 4


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
@pytest.mark.parametrize("sample", [tp.multinomial, tp.bernoulli])
def test_capture_refuses_what_it_cannot_replay(sample):
    x, key = torch.rand(3, 50, device="cuda"), tp.key(1)
    with pytest.raises(RuntimeError, match="pass check=False"):
        capture(lambda: sample(x))
    with pytest.raises(RuntimeError, match="key on the CPU"):
        capture(lambda: sample(x, key=key, check=False))
    assert torch.equal(sample(x, key=key).cpu(), sample(x.cpu(), key=key))


def test_randomness_on_the_wrong_device():
    with pytest.raises(ValueError, match="generator must be for x's device"):
        tp.multinomial(torch.ones(3, device="cuda"), generator=torch.Generator())
    with pytest.raises(ValueError, match="key must be on the CPU or on x's device"):
        tp.multinomial(torch.ones(3), key=tp.key(1, device="cuda"))


def test_a_device_that_is_not_the_current_one(job):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    sample, x = job
    result = sample(x.to("cuda:1"), key=tp.key(1))
    assert (result.device.index, torch.cuda.current_device()) == (1, 0)
    assert torch.equal(result.cpu(), sample(x, key=tp.key(1)))


@pytest.mark.parametrize(
    ("shape", "samples", "replacement"),
    [
        ((64, 128256), 1, False),
        ((64, 50257), 8, False),
        ((200_000, 32), 1, False),
        ((20_000, 300), 3, False),
        ((10**6,), 10**6, True),
        ((10**6,), 1024, False),
        ((10**6,), 10**6, False),
        ((256, 10000), 5000, False),
    ],
    ids=str,
)
@pytest.mark.parametrize("sharpness", [1, 10])
def test_jobs_that_fill_the_gpu(shape, samples, replacement, sharpness, dtype):
    x = (torch.randn(shape) * sharpness).softmax(-1).to(dtype)
    options = {"key": tp.key(5), "check": False}
    result = tp.multinomial(x.cuda(), samples, replacement, **options)
    assert torch.equal(result.cpu(), tp.multinomial(x, samples, replacement, **options))


@pytest.mark.parametrize("shape", [(300_000, 3, 3), (100_000, 4, 4), (9000, 6, 11), (2000, 32, 32)])
def test_ranks_equal_the_cpus_even_among_rounding_errors(shape, dtype):
    x = torch.randn(shape).to(dtype)
    x[:, -1] = x[:, 0]
    rtol = 0.5 ** (60 * torch.rand(shape[0]))
    on_gpu = torch.full_like(x, math.nan, device="cuda")
    source = x.cuda()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(20_000_000)
        ranks = tp.matrix_rank(on_gpu.copy_(source), rtol=rtol).cpu()
    assert torch.equal(ranks, tp.matrix_rank(x, rtol=rtol))


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_capture_takes_multi_dot_and_refuses_matrix_rank():
    x = torch.eye(5, device="cuda")
    graph, result = capture(lambda: tp.multi_dot([x, x, x]))
    x *= 2
    graph.replay()
    assert torch.equal(result, 4 * x)
    with pytest.raises(RuntimeError, match="cannot capture"):
        capture(lambda: tp.matrix_rank(x))
