"""Transcripts in the trn format of NIST's sclite."""

from collections.abc import Iterable
from contextlib import ExitStack
from hashlib import file_digest
from pathlib import Path
from urllib.parse import quote

from wl.data.nist import UNKNOWN_SPEAKER
from wl.schema.rows import Row
from wl.scoring.normalize import normalizer_named
from wl.scoring.report import Report
from wl.scoring.units import units
from wl.scoring.utterance import SYSTEMS, score_row
from wl.storage.files import read_record, replacing, write_record
from wl.storage.guard import OutputKind

RECORD_NAME = ".wl-trn.json"  # digests of what wl wrote: nothing in a trn file tells it from a user's own
TRN_FILE = OutputKind("a trn file", lambda path: _digest(path) in _recorded(path.parent))


def trn_paths(folder: Path, systems: Iterable[str] = SYSTEMS) -> dict[str, Path]:
    return {name: folder / f"{name}.trn" for name in ("reference", *systems)}


def write_trn(folder: Path, rows: Iterable[Row], report: Report) -> None:
    """Write `reference.trn` and one file a system, normalised. `report` is that of the same rows."""
    normalize = normalizer_named(report.normalizer)
    with ExitStack() as stack:
        partials = {
            name: stack.enter_context(replacing(path)) for name, path in trn_paths(folder, report.systems).items()
        }
        files = {name: stack.enter_context(path.open("w", encoding="utf-8")) for name, path in partials.items()}
        for row in rows:
            utterance, label = score_row(row, normalize), _label(row)
            for name, file in files.items():
                text = utterance.reference if name == "reference" else utterance.output(name).text
                file.write(f"{' '.join(units(text))} ({label})\n")  # sclite counts what stands between spaces
        for file in files.values():
            file.close()
        # Recorded before they take their places, so a crash leaves no file that a rerun would refuse.
        write_record(folder / RECORD_NAME, {"sha256": sorted({*_recorded(folder), *map(_digest, partials.values())})})


def _label(row: Row) -> str:
    """sclite takes what stands before the first `-` or `_` as the speaker, and allows no spaces or brackets."""
    speaker = quote(row.speaker or UNKNOWN_SPEAKER, safe="").replace("-", "%2D").replace("_", "%5F")
    return f"{speaker}-{quote(row.id, safe='')}"


def _recorded(folder: Path) -> list[str]:
    record = folder / RECORD_NAME
    return read_record(record).get("sha256", []) if record.exists() else []


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
