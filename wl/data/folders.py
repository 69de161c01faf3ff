"""The records of a Kaldi data folder, and of a plain folder of audio."""

import glob
from collections.abc import Iterator
from pathlib import Path

from wl.data.kaldi_commands import read_command
from wl.data.lines import numbered_lines
from wl.data.records import Located, Record
from wl.data.transcripts import SUBTITLE_FORMATS, TranscriptFinder, read_transcript
from wl.schema.errors import WlError
from wl.schema.limits import MAX_TEXT_CHARACTERS

AUDIO_SUFFIXES = {
    *(".aac", ".aif", ".aiff", ".amr", ".au", ".caf", ".flac", ".m4a", ".m4b", ".mka", ".mp3", ".oga", ".ogg"),
    *(".opus", ".sph", ".w64", ".wav", ".wma", ".wv"),
    *(".3gp", ".avi", ".flv", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"),
}


def visible_files(folder: Path, suffixes: set[str]) -> list[Path]:
    """The files at any depth, in order, without the hidden ones that macOS and editors leave."""
    names = glob.iglob("**/*", root_dir=folder, recursive=True)  # noqa: PTH207 (rglob skips linked folders)
    paths = (folder / name for name in names)
    return sorted(path for path in paths if path.suffix.lower() in suffixes and not path.is_dir())


def audio_files(folder: Path) -> list[Path]:
    if not (paths := visible_files(folder, AUDIO_SUFFIXES)):
        raise WlError(f"{folder}: holds no audio files, wav.scp or Parquet files")
    return paths


def audio_records(folder: Path) -> Iterator[Located]:
    """One record a file, with the text of the transcript beside it."""
    transcripts = TranscriptFinder()
    for path in audio_files(folder):
        record = {"audio": path.relative_to(folder).as_posix()}
        transcript = transcripts.beside(path)
        # Many hours of text do not fit a row. The aligner reads them from their file.
        if transcript and len(text := reference_in(transcript)) <= MAX_TEXT_CHARACTERS:
            record["text"] = text
        yield record["audio"], record


def reference_in(transcript: Path) -> str:
    """A text file is taken as written, since a clip's few words cannot show what is a speaker's label."""
    if transcript.suffix.lower() in SUBTITLE_FORMATS:
        return read_transcript(transcript)
    return " ".join(line for _, line in numbered_lines(transcript))


def kaldi_records(folder: Path) -> Iterator[Located]:
    """Join wav.scp, segments, text and utt2spk by id, whatever order each is in."""
    recordings = {
        key: _recording(value, folder, number) for key, (number, value) in read_keyed(folder / "wav.scp").items()
    }
    listing = "segments" if (folder / "segments").exists() else "wav.scp"
    records: dict[str, tuple[str, Record]] = {}
    for key, (number, value) in read_keyed(folder / listing).items():
        place = f"{listing} line {number}"
        clip = _segment(value, recordings, f"{folder}, {place}") if listing == "segments" else recordings[key]
        records[key] = place, {"id": key, **clip}
    for name, field in (("text", "text"), ("utt2spk", "speaker")):
        if (folder / name).exists():
            for key, (number, value) in read_keyed(folder / name).items():
                if key not in records:
                    raise WlError(f"{folder / name}, line {number}: id {key!r} is not in {listing}")
                records[key][1][field] = value
    yield from records.values()


def read_keyed(path: Path) -> dict[str, tuple[int, str]]:
    """Read lines of `ID VALUE` as each id's line number and value."""
    entries: dict[str, tuple[int, str]] = {}
    for number, line in numbered_lines(path):
        key, *value = line.split(maxsplit=1)
        if key in entries:
            raise WlError(f"{path}, line {number}: duplicate id {key!r}, first seen at line {entries[key][0]}")
        entries[key] = number, "".join(value)
    return entries


def _recording(value: str, folder: Path, number: int) -> Record:
    try:
        record = read_command(value) if value.endswith("|") else {"audio": value}
    except ValueError as error:
        raise WlError(
            f"{folder / 'wav.scp'}, line {number}: a piped command, which wl never runs and cannot read ({error}); "
            "give the audio file's own path, or use a manifest with `channel` to choose one side of a call"
        ) from None
    # Kaldi's relative paths start from the recipe's folder, which is usually two above data/train.
    paths = (base / record["audio"] for base in (folder, Path.cwd(), *folder.absolute().parents[:2]))
    return record | {"audio": next((str(path.absolute()) for path in paths if path.is_file()), record["audio"])}


def _segment(value: str, recordings: dict[str, Record], place: str) -> Record:
    fields = value.split()
    if len(fields) != 3:
        raise WlError(f"{place}: expected UTTERANCE RECORDING START END")
    recording, start, end = fields
    if recording not in recordings:
        raise WlError(f"{place}: recording {recording!r} is not in wav.scp")
    if "start" in recordings[recording] or "end" in recordings[recording]:
        raise WlError(f"{place}: recording {recording!r} is already cut in wav.scp; give times in one file only")
    return {**recordings[recording], "start": start, "end": None if end in ("-1", "-1.0") else end}
