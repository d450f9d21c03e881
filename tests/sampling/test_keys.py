import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import sampling_model
from support.goodness_of_fit import fits

import torch_paddle as tp


@pytest.mark.parametrize(
    "seeds",
    [
        [5, 2**64 - 1],
        (5, -1),
        np.array([5, 2**64 - 1], np.uint64),
        np.array([-1, 0, 5], np.int8)[::-2],
        [np.int64(5), torch.tensor(-1)],
        torch.tensor([5, 0, -1])[::2],
        torch.tensor([5, -1], dtype=torch.int32),
    ],
    ids=repr,
)
def test_key_takes_any_spelling(seeds):
    assert tp.key(seeds, 3).tolist() == [[5, 3], [-1, 3]]
    assert tp.key(np.int16(3), seeds).tolist() == [[3, 5], [3, -1]]
    assert tp.key(seeds, [[1], [2]]).tolist() == [[[5, 1], [-1, 1]], [[5, 2], [-1, 2]]]
    assert tp.key(seeds, [1]).tolist() == [[5, 1], [-1, 1]]


@pytest.mark.parametrize("seeds", [[1.5], np.ones(2), "12", None])
def test_key_refuses_other_things_than_integers(seeds):
    with pytest.raises(TypeError, match="key: seed must be an integer"):
        tp.key(seeds)


def test_key_takes_an_array_in_compiled_code():
    make = torch.compile(lambda seeds: tp.key(seeds, 4), backend="aot_eager", fullgraph=True)
    assert make(np.arange(2)).tolist() == [[0, 4], [1, 4]]


@given(st.integers(), st.integers(), st.integers())
def test_fold_in_follows_its_written_definition(device, seed, step, data):
    folded = tp.fold_in(tp.key(seed, step, device=device), data)
    assert folded.tolist() == sampling_model.fold_in(seed, step, data)


def test_fold_in_broadcasts(device):
    keys, data = tp.key(range(3), 1), torch.arange(4, dtype=torch.uint8)[:, None]
    expected = [[tp.fold_in(key, int(d)).tolist() for key in keys] for d in data]
    for pair in [
        (keys.to(device), data),
        (keys, data.to(device)),
        (keys.to(device), data.tolist()),
    ]:
        folded = tp.fold_in(*pair)
        assert folded.tolist() == expected
        assert folded.device.type == device
    assert tp.fold_in(keys[:0].to(device), 1).shape == (0, 2)


def test_folded_keys_are_independent():
    x, seeds = torch.zeros(50_000, 4), torch.arange(50_000)
    key, later = tp.key(seeds, 0), tp.key(seeds, 1)
    keys = [key, later, tp.fold_in(key, 0), tp.fold_in(key, 1), tp.fold_in(later, 0)]
    joint = sum(tp.sample(x, key=each) * 4**place for place, each in enumerate(keys))
    assert fits(joint, torch.ones(4**5))


@pytest.mark.parametrize(
    ("key", "data", "error", "message"),
    [
        (torch.arange(3), 1, ValueError, "key must have shape"),
        (torch.ones(2), 1, TypeError, "key must be int64"),
        (tp.key(1), torch.ones(2), TypeError, "data must hold integers"),
        (tp.key([1, 2]), [1, 2, 3], ValueError, "do not broadcast"),
    ],
)
def test_fold_in_refusals(key, data, error, message):
    with pytest.raises(error, match=message):
        tp.fold_in(key, data)
