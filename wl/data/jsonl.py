"""Writing rows as JSON Lines."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from wl.data.records import CORRECTION_KEYS
from wl.schema.rows import Hypothesis, Row
from wl.storage.files import replacing


def to_record(row: Row, folder: Path, **added: str | None) -> dict[str, Any]:
    """The row as it is written in a file that lies in `folder`, with any `added` keys of wl's."""
    fields = {
        "id": row.id,
        "audio": row.audio and _portable_path(row.audio, folder),
        "start": row.start,
        "end": row.end,
        "speaker": row.speaker,
        "text": row.text,
        "hypotheses": _entries(row.hypotheses),
        "reference_removed": row.reference_removed,
        "encoder_hypotheses": _entries(row.encoder_hypotheses),
        "corrected": row.corrected,
        "source": row.source,
        "confidence": row.confidence,
        "parts": row.parts or None,
        **added,
    }
    record = {key: value for key, value in fields.items() if value is not None}
    taken = {*record, *(CORRECTION_KEYS if row.corrected is not None else ())}
    for key, value in row.extra.items():
        name = key
        while name in taken or (name != key and name in row.extra):  # the user's column steps aside for ours
            name = f"input_{name}"
        record[name] = value
    return record


def dump_row(row: Row, folder: Path) -> str:
    return json.dumps(to_record(row, folder), ensure_ascii=False) + "\n"


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    """Write all of `rows` to `path`, or leave it as it was."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(dump_row(row, path.parent) for row in rows)


def _entries(hypotheses: tuple[Hypothesis, ...]) -> list[dict[str, Any]] | None:
    entries = [
        {"text": text} if logprob is None else {"text": text, "logprob": logprob} for text, logprob in hypotheses
    ]
    return entries or None


def _portable_path(audio: Path, folder: Path) -> str:
    """Audio inside the folder moves with it."""
    audio = audio.absolute()
    for base in (folder.absolute(), folder.resolve()):
        if audio.is_relative_to(base):
            return audio.relative_to(base).as_posix()
    return str(audio)
