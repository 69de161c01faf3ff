"""Long recordings, each with the cues of its transcript."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from wl.data.audio import is_too_long
from wl.data.folders import audio_files, reference_in
from wl.data.transcripts import TRANSCRIPT_SUFFIXES, Cue, TranscriptFinder, read_cues, text_cues
from wl.schema.errors import WlError
from wl.schema.rows import Row
from wl.transcription.outputs import output_stems


class Transcribed(NamedTuple):
    row: Row  # the whole recording, or the part and the channel that the transcript is of
    cues: list[Cue]


def named_recordings(paths: Sequence[Path]) -> tuple[list[Transcribed], list[str]]:
    """The files, and those at any depth in the folders. Also, why any of them cannot be used."""
    files = [file for path in paths for file in (audio_files(path) if path.is_dir() else [path])]
    # `wl align talks/*` names the transcripts too.
    if not (files := [file for file in files if file.suffix.lower() not in TRANSCRIPT_SUFFIXES]):
        raise WlError("give the recordings, not their transcripts; each transcript is found beside its recording")
    recordings, failures, transcripts = [], [], TranscriptFinder()
    for file, name in output_stems(files).items():
        try:
            if not file.exists():
                raise WlError(f"{file}: no such file or folder")
            if (transcript := transcripts.beside(file)) is None:
                raise WlError(f"{file}: has no {file.stem}.txt, .srt or .vtt beside it")
            recordings.append(Transcribed(Row(name, file.parent.resolve() / file.name), read_cues(transcript)))
        except WlError as error:
            failures.append(str(error))
    return recordings, failures


def long_recordings(rows: Iterable[Row]) -> list[Transcribed]:
    """The rows that are too long for a clip and have a transcript, in their `text` or beside their audio."""
    recordings, transcripts = [], TranscriptFinder()
    for row in filter(is_too_long, rows):
        file = transcripts.beside(row.audio) if row.audio and not row.start and row.end is None else None
        # The file has the lines and the times that a reference made from it has lost.
        cues = read_cues(file) if file and row.text in (None, reference_in(file)) else text_cues(row.text or "")
        if cues:
            recordings.append(Transcribed(row, cues))
    return recordings
