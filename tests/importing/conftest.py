import shutil

import pytest
import torch
from support.programs import save


@pytest.fixture(scope="session")
def original(paddle, tmp_path_factory):
    net = paddle.nn.Sequential(
        paddle.nn.Linear(4, 3), paddle.nn.GELU(), paddle.nn.Dropout(), paddle.nn.Linear(3, 2)
    )
    return save(net, tmp_path_factory.mktemp("original"), [torch.empty(2, 4)])


@pytest.fixture
def folder(original, tmp_path):
    folder = shutil.copytree(original, tmp_path / "v1.5")
    (folder / "model.pdiparams.info").unlink(missing_ok=True)
    return folder
