"""Every kind of input in, rows out."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from wl.data import hub_datasets, toolkit_lists
from wl.data.folders import AUDIO_SUFFIXES, audio_records, kaldi_records, visible_files
from wl.data.json_records import array_records, line_records
from wl.data.lines import numbered_lines
from wl.data.records import Located, checked_text, to_rows
from wl.data.tables import SUFFIX_SEPARATORS, table_records
from wl.schema.errors import WlError
from wl.schema.rows import Row
from wl.storage.files import read_record

DATASET_RECORD = "dataset.json"
DATASET_ROWS = "nbest.jsonl"
FOLDER_LISTINGS = (DATASET_RECORD, DATASET_ROWS, "wav.scp", "metadata.jsonl", "metadata.csv")
FILE_SUFFIXES = {".jsonl", ".json", ".csv", ".tsv", ".txt", ".parquet", *AUDIO_SUFFIXES}


def iter_rows(path: Path) -> Iterator[Row]:
    """Stream the rows of a JSON Lines, JSON, CSV or TSV file, of a dataset folder, or of Kaldi's or ESPnet's lists."""
    if path.is_dir():
        if toolkit_lists.list_files(path):
            return to_rows(toolkit_lists.folder_records(path), path, path)
        path = _dataset_rows(path)
    return to_rows(_file_records(path), path, path.parent)


def read_rows(path: Path | str) -> list[Row]:
    return list(iter_rows(Path(path)))


def holds_lists(source: Path | str) -> bool:
    """Whether it is a dataset or an n-best file, and not audio that has yet to be recognised."""
    path = Path(source)
    if path.is_dir():
        return (
            (path / DATASET_RECORD).exists() or (path / DATASET_ROWS).exists() or bool(toolkit_lists.list_files(path))
        )
    if not path.exists() or path.name == "wav.scp" or path.suffix.lower() in (".parquet", *AUDIO_SUFFIXES):
        return False
    return any(row.hypotheses or not row.audio for row in islice(iter_rows(path), 1))


def read_clips(source: str, audio_folder: Path, split: str | None = None) -> list[Row]:
    """Read rows that all have audio, from a manifest, a Kaldi folder, a folder of audio, Parquet or the hub.

    Audio that is embedded in a dataset is written under `audio_folder`.
    """
    clips = []
    for row in _source_rows(source, audio_folder, split):
        if row.audio is None:
            cause = "audio is a URL, and only local files are opened" if "audio" in row.extra else "no `audio` given"
            raise WlError(f"{source}, id {row.id}: {cause}")
        clips.append(row)
    return clips


def join_lists(clips: Iterable[Row], path: Path) -> list[Row]:
    """Give each clip the hypotheses that an n-best file holds under its id, whatever the file's order."""
    lists = {row.id: row for row in iter_rows(path)}
    joined = []
    for clip in clips:
        if (listed := lists.get(clip.id)) is None or not listed.hypotheses:
            raise WlError(f"{path}: no hypotheses for id {clip.id}")
        joined.append(replace(clip, hypotheses=listed.hypotheses, text=listed.text if clip.text is None else clip.text))
    return joined


def read_sentences(path: Path) -> list[str]:
    """Read one sentence a line, without the blank lines."""
    sentences = []
    for number, line in numbered_lines(path):
        try:
            sentences.append(" ".join(checked_text(line, "the sentence").split()))
        except ValueError as error:
            raise WlError(f"{path}, line {number}: {error}") from None
    if not sentences:
        raise WlError(f"{path}: holds no sentences")
    return sentences


def require_file(path: Path) -> None:
    if not path.is_file():
        raise WlError(f"{path}: {'not a regular file' if path.exists() else 'no such file or folder'}")


def _source_rows(source: str, audio_folder: Path, split: str | None) -> Iterator[Row]:
    path = Path(source)
    if not path.exists():
        records = hub_datasets.hub_records(_hub_id(source), split)
        return to_rows(hub_datasets.unpacked(records, audio_folder), source, Path())
    folder = path if path.is_dir() else path.parent
    listing = next((path / name for name in FOLDER_LISTINGS if (path / name).exists()), path)
    if listing.suffix.lower() == ".parquet" or (listing.is_dir() and visible_files(listing, {".parquet"})):
        records = hub_datasets.parquet_records(hub_datasets.parquet_files(listing, split))
        return to_rows(hub_datasets.unpacked(records, audio_folder), path, folder)
    if split is not None:
        raise WlError(f"{source}: only hub and Parquet datasets have splits; leave out --split")
    if listing.name == "wav.scp":
        return to_rows(kaldi_records(folder), folder, folder)
    if listing.is_dir():
        return to_rows(audio_records(folder), folder, folder)
    if listing.suffix.lower() in AUDIO_SUFFIXES:
        return to_rows([(path.name, {"audio": path.name})], path, folder)
    return iter_rows(folder if listing.name == DATASET_RECORD else listing)


def _hub_id(source: str) -> re.Match[str]:
    """A mistyped path should not be sent to the hub."""
    path, match = Path(source), hub_datasets.HUB_ID.fullmatch(source)
    if not match or path.parent.exists() or path.suffix.lower() in FILE_SUFFIXES:
        raise WlError(f"{source}: no such file or folder")
    return match


def _dataset_rows(folder: Path) -> Path:
    begun = (folder / DATASET_RECORD).exists()
    if begun:
        read_record(folder / DATASET_RECORD)
    if (folder / DATASET_ROWS).exists():
        return folder / DATASET_ROWS
    if begun:
        raise WlError(f"{folder} is unfinished: run the same `wl nbest` command again to complete it")
    raise WlError(
        f"{folder} has no {DATASET_ROWS}: give a file of rows, a folder made by `wl nbest`, "
        "or one of Kaldi's or ESPnet's n-best lists"
    )


def _file_records(path: Path) -> Iterable[Located]:
    """The content decides, since NeMo's .json files hold lines and HyPoradise's hold an array."""
    require_file(path)
    with path.open("rb") as file:
        opening = file.read(4096).removeprefix(BOM_UTF8).lstrip()[:1]
    if path.suffix.lower() in SUFFIX_SEPARATORS:
        return table_records(path)
    if opening == b"[":
        return array_records(path)
    if opening in (b"{", b"") or path.suffix.lower() in (".jsonl", ".json"):
        return line_records(path)
    if toolkit_lists.opens_as_kaldi_lists(path):
        return toolkit_lists.vetted_kaldi_list_records(path)
    return table_records(path)
