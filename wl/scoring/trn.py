"""Transcripts in the trn format of NIST's sclite."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

from wl.data.nist import UNKNOWN_SPEAKER
from wl.schema.rows import Row
from wl.scoring.normalize import normalizer_named
from wl.scoring.report import Report
from wl.scoring.units import units
from wl.scoring.utterance import SYSTEMS, score_row
from wl.storage.files import replacing
from wl.storage.guard import OutputKind, is_recorded, record_digests

RECORD_NAME = ".wl-trn.json"
TRN_FILE = OutputKind("a trn file", lambda path: is_recorded(path, path.parent / RECORD_NAME))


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
        record_digests(partials.values(), folder / RECORD_NAME)


def _label(row: Row) -> str:
    """sclite takes what stands before the first `-` or `_` as the speaker, and allows no spaces or brackets."""
    speaker = quote(row.speaker or UNKNOWN_SPEAKER, safe="").replace("-", "%2D").replace("_", "%5F")
    return f"{speaker}-{quote(row.id, safe='')}"
