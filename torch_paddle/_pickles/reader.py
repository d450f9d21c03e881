"""Reads what ``paddle.save`` wrote, which is a pickle of NumPy arrays, without Paddle."""

import re
from typing import IO, Any

from torch_paddle._pickles.parser import LimitError, parse
from torch_paddle._pickles.values import NotLoaded, rebuild

# What may stand in the place of any file that was downloaded.
NOT_THE_FILE = {
    rb"\Z": "is empty",
    rb"version https://git-lfs": "is a Git LFS pointer; fetch the file with git lfs pull",
    rb"\s*<[!?a-zA-Z]": "is a web page, perhaps from a failed download",
    rb"\x1f\x8b|BZh|\xfd7zXZ|[^\x80].{256}ustar": "is compressed or a tar archive; unpack it",
}
_OTHER_FORMATS = NOT_THE_FILE | {
    rb"PK\x03\x04": "is a zip archive; unpack it or, if torch.save wrote it, use torch.load",
    rb"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46": "was written by torch.save; use torch.load",
    rb".{4}\0{4}\{\"": "is in the safetensors format; use safetensors.torch.load_file",
    rb"\0{4}": "holds tensors without names, as use_binary_format writes them. If it is an "
    "inference model's, pass its path, which must end in .pdiparams and have the program beside it",
    rb'\n|\{\s*"base_code"': "is an inference model's program; use torch_paddle.jit.load",
    rb"[^\x80]": "is not a pickle, so paddle.save did not write it",
}


def problem_with(head: bytes, signatures: dict[bytes, str]) -> str | None:
    found = (problem for start, problem in signatures.items() if re.match(start, head, re.DOTALL))
    return next(found, None)


def read(file: IO[bytes]) -> Any:  # noqa: ANN401
    start, head = file.tell(), file.read(512)
    if not isinstance(head, bytes):
        raise TypeError("load: the file must be opened in binary mode")
    file.seek(start)
    name = getattr(file, "name", "the file")
    if problem := problem_with(head, _OTHER_FORMATS):
        raise ValueError(f"load: {name} {problem}")
    try:
        loaded = rebuild(*parse(file))
    except LimitError as error:
        raise ValueError(f"load: {name} {error}, which no checkpoint needs") from None
    except (OSError, MemoryError):
        raise
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise ValueError(f"load: {name} is truncated or damaged: {error!s:.200}") from error
    if isinstance(loaded, NotLoaded):
        raise ValueError(
            f"load: {name} holds {loaded.kind}, but only arrays and plain containers are read"
        )
    return loaded
