"""The first pass's results in a dataset's chunks, found by their audio, so that a changed manifest can use them again.

A chunk is a file of rows and a shard of features. The shard's notes say what each row was made from.
"""

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from wl.data.audio import file_digest
from wl.data.features import read_features
from wl.data.records import to_rows
from wl.data.tensors import read_notes
from wl.schema.errors import WlError
from wl.schema.languages import language_code
from wl.schema.rows import Row
from wl.scoring.normalize import basic
from wl.storage.chunks import chunk_files, digest

SHARD_SUFFIX = ".safetensors"
STAMP_BYTES = 65_536


class Origin(NamedTuple):
    """Digests of all that decides a row's lists and features, apart from the dataset's settings."""

    audio: str | None  # None when the file cannot be read
    choices: str  # the times, the channel, the language, and any reference that is to be removed

    def __str__(self) -> str:
        return f"{self.audio} {self.choices}"

    @property
    def notes(self) -> tuple[str, str]:
        """As a dataset noted it that knew a large file by samples alone, and as it is noted now. The last wins."""
        return f"{str(self.audio).partition('-')[0]} {self.choices}", str(self)


class Saved(NamedTuple):
    """Where one row's result lies. Only this stays in memory."""

    id: str
    chunk: Path
    offset: int
    note: Any  # its origin as a string, or in a chunk that predates origins, its `audio_stamp`

    def row(self) -> Row:
        with self.chunk.open("rb") as file:
            file.seek(self.offset)
            return next(to_rows([(f"id {self.id}", json.loads(file.readline()))], self.chunk, self.chunk.parent))

    def features(self) -> Tensor:
        return read_features(self.chunk.with_suffix(SHARD_SUFFIX), self.id)


class Recognitions:
    """The results that `folder` holds for `rows`."""

    def __init__(self, folder: Path, rows: Sequence[Row], remove_reference: bool) -> None:
        self.folder, self._rows, self._remove_reference = folder, rows, remove_reference
        audio_digest = cache(_digest_if_readable)
        self._origins = {row.id: Origin(audio_digest(row.audio), self._choices(row)) for row in rows}
        self.survey()

    def note(self, row: Row) -> str:
        """What to save with this row's result."""
        found = self.found.get(row.id)
        return found.note if found and not self.is_readable(row) else str(self._origins[row.id])

    def is_readable(self, row: Row) -> bool:
        return self._origins[row.id].audio is not None

    def survey(self) -> None:
        """Set `found`, each row's result by id, and `settled`, those that lie in chunks with no other results."""
        chunks = {path: list(_saved_in(path)) for path in chunk_files(self.folder)}
        self.count = sum(map(len, chunks.values()))
        rows = {row.id: row for row in self._rows}
        by_origin = {saved.note: saved for held in chunks.values() for saved in held if isinstance(saved.note, str)}
        self.found = {id: by_origin[note] for id in rows for note in self._origins[id].notes if note in by_origin}
        self.settled: dict[str, Saved] = {}
        for held in chunks.values():
            current = {saved.id: saved for saved in held if saved.id in rows and self._fits(saved, rows[saved.id])}
            self.found |= current
            if len(current) == len(held) and self.settled.keys().isdisjoint(current):
                self.settled |= current
        self.found |= self.settled

    def discard_the_rest(self) -> None:
        """Features are looked up by id in every shard, so none may stay that has an id's former audio."""
        kept = {saved.chunk.stem for saved in self.settled.values()}
        for path in [*chunk_files(self.folder), *self.folder.glob(f"*{SHARD_SUFFIX}")]:
            if path.stem not in kept:
                path.unlink()

    def _choices(self, row: Row) -> str:
        removed = basic(row.text) if self._remove_reference and row.text is not None else None
        return digest([row.start or 0.0, row.end, row.channel, language_code(row.language), removed])

    def _fits(self, saved: Saved, row: Row) -> bool:
        """Audio that is out of reach, as on a disk that is not mounted, is taken to be as it was."""
        origin = audio, choices = self._origins[row.id]
        if isinstance(saved.note, str):
            return saved.note in origin.notes or (audio is None and saved.note.endswith(choices))
        before = saved.row()
        if not language_code(row.language):  # the saved one was detected
            before.extra.pop("language", None)
        return self._choices(before) == choices and (audio is None or saved.note == audio_stamp(row))


def audio_stamp(row: Row) -> list[int]:
    """Enough to notice that a file was replaced, though not to tell it from all others."""
    assert row.audio is not None
    size = row.audio.stat().st_size
    with row.audio.open("rb") as file:
        file.seek(max(0, (size - STAMP_BYTES) // 2))
        return [size, zlib.crc32(file.read(STAMP_BYTES))]


def _digest_if_readable(path: Path | None) -> str | None:
    with suppress(WlError):
        return file_digest(path) if path else None
    return None


def _saved_in(chunk: Path) -> Iterator[Saved]:
    notes: Mapping[str, Any] = read_notes(chunk.with_suffix(SHARD_SUFFIX))
    offset = 0
    with chunk.open("rb") as file:
        for (id, note), line in zip(notes.items(), file, strict=False):  # the two are written in the same order
            yield Saved(id, chunk, offset, note)
            offset += len(line)
