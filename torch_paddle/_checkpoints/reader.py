"""Reads a checkpoint, or an inference model's weights, without Paddle."""

import os
from pathlib import Path
from typing import IO, Any

from torch_paddle._pickles import reader
from torch_paddle._programs.readers import files


def load(file: str | os.PathLike[str] | IO[bytes]) -> Any:  # noqa: ANN401
    """Read what ``paddle.save`` wrote, with every array as a torch tensor on the CPU.

    Names and layouts stay Paddle's: :func:`load_state_dict` translates them. Paddle is not needed,
    and no code from the file runs. An entry that is neither an array of numbers nor a plain value
    becomes an inert placeholder.

    Args:
        file: A path, or a seekable binary file. An inference model's ``.pdiparams`` must be a path,
            since the names are in the files beside it.

    Raises:
        ValueError: The file is damaged, has another format, or is beyond a limit.
    """
    if not isinstance(file, (str, os.PathLike)):
        return reader.read(file)
    if files.is_weights(Path(file)):
        return files.read_weights(Path(file))
    with Path(file).open("rb") as opened:
        return reader.read(opened)
