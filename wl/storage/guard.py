"""The check behind every output option: a slip of the shell, as in `--html *.jsonl`, must not cost a user a file."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from wl.schema.errors import WlError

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


def check_output(path: Path, kind: OutputKind, taken: Iterable[Path | str | None] = ()) -> None:
    """Refuse `path` unless it is new, empty, or wl's own output of this `kind`. `taken`: the command's other paths."""
    if any(os.path.realpath(other) == os.path.realpath(path) for other in taken if other):
        raise WlError(f"{path} is the input, or another output; choose another name")
    if not os.path.lexists(path):
        if not (parent := next(filter(os.path.lexists, path.absolute().parents))).is_dir():
            raise WlError(f"cannot write {path}: {parent} is not a folder")
    elif not path.is_file():
        raise WlError(f"{path} exists and is not a file; choose another name")
    elif path.stat().st_size and not kind.recognises(path):
        raise WlError(f"{path} exists and is not {kind.name} as wl wrote it; choose another name, or delete it first")


# wl/data/hyporadise.py writes one row a line, id first. The published files are indented.
HYPORADISE_EXPORT = OutputKind("an n-best export", opens_with(r'\[\n\{"id": "[^\n]*", "input": \['))
