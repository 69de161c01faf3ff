"""What was said in a recording, and when."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from wl.data.transcripts import joined_lines


class Format(StrEnum):
    TXT = "txt"
    JSON = "json"
    SRT = "srt"
    VTT = "vtt"


class Channels(StrEnum):
    MIX = "mix"
    SPLIT = "split"  # one speaker a channel


class Word(NamedTuple):
    text: str  # with the space before it, if it has one: Chinese, Japanese and Thai have none
    start: float
    end: float


@dataclass(frozen=True)
class Segment:
    """The speech between two cuts. Times are seconds into the recording."""

    start: float
    end: float
    language: str
    first_pass: str
    corrected: str | None = None  # this and the next two are None without a run
    source: str | None = None
    confidence: float | None = None
    words: tuple[Word, ...] = ()  # of `text`; filled when word times are asked for
    channel: int | None = None  # from 0, when the channels were transcribed apart

    @property
    def text(self) -> str:
        return self.first_pass if self.corrected is None else self.corrected


@dataclass(frozen=True)
class Transcript:
    audio: Path | None  # None unless it was given as a path
    duration: float
    asr: str  # the first pass's model
    segments: tuple[Segment, ...]  # in the order of their starts
    lost: tuple[tuple[float, float | None], ...] = ()  # stretches that could not be decoded; None is an unknown end

    @property
    def text(self) -> str:
        return joined_lines(segment.text for segment in self.segments if segment.text)
