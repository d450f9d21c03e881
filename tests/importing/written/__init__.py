"""Programs that older releases of Paddle saved, each in an archive with that release's results."""

import io
import tarfile
from pathlib import Path

import numpy as np
import torch

FOLDER = Path(__file__).parent
ARCHIVES = sorted(FOLDER.glob("*/*.tar.gz"))


def trials(archive):
    """Gives pairs of inputs and results. They are stored under names such as 0/input/1."""
    with tarfile.open(archive) as tar, np.load(io.BytesIO(tar.extractfile("trials").read())) as npz:
        found = {}
        for name, array in npz.items():
            trial, kind, _ = name.split("/")
            found.setdefault(trial, {"input": [], "result": []})[kind].append(torch.tensor(array))
    return [(each["input"], each["result"]) for each in found.values()]
