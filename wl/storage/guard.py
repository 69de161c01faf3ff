"""The check behind every output option: a slip of the shell, as in `--html *.jsonl`, must not cost a user a file."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from hashlib import file_digest
from pathlib import Path
from typing import NamedTuple

from wl.schema.errors import WlError
from wl.storage.files import PARTIAL_SUFFIX, read_record, write_record

OPENING_BYTES = 64 * 1024


class OutputKind(NamedTuple):
    name: str  # as in "it is not a report page"
    recognises: Callable[[Path], bool]  # whether wl wrote this file, as output of this kind


def opens_with(pattern: str) -> Callable[[Path], bool]:
    """Recognise a file by its first lines, so that it can be moved and needs no record beside it."""

    def recognises(path: Path) -> bool:
        with path.open("rb") as file:
            return re.match(pattern.encode(), file.read(OPENING_BYTES), re.DOTALL) is not None

    return recognises


def is_recorded(path: Path, record: Path) -> bool:
    """Recognise a file by a record of digests, where nothing in it tells it from a user's own."""
    return _digest(path) in _recorded(record)


def record_digests(paths: Iterable[Path], record: Path) -> None:
    """Call it before the files take their places, so that a crash leaves none that a rerun would refuse."""
    write_record(record, {"sha256": sorted({*_recorded(record), *map(_digest, paths)})})


def check_output(path: Path, kind: OutputKind, taken: Iterable[Path | str | None] = ()) -> None:
    """Refuse `path` unless it is new, empty, or wl's own output of this `kind`. `taken`: the command's other paths."""
    _check_place(path, taken)
    if not os.path.lexists(path):
        return
    if not path.is_file():
        raise WlError(f"{path} exists and is not a file; choose another name")
    if path.stat().st_size and not kind.recognises(path):
        raise WlError(f"{path} exists and is not {kind.name} as wl wrote it; choose another name, or delete it first")


@contextmanager
def replacing_folder(folder: Path, record_name: str, taken: Iterable[Path | str | None] = ()) -> Iterator[Path]:
    """Yield a scratch folder, whose files then take the place of wl's earlier ones. Hidden files, as of git, stay."""
    _check_place(folder, taken)
    if os.path.lexists(folder) and not folder.is_dir():
        raise WlError(f"{folder} exists and is not a folder; choose another name")
    record, is_new = folder / record_name, not folder.exists()
    earlier = [entry for entry in folder.glob("*") if not entry.name.startswith(".")]
    for path in _files(earlier):
        if path.is_symlink() or not path.is_file() or not record.exists() or not is_recorded(path, record):
            raise WlError(f"{path} is not as wl wrote it; choose a new or empty folder")
    scratch = folder / PARTIAL_SUFFIX
    shutil.rmtree(scratch, ignore_errors=True)
    (content := scratch / "new").mkdir(parents=True)
    try:
        yield content
        record_digests(_files(content.iterdir()), record)
        for entry in earlier:
            entry.rename(scratch / f"old-{entry.name}")
        # With its config last, nothing can load a model before it is whole.
        for entry in sorted(content.iterdir(), key=lambda entry: entry.name.endswith("config.json")):
            entry.rename(folder / entry.name)
    finally:
        shutil.rmtree(scratch)
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def _check_place(path: Path, taken: Iterable[Path | str | None]) -> None:
    if any(os.path.realpath(other) == os.path.realpath(path) for other in taken if other):
        raise WlError(f"{path} is the input, or another output; choose another name")
    if not (parent := next(filter(os.path.lexists, path.absolute().parents), path)).is_dir():
        raise WlError(f"cannot write {path}: {parent} is not a folder")


def _files(entries: Iterable[Path]) -> Iterator[Path]:
    for entry in entries:
        yield from _files(entry.iterdir()) if entry.is_dir() and not entry.is_symlink() else [entry]


def _recorded(record: Path) -> list[str]:
    return read_record(record).get("sha256", []) if record.exists() else []


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


# wl/data/hyporadise.py writes one row a line, id first. The published files are indented.
HYPORADISE_EXPORT = OutputKind("an n-best export", opens_with(r'\[\n\{"id": "[^\n]*", "input": \['))
