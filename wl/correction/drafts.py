"""`wl correct --to-transcribe`: a manifest of doubtful rows, for someone to put right and train on."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from wl.data.table_output import write_by_suffix
from wl.runtime.progress import notify
from wl.schema.errors import WlError
from wl.schema.rows import Row
from wl.scoring.doubt import worth_transcribing
from wl.storage.guard import OutputKind, check_output, is_recorded, record_digests


def check_drafts(path: Path, taken: Iterable[Path | str]) -> None:
    """Once it has been edited, it holds someone's work."""
    check_output(path, OutputKind("a list of drafts", partial(is_recorded, record=_record(path))), taken)


def write_drafts(path: Path, rows: Iterable[Row], count: int) -> None:
    drafts = list(map(_draft, worth_transcribing(row for row in rows if row.text is None)[:count]))
    if not drafts:
        raise WlError(f"every row has a reference already, so there is none to list in {path}")
    write_by_suffix(path, lambda: drafts)
    record_digests([path], _record(path))
    notify(f"{path} has the {len(drafts):,} rows most worth transcribing: correct their `text`, then train on it")


def _draft(row: Row) -> Row:
    draft = Row(row.id, row.audio, row.start, row.end, row.speaker, row.corrected, extra=row.extra)
    return draft if row.audio else replace(draft, hypotheses=row.hypotheses)


def _record(path: Path) -> Path:
    return path.with_name(f".{path.name}.json")
