"""The command's arguments. They are read before torch is imported, which takes seconds."""

import argparse
import sys
from pathlib import Path
from typing import NoReturn

from torch_paddle._command.terminal import NAME, plain

_MODEL = "a model's folder, its prefix, any of its files, or a tar or zip archive"
_WEIGHTS = "the .pdiparams file, if it is not named like the program"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{NAME}: {plain(message)}; see {self.prog} --help\n")


def parser() -> argparse.ArgumentParser:
    main = _Parser(NAME, description="Reads Paddle's inference models, without Paddle.")
    commands = main.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def add(name: str, summary: str, more: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"It will {summary}. {more}")

    inspect = add(
        "inspect",
        "print a model's inputs, outputs and size, and all that it lacks",
        "The status is 1 if any model does not load.",
    )
    inspect.add_argument("models", nargs="+", type=Path, metavar="MODEL", help=_MODEL)
    inspect.add_argument("--weights", type=Path, metavar="FILE", help=_WEIGHTS)
    convert = add(
        "convert",
        "write a model as ONNX, or for torch.export.load",
        "The file is run at several sizes, and is kept only if it agrees with the model.",
    )
    convert.add_argument("model", type=Path, metavar="MODEL", help=_MODEL)
    convert.add_argument("file", type=Path, metavar="FILE", help="ends in .onnx or .pt2")
    convert.add_argument(
        "--example",
        type=Path,
        metavar="INPUTS.npz",
        help="real inputs, as numpy.savez writes them by name; by default they are made up",
    )
    convert.add_argument(
        "--outputs", nargs="+", metavar="NAME", help="where to cut the model, as inspect names it"
    )
    convert.add_argument("--weights", type=Path, metavar="FILE", help=_WEIGHTS)
    convert.add_argument("--opset", type=int, metavar="N", help="ONNX's, from 18 to 23")
    return main


def _is_the_command() -> bool:
    program = getattr(sys, "argv", None) or [""]
    if program[0] == "-m":  # Python is still importing the module's packages.
        return sys.orig_argv[-len(program)].removeprefix("-m") == "torch_paddle"
    return Path(program[0]).name in (NAME, f"{NAME}.exe")


# The package's __init__ runs before the command can, and must import torch to register the
# operators. It imports this module first, so that --help and a wrong argument end the process here.
if _is_the_command():
    parser().parse_args()
