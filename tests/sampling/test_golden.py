"""Keyed samples never change. A failure here is a bug in the change, not in the test."""

import hashlib
import json

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import REGIMES, TESTS, Regime, fixed_weights, run_python, sampling_model
from support.logits import SETTINGS, fixed_logits

import torch_paddle as tp

GOLDEN = TESTS / "sampling" / "golden_samples.json"
# Both sides of each threshold between methods, and rows that several threads share.
EDGES = [
    Regime(8, 2, False),
    Regime(7, 2, False),
    Regime(1003, 250, False),
    Regime(1003, 251, False),
    Regime(5000, 256, False),
    Regime(5000, 257, False),
    Regime(300000, 2343, False),
    Regime(300000, 2344, False),
    Regime(300000, 1, False),
    Regime(300000, 50000, True),
]


def digest(tensor):
    return hashlib.sha256(tensor.long().cpu().numpy().tobytes()).hexdigest()[:16]


def sample_digests(device="cpu"):
    digests = {}
    keys = [tp.key(2**63 + 5, -3), tp.key(torch.arange(3), 9)]
    for dtype in [torch.float16, torch.bfloat16, torch.float32, torch.float64]:
        for regime in REGIMES + EDGES:
            x = fixed_weights(3, regime.categories, dtype=dtype).to(device)
            # A few dominant weights cause repeats.
            x[1, 3:] /= 16
            samples = [tp.multinomial(x, regime.samples, regime.replacement, key=k) for k in keys]
            digests[f"{regime} {dtype}"] = digest(torch.stack(samples))
        x = fixed_weights(3, 100001, dtype=dtype).to(device)
        samples = [tp.bernoulli(x, p, key=key) for key in keys for p in (None, 0.3)]
        digests[f"bernoulli {dtype}"] = digest(torch.stack(samples))
        kept = [tp.nn.functional.dropout(x, 0.3, key=key) > 0 for key in keys]
        digests[f"dropout {dtype}"] = digest(torch.stack(kept))
    return digests | token_digests(keys, device)


def token_digests(keys, device):
    digests = {"fold_in": digest(tp.fold_in(keys[1].to(device), [[0], [-1], [2**40]]))}
    for dtype in [torch.float16, torch.bfloat16, torch.float32, torch.float64]:
        for categories in [18, 1000, 70001]:
            x = fixed_logits(3, categories, dtype=dtype).to(device)
            tokens = [tp.sample(x, *settings, key=key) for key in keys for settings in SETTINGS]
            digests[f"sample of {categories} {dtype}"] = digest(torch.stack(tokens))
            x = fixed_weights(3, categories, dtype=dtype).to(device)
            modes = ["truncated", "non-truncated"]
            tokens = [tp.top_p_sampling(x, categories / 20, seed=5, mode=m)[1] for m in modes]
            digests[f"top_p_sampling of {categories} {dtype}"] = digest(torch.stack(tokens))
    x = fixed_logits(3, 2**20 + 1).to(device)
    return digests | {"sample of 2^20 + 1": digest(tp.sample(x, top_p=0.3, key=keys[0]))}


def test_readable_samples(device):
    weights, key = torch.arange(1.0, 11.0, device=device), tp.key(1, 2)
    assert tp.multinomial(weights, 6, True, key=key).tolist() == [7, 7, 6, 3, 7, 6]
    assert torch.ops.torch_paddle.multinomial(weights, 6, True, key).tolist() == [7, 7, 6, 3, 7, 6]
    assert tp.bernoulli(weights / 16, key=key).tolist() == [0, 0, 0, 0, 1, 1, 0, 1, 0, 0]


def test_every_regime(device):
    assert sample_digests(device) == json.loads(GOLDEN.read_text())


@pytest.mark.parametrize("capability", ["default", "avx2", "avx512"])
def test_every_instruction_set_and_thread_count(capability):
    available = {"AVX512": 3, "AVX2": 2}.get(torch.backends.cpu.get_cpu_capability(), 1)
    if capability not in ["default", "avx2", "avx512"][:available]:
        pytest.skip(f"this processor has no {capability}")
    printed = run_python(
        "import json, torch\n"
        "from sampling import test_golden\n"
        "for threads in [1, 2, 3, 8]:\n"
        "    torch.set_num_threads(threads)\n"
        "    print(json.dumps(test_golden.sample_digests()))",
        ATEN_CPU_CAPABILITY=capability,
    )
    assert list(map(json.loads, printed.splitlines())) == [json.loads(GOLDEN.read_text())] * 4


def model_row(row):
    return (row if row.dtype == torch.float64 else row.float()).cpu().numpy()


@pytest.mark.parametrize("regime", REGIMES, ids=str)
@pytest.mark.parametrize("scale", ["ordinary", "huge", "subnormal", "steep"])
def test_multinomial_follows_its_written_definition(regime, scale, dtype, device):
    limits = torch.finfo(dtype)
    x = fixed_weights(2, regime.categories, dtype=torch.float64)
    x = {"huge": x * limits.max, "subnormal": x * limits.tiny, "steep": x**12}.get(scale, x)
    x = x.clamp(min=limits.tiny * limits.eps).to(device, dtype)
    samples = tp.multinomial(x, regime.samples, regime.replacement, key=tp.key(-7, 2**40))
    assert samples[1].tolist() == sampling_model.multinomial(
        model_row(x[1]), regime.samples, regime.replacement, -7, 2**40, row=1
    )


@given(st.lists(st.floats(0, 1), max_size=40), st.integers(), st.integers())
def test_bernoulli_follows_its_written_definition(device, probabilities, seed, step):
    x = torch.tensor(probabilities, dtype=torch.float64, device=device)
    samples = tp.bernoulli(x, key=tp.key(seed, step))
    assert samples.tolist() == sampling_model.bernoulli(probabilities, seed, step)


@pytest.mark.parametrize("categories", [5, 40, 700])
def test_sample_follows_its_written_definition(categories, dtype, device):
    x = (fixed_logits(20, categories, dtype=dtype) / 2).to(device)
    for step, settings in enumerate(SETTINGS):
        tokens = tp.sample(x, *settings, key=tp.key(-7, step))
        for row in [0, 19]:
            expected = sampling_model.sample(model_row(x[row]), *settings, -7, step, row)
            assert tokens[row] == expected


@pytest.mark.parametrize("mode", ["truncated", "non-truncated"])
def test_top_p_sampling_follows_its_written_definition(mode, dtype, device):
    x, ps = fixed_weights(20, 3000, dtype=dtype).to(device), torch.linspace(0.1, 400, 20)
    _, tokens = tp.top_p_sampling(x, ps, seed=11, mode=mode)
    assert tokens.flatten().tolist() == [
        sampling_model.top_p_sampling(model_row(x[i]), ps[i].item(), mode == "truncated", 11, i)
        for i in range(20)
    ]
