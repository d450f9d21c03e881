"""Reads the files of an inference model, and explains what is wrong with one."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from torch import Tensor

from torch_paddle._listing import listing
from torch_paddle._pickles import reader
from torch_paddle._programs.program import MAX_FILE_BYTES, Program, RefusalError, Variable, quoted
from torch_paddle._programs.readers import finding, pdiparams, pdmodel, pir
from torch_paddle._programs.readers.finding import File

_READERS = {".json": pir.read, ".pdmodel": pdmodel.read}


def read_model(caller: str, path: Path, weights: Path | None = None) -> tuple[Program, str]:
    """Also returns the name of the program's file."""
    with contextlib.ExitStack() as stack:
        if finding.is_archive(path):
            with _reading(caller, str(path)):
                programs, files = finding.in_archive(path, stack)
        else:
            programs, files = finding.candidates(caller, path)
        source = finding.only_one(caller, path, programs)
        stored = finding.beside(source, files, ".pdiparams")
        if weights is None and path.is_file() and finding.on_disk(path).suffix == ".pdiparams":
            weights = path
        if weights is not None:
            stored, files = _named_weights(caller, weights, source, files)
        return _read(caller, source, stored, files), source.label


def is_weights(path: Path) -> bool:
    """`params` is also a likely name for a checkpoint, which does not start as a tensor does."""
    is_named = finding.suffix_of(path.name) == ".pdiparams"
    return is_named and (path.name != "params" or finding.on_disk(path).head().startswith(bytes(4)))


def read_weights(path: Path) -> dict[str, Tensor]:
    stored = finding.on_disk(path)  # A missing file is reported as itself.
    programs, files = finding.candidates("load", path)
    found = [_read("load", source, stored, files).weights for source in programs]
    if any(each.keys() != found[0].keys() for each in found):
        finding.only_one("load", path, programs)
    weights = {v.weight.name: v.weight.tensor for v in found[0].values() if v.weight}
    if len(weights) < len(found[0]):
        raise ValueError(f"load: {path}.info gives one name to several tensors")
    return weights


def _named_weights(
    caller: str, weights: Path, source: File, files: list[File]
) -> tuple[File, list[File]]:
    """They are at that path, or else at that name beside the program."""
    near = next((f for f in files if f.path == source.path.parent / weights.as_posix()), None)
    if weights.is_file():
        if near and not (Path(near.label).exists() and weights.samefile(near.label)):
            raise ValueError(f"{caller}: weights may mean {weights.resolve()} or {near.label}")
        return finding.on_disk(weights), finding.in_folder(weights.parent)
    if near is None:
        raise FileNotFoundError(
            f"{caller}: weights is {weights}, which is not a file, nor a .pdiparams beside the "
            "program"
        )
    return near, files


def _read(caller: str, source: File, stored: File | None, files: list[File]) -> Program:
    """Weights get their original names, where an .info file has them."""
    with _opened(caller, source) as file:
        if source.size > MAX_FILE_BYTES:
            raise RefusalError(
                f"is larger than the limit of {MAX_FILE_BYTES >> 20} MiB for a program"
            )
        program = _READERS[source.suffix](file.read(), source.packed_size)
        if not program.body.results:
            raise RefusalError(
                "has no outputs, so it is a training program or a part of one; export the model "
                "with paddle.jit.save or paddle.static.save_inference_model"
            )
    program.weights = dict(sorted(program.weights.items()))
    if not program.weights:
        return program
    if stored is None:
        _read_each(caller, source, files, program.weights)
        return program
    with _opened(caller, stored) as file:
        pdiparams.read(file, stored.size, program.weights)
    if info := finding.beside(stored, files, ".pdiparams.info"):
        with _opened(caller, info) as file:
            _name_weights(program, reader.read(file))
    return program


def _read_each(caller: str, source: File, files: list[File], weights: dict[str, Variable]) -> None:
    """Paddle 1 gives each weight a file of its own, unless it is told otherwise."""
    found = finding.one_for_each(source, files, weights)
    if found and (missing := [quoted(name) for name in weights if name not in found]):
        raise FileNotFoundError(
            f"{caller}: {source.label} has a file for each weight, but its folder has none for "
            f"{listing(missing)}"
        )
    if not found:
        wanted = f"{source.label[: -len(source.suffix)]}.pdiparams"
        wanted = f"__params__ beside {source.label}" if source.is_of_paddle_1 else wanted
        others = [quoted(each.path.name) for each in files if each.suffix == ".pdiparams"]
        raise FileNotFoundError(
            f"{caller}: the program has weights, but {wanted} is missing. If they have another "
            "name, pass it as weights=" + f"; there is {listing(others)}" * bool(others)
        )
    for name, stored in found.items():
        with _opened(caller, stored) as file:
            pdiparams.read(file, stored.size, {name: weights[name]})


@contextlib.contextmanager
def _reading(caller: str, label: str) -> Iterator[None]:
    """Only a reader runs in it, so whatever fails there is the file's doing."""
    try:
        yield
    except RefusalError as error:
        raise ValueError(f"{caller}: {label} {error}") from None
    except RecursionError:
        raise ValueError(f"{caller}: {label} is nested beyond the limit") from None
    except Exception as error:  # A damaged file can raise nearly anything.
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise ValueError(f"{caller}: {label} is truncated or damaged: {error!r:.300}") from error


@contextlib.contextmanager
def _opened(caller: str, source: File) -> Iterator[IO[bytes]]:
    with _reading(caller, source.label), source.open() as file:
        # A seek backwards in a .tar.gz would unpack it from its start.
        head = file.peek(512)[:512]  # type: ignore[attr-defined]
        if problem := reader.problem_with(head, reader.NOT_THE_FILE):
            raise RefusalError(problem)
        yield file


def _name_weights(program: Program, info: dict[str, dict[str, object]]) -> None:
    """The .info file lists tensors in the order of their definition, which a state dict has too."""
    for name, entry in info.items():
        if (variable := program.weights.pop(name, None)) and variable.weight:
            program.weights[name] = variable
            variable.weight.name = str(entry.get("structured_name", name))
            is_frozen = entry.get("stop_gradient") or not entry.get("trainable", True)
            variable.weight.is_trainable = not is_frozen
