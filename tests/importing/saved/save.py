"""Stores imported models as a user would. Run it as a script with a release, and name a folder."""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

import paddle
import paddle.nn.functional as F  # noqa: N812
import torch

import torch_paddle as tp

HERE = Path(__file__).parent


class Model(paddle.nn.Layer):
    """Its import has every layer of ours that the release had."""

    def __init__(self):
        super().__init__()
        self.conv, self.gru = paddle.nn.Conv2D(2, 2, 3, 2, "SAME"), paddle.nn.GRU(2, 2)

    def forward(self, x, lengths):
        pooled = F.avg_pool2d(F.max_pool2d(self.conv(x), 2, 3, "SAME"), 2, 1, 1, ceil_mode=True)
        image = F.interpolate(pooled, paddle.shape(x)[2:], mode="bilinear")
        steps = self.gru(image[:, :, 0].transpose([0, 2, 1]), sequence_length=lengths)[0]
        count = paddle.zeros([], "int64")
        while count < 2:
            if steps.sum() > 0:
                steps = steps - paddle.to_tensor([0.5, 1.5])
            count += 1
        return steps[:, : lengths.max()], F.interpolate(x, scale_factor=1.5)


def shapes_in(archive):
    with tempfile.TemporaryDirectory() as folder, tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")
        try:
            return {key: list(x.shape) for key, x in tp.jit.load(folder).state_dict().items()}
        except (ValueError, NotImplementedError):
            return None


if __name__ == "__main__":
    release, inputs = HERE / sys.argv[1], (torch.randn(2, 2, 9, 8), torch.tensor([3, 5]))
    specs = [paddle.static.InputSpec([2, 2, None, None]), paddle.static.InputSpec([2], "int64")]
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        paddle.jit.save(Model(), f"{folder}/model", specs)
        model = tp.jit.load(folder)
        torch.save((model, inputs, model(*inputs)), release / "pickled.pt")
    archives = sorted((HERE.parent / "written").glob("[23]*/*.tar.gz"))
    # The first release made some ranges an element too long, so their buffers had to change.
    archives = [path for path in archives if path.name != "creation.tar.gz"]
    found = {f"{path.parent.name}/{path.name}": shapes_in(path) for path in archives}
    lines = (
        f"{json.dumps(name)}: {json.dumps(shapes)}" for name, shapes in found.items() if shapes
    )
    (release / "state_dicts.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
