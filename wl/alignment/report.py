"""What alignment kept of a recording, what it left out, and where."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from wl.alignment.matching import Passage
from wl.alignment.script import Script
from wl.data.transcripts import joined_lines
from wl.schema.rows import Row
from wl.storage.files import replacing
from wl.storage.guard import OutputKind, opens_with

PLACES_NAMED = 3


class Omission(NamedTuple):
    """What lies between two clips."""

    recording: str
    start: float
    end: float
    reason: str
    line: int | None  # of a text file
    subtitle_start: float | None
    transcript: str
    heard: str


LEFT_OUT_TABLE = OutputKind("a table of what was left out", opens_with("\ufeff" + ",".join(Omission._fields)))


@dataclass(frozen=True)
class Alignment:
    clips: list[Row]
    omissions: list[Omission]
    summary: str

    @classmethod
    def of(cls, row: Row, script: Script, passages: Sequence[Passage]) -> Alignment:
        kept = [passage for passage in passages if passage.is_clip]
        omissions = list(_omissions(row, script, passages))
        words = sum(passage.last - passage.first for passage in kept)
        summary = (
            f"{row.id}: {len(kept):,} clips hold {words:,} of {len(script.words):,} words, "
            f"and {_clock(_speech_seconds(kept))} of {_clock(_speech_seconds(passages))} of speech"
        )
        largest = sorted(omissions, key=lambda each: -max(len(each.transcript), len(each.heard)))[:PLACES_NAMED]
        if places := ", ".join(f"{_clock(each.start)} ({each.reason})" for each in sorted(largest, key=lambda e: e[1])):
            more = len(omissions) - len(largest)
            summary += f". Left out at {places}" + (f" and in {more:,} more places" if more else "")
        return cls([_clip(row, script, passage) for passage in kept], omissions, summary)


def write_omissions(path: Path, alignments: Sequence[Alignment]) -> None:
    # Spreadsheets need the byte-order mark to read it as UTF-8.
    with replacing(path) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([Omission._fields, *(row for each in alignments for row in each.omissions)])


def _clip(row: Row, script: Script, passage: Passage) -> Row:
    """Without a better name, the recording counts as the speaker, so that it is not split between train and dev."""
    label, *others = {cue.speaker for cue in script.cues[passage.first : passage.last]}
    return replace(
        row,
        id=f"{row.id}-{passage.start * 1000:08.0f}",
        start=passage.start,
        end=passage.end,
        speaker=row.speaker or (f"{row.id}/{label}" if label and not others else row.id),
        text=script.text(passage.first, passage.last),
        extra={key: value for key, value in row.extra.items() if key not in ("duration", "dur")},
    )


def _omissions(row: Row, script: Script, passages: Sequence[Passage]) -> Iterator[Omission]:
    time, position = row.start or 0.0, 0
    dropped: list[Passage] = []
    for passage in [*passages, None]:
        if passage and not passage.is_clip:
            dropped.append(passage)
            continue
        written = script.text(position, passage.first if passage else len(script.words))
        heard = joined_lines(match.heard for each in dropped for match in each.matches if match.heard)
        if written or heard:
            start, end = (dropped[0].start, dropped[-1].end) if dropped else (time, passage.start if passage else time)
            reason = "not matched" if written and heard else "not spoken" if written else "not in the transcript"
            line, shown = script.cues[position][1:3] if written else (None, None)
            yield Omission(row.id, start, end, reason, line, shown, written, heard)
        if passage:
            time, position, dropped = passage.end, passage.last, []


def _speech_seconds(passages: Sequence[Passage]) -> float:
    return sum(match.stretch.speech_seconds for passage in passages for match in passage.matches)


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=int(seconds)))
