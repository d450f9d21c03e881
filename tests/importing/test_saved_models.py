"""What users stored of an imported model with a release still serves."""

import json
from pathlib import Path

import pytest
import torch
from support.programs import assert_agree

import torch_paddle as tp
from importing import written
from torch_paddle._ops.library import is_loaded

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("saved/*/pickled.pt"))


@pytest.mark.skipif(not is_loaded, reason="the pickle calls one of our operators")
@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_a_pickled_model(release):
    model, inputs, results = torch.load(release / "pickled.pt", weights_only=False)
    assert_agree(model(*inputs), results)


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_state_dicts_keep_their_names_and_shapes(release, subtests):
    for name, shapes in json.loads((release / "state_dicts.json").read_text()).items():
        with subtests.test(name):
            state = tp.jit.load(written.FOLDER / name).state_dict()
            assert {key: list(x.shape) for key, x in state.items()} == shapes
