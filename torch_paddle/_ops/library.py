"""Loads the shared library, which registers ``torch.ops.torch_paddle``, if one fits this torch.

Without one the package still imports, and each operator raises when it is called.
"""

import json
import re
import sys
from pathlib import Path
from typing import NoReturn

import torch

_PACKAGE = Path(__file__).parents[1]
_BUILD = (
    "To build it, with g++ 12 or later, run this in torch_paddle's source folder:\n"
    '    pip install "setuptools>=77" cmake ninja\n'
    "    pip install --force-reinstall --no-deps --no-build-isolation ."
)


def _abi(version: str) -> str:
    """torch's C++ ABI changes with each minor version, and from day to day before its release."""
    release = re.fullmatch(r"(\d+\.\d+)\.\d+(\.post\d+)?(\+.*)?", version)
    return release[1] if release else version


def _load() -> Path:
    """Returns the folder that the library was installed to, or raises ImportError."""
    cuda, others = (torch.version.cuda or "").partition(".")[0], []
    # A source build has one library, and the binary wheel has one for each torch.
    for prefix in [_PACKAGE, *sorted(_PACKAGE.glob("prebuilt/*"))]:
        record = prefix / "lib" / "build_info.json"
        if not record.exists():
            continue
        built = json.loads(record.read_bytes())
        # A mismatch would fail obscurely, or crash.
        if _abi(built["torch"]) == _abi(torch.__version__) and built["cuda"] in ("", cuda):
            try:
                torch.ops.load_library(record.with_name("libtorch_paddle.so"))  # type: ignore[no-untyped-call]
            except OSError as error:
                raise ImportError(f"it failed to load ({error.__cause__ or error})") from error
            return prefix
        others.append(_abi(built["torch"]) + (f" with CUDA {built['cuda']}" * bool(built["cuda"])))
    raise ImportError(
        f"it was built for torch {', '.join(others)}, but torch {torch.__version__} is installed"
        if others
        else "the package was installed without it"
    )


def refuse(feature: str) -> NoReturn:
    """Says why the library, which `feature` needs, is missing."""
    needs = ["Linux"] * (sys.platform != "linux")
    needs += ["torch 2.11 or later"] * (_MINOR_VERSION < (2, 11))
    limit = f" It needs {' and '.join(needs)}." if needs else ""
    raise ImportError(
        f"{feature} needs torch_paddle's native library, which is missing: {_absence}.{limit} "
        f"{_BUILD}"
    )


class _MissingOperator:
    """Stands in for an operator and its overloads, which modules look up as they are imported."""

    def __init__(self, name: str) -> None:
        if name.startswith("__"):
            raise AttributeError(name)
        self.__name__ = name

    def __getattr__(self, overload: str) -> "_MissingOperator":
        if overload.startswith("_"):
            raise AttributeError(overload)
        return self

    def __call__(self, *_: object, **__: object) -> NoReturn:
        refuse(self.__name__.removesuffix("_unchecked").lstrip("_"))


_MINOR_VERSION = tuple(map(int, torch.__version__.split(".")[:2]))
# The wheels require no version, so that pip never replaces the user's torch.
if _MINOR_VERSION < (2, 7):
    raise ImportError(
        f"torch_paddle needs torch 2.7 or later, but {torch.__version__} is installed"
    )

ops = torch.ops.torch_paddle
try:
    _prefix, _absence = _load(), ""
except ImportError as _error:
    _prefix, _absence = _PACKAGE, str(_error)
    # The namespace is a module. Layers and pickled models call through it too.
    vars(ops)["__getattr__"] = _MissingOperator

is_loaded: bool = not _absence
# For CMAKE_PREFIX_PATH: the headers, the library and the CMake package are under it.
cmake_prefix_path = str(_prefix)
