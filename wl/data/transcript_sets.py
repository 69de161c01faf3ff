"""One side of a comparison, in any format: a recogniser's transcripts, or the references."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from pydantic_core import from_json

from wl.data import nist
from wl.data.folders import AUDIO_SUFFIXES, read_keyed, visible_files
from wl.data.lines import iter_lines
from wl.data.readers import holds_lists, iter_rows, require_file
from wl.data.records import to_rows
from wl.data.tables import has_header, table_records
from wl.data.transcripts import SUBTITLE_FORMATS, TRANSCRIPT_SUFFIXES, read_transcript, transcript_beside
from wl.schema.errors import WlError
from wl.schema.rows import Row

Source = Path | str | Iterable[Row] | Iterable[str]

RECORDING_SUFFIXES = (*TRANSCRIPT_SUFFIXES, ".json")  # of several files for one recording, the first is read
OPENS_AS_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
WL_MARKS = re.compile(r"\[channel \d+\] ?|\u2060")  # what `wl transcribe` adds to the words


class Layout(Enum):
    NAMED = auto()  # utterances with ids
    ORDERED = auto()  # utterances with none
    LINES = auto()  # of a text file, blank ones too: sentences, or `id text`, or parts of one recording
    RECORDINGS = auto()
    SEGMENTS = auto()  # of recordings, with times
    WORDS = auto()  # likewise


@dataclass(frozen=True)
class TranscriptSet:
    name: str
    layout: Layout
    rows: list[Row]  # a plain transcript is in `text`, whichever side this is
    nist_markup: bool = False  # its texts may hold { alternatives / @ }


def read_set(source: Source, unnamed: str) -> TranscriptSet:
    """`unnamed` is what messages call transcripts that come from no file."""
    if not isinstance(source, Path | str):
        items = list(source)
        rows = [item if isinstance(item, Row) else Row(str(at), text=str(item)) for at, item in enumerate(items, 1)]
        return TranscriptSet(unnamed, Layout.NAMED if rows == items else Layout.ORDERED, rows)
    path = Path(source)
    found = _folder(path) if path.is_dir() else _file(path)
    return replace(found, name=str(path))


def whole_file(path: Path) -> TranscriptSet:
    return TranscriptSet(str(path), Layout.RECORDINGS, [Row(path.stem, text=_spoken(path))])


def _file(path: Path) -> TranscriptSet:
    require_file(path)
    suffix = path.suffix.lower()
    if suffix in AUDIO_SUFFIXES:
        raise WlError(f"{path} is a recording, not a transcript; `wl transcribe` makes one")
    if suffix in SUBTITLE_FORMATS:
        return whole_file(path)
    lines = [line.strip() for line in iter_lines(path)]
    if suffix in (".json", ".jsonl") or OPENS_AS_JSON.match("".join(lines[:20])):
        return _of_rows(path, list(iter_rows(path)))
    if suffix == ".csv" or has_header(path):
        return _of_rows(path, list(to_rows(table_records(path, text_suffices=True), path, path.parent)))
    if form := nist.nist_format(path):
        return _of_nist_files(form, [path])
    return TranscriptSet(str(path), Layout.LINES, [Row(str(at), text=line) for at, line in enumerate(lines, 1)])


def _of_rows(path: Path, rows: list[Row]) -> TranscriptSet:
    if all("segments" in row.extra for row in rows):  # the JSON of `wl transcribe`
        return TranscriptSet(str(path), Layout.RECORDINGS, rows)
    numbered = all(row.id == f"{path.stem}-{at}" for at, row in enumerate(rows, 1))
    return TranscriptSet(str(path), Layout.ORDERED if numbered else Layout.NAMED, rows)


def _of_nist_files(form: str, paths: list[Path]) -> TranscriptSet:
    read, layout = {
        "trn": (nist.trn_rows, Layout.NAMED),
        "stm": (nist.stm_rows, Layout.SEGMENTS),
        "ctm": (nist.ctm_rows, Layout.WORDS),
    }[form]
    return TranscriptSet(str(paths[0]), layout, [row for path in paths for row in read(path)], nist_markup=True)


def _folder(folder: Path) -> TranscriptSet:
    if holds_lists(folder):
        return _of_rows(folder, list(iter_rows(folder)))
    if (folder / "text").is_file():
        return TranscriptSet(str(folder), Layout.NAMED, _kaldi_rows(folder))
    for name in ("metadata.jsonl", "metadata.csv"):
        if (folder / name).exists():
            return _file(folder / name)
    paths = visible_files(folder, {*RECORDING_SUFFIXES, *AUDIO_SUFFIXES, ".stm", ".ctm"})
    for form in ("stm", "ctm"):
        if found := [path for path in paths if path.suffix.lower() == f".{form}"]:
            return _of_nist_files(form, found)
    if not (rows := _recording_rows(folder, paths)):
        raise WlError(f"{folder}: holds no transcripts ({', '.join(RECORDING_SUFFIXES)}, .stm, .ctm or Kaldi's `text`)")
    return TranscriptSet(str(folder), Layout.RECORDINGS, rows)


def _kaldi_rows(folder: Path) -> list[Row]:
    """Without wav.scp, whose commands may be ones that wl cannot read."""
    speakers = read_keyed(folder / "utt2spk") if (folder / "utt2spk").exists() else {}
    return [
        Row(key, text=text, speaker=speakers[key][1] if key in speakers else None)
        for key, (_, text) in read_keyed(folder / "text").items()
    ]


def _recording_rows(folder: Path, paths: list[Path]) -> list[Row]:
    recordings = {path.with_suffix(""): path.absolute() for path in paths if path.suffix.lower() in AUDIO_SUFFIXES}
    texts = [path for path in paths if path.suffix.lower() in RECORDING_SUFFIXES]
    transcripts: dict[Path, Path] = {}
    for path in sorted(texts, key=lambda path: RECORDING_SUFFIXES.index(path.suffix.lower())):
        transcripts.setdefault(path.with_suffix(""), path)
    for stem in [stem for stem in transcripts if stem not in recordings and stem.with_suffix("") in recordings]:
        del transcripts[stem]  # talk.en.srt belongs to talk.mp3, unless that has a better one
        if beside := transcript_beside(recordings[stem.with_suffix("")]):
            transcripts[stem.with_suffix("")] = beside
    return [
        Row(stem.relative_to(folder).as_posix(), recordings.get(stem), text=text)
        for stem, path in sorted(transcripts.items())
        if (text := _spoken(path)) is not None
    ]


def _spoken(path: Path) -> str | None:
    """None for a JSON file of another kind, such as a recording's metadata."""
    if path.suffix.lower() != ".json":
        return WL_MARKS.sub("", read_transcript(path))
    try:
        record = from_json("".join(iter_lines(path)))
    except ValueError as error:
        raise WlError(f"{path}: not one whole JSON object ({error})") from None
    return record["text"] if isinstance(record, dict) and isinstance(record.get("text"), str) else None
