"""A file means what the release of Paddle that wrote it computed."""

import pytest
import torch
from support.programs import assert_agree

import torch_paddle as tp
from importing import written


@pytest.mark.parametrize(
    "archive", written.ARCHIVES, ids=lambda path: f"{path.parent.name}-{path.name[:-7]}"
)
def test_it_gives_its_writers_results(archive):
    model = tp.jit.load(archive)
    for inputs, results in written.trials(archive):
        assert_agree(model(*inputs), results)


@pytest.mark.torchscript
@pytest.mark.parametrize("name", ["slicing", "pixel_positions"])
def test_the_older_rules_survive_scripting(name):
    archive = written.FOLDER / "2.6.2" / f"{name}.tar.gz"
    scripted = torch.jit.script(tp.jit.load(archive))
    for inputs, results in written.trials(archive):
        assert_agree(scripted(*inputs), results)
