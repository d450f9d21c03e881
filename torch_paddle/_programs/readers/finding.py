"""Finds a model's files, in a folder or in an archive."""

import contextlib
import dataclasses
import functools
import os
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

from torch_paddle._listing import listing
from torch_paddle._programs.program import RefusalError, quoted

# How many folders down a model is looked for, and how much an archive may expand.
MAX_DEPTH, MAX_EXPANSION = 2, 200

_SUFFIX = re.compile(r"\.(json|pdmodel|pdiparams|pdiparams\.info|ya?ml)$", re.IGNORECASE)
_PROGRAMS = (".json", ".pdmodel")
# Paddle 1's files have these formats under other names.
_FIRST_NAMES = {
    **dict.fromkeys(["__model__", "model"], ".pdmodel"),
    **dict.fromkeys(["__params__", "params"], ".pdiparams"),
}
_FORMATS = "as .json, .pdmodel or __model__"
_TAR, _GZIP, _ZIP = rb".{257}ustar", rb"\x1f\x8b", rb"PK\x03\x04"


@dataclasses.dataclass(frozen=True)
class File:
    """On disk, or in an archive.

    Attributes:
        path: Its place in a folder or an archive, by which its neighbours are found.
        label: Its name in messages.
        packed_size: What it counts for where a limit goes by a file's size.
        is_packed: Whether it is in an archive.
    """

    path: PurePosixPath
    label: str
    size: int
    packed_size: int
    open: Callable[[], IO[bytes]]
    is_packed: bool = False

    @property
    def is_of_paddle_1(self) -> bool:
        return self.path.name in _FIRST_NAMES

    @property
    def suffix(self) -> str:
        return suffix_of(self.path.name)

    @property
    def prefix(self) -> str:
        path = self.path.with_name("__model__") if self.is_of_paddle_1 else self.path
        return _SUFFIX.sub("", str(path))

    def head(self) -> bytes:
        with self.open() as file:
            return file.read(512)


def suffix_of(name: str) -> str:
    return found[0].lower() if (found := _SUFFIX.search(name)) else _FIRST_NAMES.get(name, "")


def on_disk(path: Path) -> File:
    size = path.stat().st_size
    return File(PurePosixPath(path.as_posix()), str(path), size, size, lambda: path.open("rb"))


def beside(file: File, files: list[File], suffix: str) -> File | None:
    return next((f for f in files if (f.prefix, f.suffix) == (file.prefix, suffix)), None)


def one_for_each(program: File, files: list[File], names: Iterable[str]) -> dict[str, File]:
    """The files beside a program that are named after its weights, in the order to read them in."""
    places = {program.path.parent / name: name for name in names if _is_below(name)}
    if program.is_packed:
        return {places[file.path]: file for file in files if file.path in places}
    # In a download cache, each file is a link into one other folder.
    folder, cache = Path(program.label).parent.resolve(), Path(program.label).resolve().parent
    paths = {name: Path(place) for place, name in places.items() if os.path.isfile(place)}  # noqa: PTH113
    return {
        name: dataclasses.replace(on_disk(path), label=f"{folder}/{quoted(name)[1:-1]}")
        for name, path in paths.items()
        if path.resolve().is_relative_to(folder) or path.resolve().parent == cache
    }


def _is_below(name: str) -> bool:
    """On every system, it is then the only spelling of a place inside the folder."""
    return not re.search(r"[\\:]", name) and all(part.strip(". ") for part in name.split("/"))


def in_folder(folder: Path, depth: int = 0) -> list[File]:
    """The files that may be a model's, at that depth."""
    paths = sorted(folder.glob("*/" * depth + "*"))
    named = (p for p in paths if suffix_of(p.name) and _is_visible(p.relative_to(folder).parts))
    return [on_disk(path) for path in named if path.is_file()]


def candidates(caller: str, path: Path) -> tuple[list[File], list[File]]:
    """The programs that `path` may mean, and the files around them. It is not an archive."""
    is_folders = path.is_file() and path.name == "config.json"
    if path.is_file() and not (is_folders and b'"base_code"' not in on_disk(path).head()):
        return _for_file(caller, path)
    files = in_folder(path.parent)
    prefix = _SUFFIX.sub("", path.as_posix()) if ".pdiparams" in path.name else path.as_posix()
    named = [file for file in _programs(files, not path.exists()) if file.prefix == prefix]
    if not path.exists():
        if not named or prefix != path.as_posix():
            raise FileNotFoundError(
                f"{caller}: no program is at {path}, nor at {prefix}.json or {prefix}.pdmodel"
            )
        return named, files
    folder = path.parent if is_folders else path
    for depth in range(1 if is_folders else MAX_DEPTH + 1):
        if programs := _programs(inside := in_folder(folder, depth)):
            return [*programs, *named], [*inside, *files]
    if named:
        return named, files
    raise FileNotFoundError(f"{caller}: {folder} has no Paddle program, {_FORMATS}")


def _for_file(caller: str, path: Path) -> tuple[list[File], list[File]]:
    file, files = on_disk(path), in_folder(path.parent)
    if file.suffix in _PROGRAMS:
        return [file], files
    if path.suffix.lower() == ".pdparams":
        raise ValueError(
            f"{caller}: {path} is a checkpoint, which has no program; see load_state_dict"
        )
    if not file.suffix:
        raise ValueError(
            f"{caller}: {path} is no part of a Paddle model by its name, nor a tar, tar.gz or zip "
            "archive. Name the model's folder, or its .json, .pdmodel or .pdiparams"
        )
    named = _programs([each for each in files if each.prefix == file.prefix], certain=True)
    # PaddleDetection and PaddleSeg give their settings a fixed name.
    named = named or (_programs(files) if path.name in ("infer_cfg.yml", "deploy.yaml") else [])
    if not named:
        raise FileNotFoundError(
            f"{caller}: no program is at {file.prefix}.json or {file.prefix}.pdmodel, for {path}. "
            "If it has another name, pass it, and these as weights="
        )
    return named, files


def only_one(caller: str, path: Path, programs: list[File]) -> File:
    if programs[1:]:
        names = listing([quoted(file.label.removeprefix(f"{path}/")) for file in programs])
        how = "unpack it, and name" if is_archive(path) else "name"
        raise ValueError(f"{caller}: {path} has several models or programs; {how} one of {names}")
    if not programs:
        raise FileNotFoundError(f"{caller}: {path} has no Paddle program, {_FORMATS}")
    return programs[0]


def is_archive(path: Path) -> bool:
    head = on_disk(path).head() if path.is_file() and not _SUFFIX.search(path.name) else b""
    return bool(re.match(b"|".join([_TAR, _GZIP, _ZIP]), head, re.DOTALL))


def in_archive(path: Path, stack: contextlib.ExitStack) -> tuple[list[File], list[File]]:
    """As `candidates`. Nothing is extracted, and `stack` closes the archive."""
    files, packed, total = {}, path.stat().st_size, 0
    for name, size, opener in _members(path, stack):
        total += size + 512
        if total > MAX_EXPANSION * packed:
            raise RefusalError(f"expands more than the limit of {MAX_EXPANSION} times; unpack it")
        if opener and _is_visible((member := PurePosixPath(name)).parts):
            label = f"{path}/{quoted(str(member))[1:-1]}"
            files[member] = File(member, label, size, min(size, 16 * packed), opener, True)
    return _programs([*files.values()]), [*files.values()]


def _members(path: Path, stack: contextlib.ExitStack) -> Iterator[tuple[str, int, Any]]:
    """Only deflate is read, since bzip2 and xz can expand without bound."""
    head = on_disk(path).head()
    if re.match(_ZIP, head):
        archive = stack.enter_context(zipfile.ZipFile(path))
        for info in archive.infolist():
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise RefusalError("is compressed in a way that is not read; unpack it")
            name = info.filename.replace("\\", "/")
            yield name, info.file_size, functools.partial(archive.open, info)
        return
    tar = stack.enter_context(tarfile.open(path, "r:gz" if re.match(_GZIP, head) else "r:"))  # noqa: SIM115
    for member in tar:
        opener = functools.partial(tar.extractfile, member) if member.isfile() else None
        yield member.name, member.size, opener


def _is_visible(parts: tuple[str, ...]) -> bool:
    """A Mac adds a `._` twin to each file, and tools keep old copies in hidden folders."""
    is_hidden = any(re.match(r"\.[^.]|__MACOSX$", part) for part in parts[:-1])
    return bool(parts) and not (is_hidden or parts[-1].startswith("._"))


def _programs(files: list[File], certain: bool = False) -> list[File]:
    """A model's folder often has other JSON files. One that the user named is `certain`."""
    weights = {file.prefix for file in files if file.suffix == ".pdiparams"}
    pdmodels = {file.prefix for file in files if file.suffix == ".pdmodel"}

    def is_program(file: File) -> bool:
        if file.path.name == "model":
            return file.prefix in weights
        if file.suffix != ".json":
            return file.suffix == ".pdmodel"
        is_likely = (certain or file.prefix in weights) and file.prefix not in pdmodels
        return is_likely or b'"base_code"' in file.head()

    programs = list(filter(is_program, files))
    # A folder often keeps Paddle 1's files beside those that were made from them.
    return [file for file in programs if not file.is_of_paddle_1] or programs
