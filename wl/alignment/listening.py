"""The costly half of alignment: finding a recording's pauses, and recognising its stretches. Both are saved as they go.

Neither depends on the transcript, so an edited transcript is matched again almost for nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from wl.alignment.stretches import Stretch
from wl.asr.first_pass import FirstPass
from wl.asr.settings import NbestSettings
from wl.asr.survey import survey_languages
from wl.asr.voice_activity import VoiceActivity
from wl.data.audio import SAMPLE_RATE, file_digest, read_ahead, stream_row
from wl.runtime import ranks
from wl.runtime.progress import Advance, notify
from wl.schema.errors import WlError
from wl.schema.languages import language_code
from wl.schema.rows import Row
from wl.storage.chunks import Chunk, chunk_files, digest, rows_in, unsaved_chunks, work_through
from wl.storage.files import read_record, write_record
from wl.transcription.pieces import NARROW_MARGIN, cut_at_pauses
from wl.transcription.transcriber import PIECES_AT_ONCE

PIECES_FILE = "pieces.json"


@dataclass(frozen=True)
class CutRecording:
    row: Row
    folder: Path  # of its saved work, named after its audio
    seconds: float
    pieces: list[Stretch]

    @classmethod
    def open(cls, row: Row, work: Path) -> CutRecording:
        assert row.audio is not None
        folder = work / digest([file_digest(row.audio), row.start, row.end, row.channel])
        with ranks.first_rank_first():
            if not (folder / PIECES_FILE).exists():
                write_record(folder / PIECES_FILE, _cut(row))
        saved = read_record(folder / PIECES_FILE)
        pieces = [
            Stretch(start, end, tuple(map(tuple, speech)), number)
            for number, ((start, end), *speech) in enumerate(saved["pieces"])
        ]
        return cls(row, folder, saved["seconds"], pieces)

    def row_of(self, stretch: Stretch) -> Row:
        given = {"language": self.row.language, "channel": self.row.channel}
        extra = {key: value for key, value in given.items() if value is not None}
        return Row(f"{stretch.start}-{stretch.end}", self.row.audio, stretch.start, stretch.end, extra=extra)


class Listener:
    """Whisper is loaded only once there is something new to hear."""

    def __init__(self, settings: NbestSettings, recordings: Sequence[CutRecording]) -> None:
        self._settings, self._recordings = settings, recordings

    def listen(self, recording: CutRecording, stretches: Sequence[Stretch]) -> list[list[str]]:
        language = language_code(recording.row.language) or self._settings.language
        folder = recording.folder / digest([self._settings.asr, language])
        rows = list(map(recording.row_of, stretches))
        saved = {row.id for row in rows_in(chunk_files(folder))}
        chunks = unsaved_chunks(rows, folder, {row.id: None for row in rows if row.id not in saved}, PIECES_AT_ONCE)
        work_through(chunks, self._recognise, f"Aligning {recording.row.id}", "pieces")
        heard = {row.id: [each.text for each in row.hypotheses] for row in rows_in(chunk_files(folder))}
        return [heard[row.id] for row in rows]

    def _recognise(self, chunks: Sequence[Chunk], advance: Advance) -> Iterator[list[Row]]:
        for (_, rows), clips in zip(chunks, read_ahead([rows for _, rows in chunks]), strict=True):
            audio = list(map(_or_silence, clips))
            results = self._first_pass.recognise(audio, language_code(rows[0].language), advance, self._languages)
            yield [replace(row, hypotheses=result.hypotheses) for row, result in zip(rows, results, strict=True)]

    @cached_property
    def _first_pass(self) -> FirstPass:
        return FirstPass(self._settings)

    @cached_property
    def _languages(self) -> Sequence[str]:
        rows = [recording.row_of(piece) for recording in self._recordings for piece in recording.pieces]
        return survey_languages(self._first_pass, rows, ())


def _or_silence(clip: np.ndarray | WlError) -> np.ndarray:
    """What cannot be read as a clip is of no use as one, and as silence it matches nothing."""
    if isinstance(clip, WlError):
        notify(f"{clip}; that stretch is left out")
        return np.zeros(1, np.float32)
    return clip


def _cut(row: Row) -> dict[str, Any]:
    """A piece is saved as its start and end, and then those of its stretches of speech."""
    record: dict[str, Any] = {"seconds": 0.0, "pieces": []}

    def counted(samples: np.ndarray) -> np.ndarray:
        record["seconds"] += len(samples) / SAMPLE_RATE
        return samples

    for piece in cut_at_pauses(VoiceActivity().rate(map(counted, stream_row(row))), NARROW_MARGIN):
        times = np.array([(piece.start, piece.start + len(piece.samples) / SAMPLE_RATE), *piece.speech])
        record["pieces"].append((times + (row.start or 0)).round(3).tolist())
    return record
