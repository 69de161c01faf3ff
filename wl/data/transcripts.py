"""The transcript of a whole recording, from a .txt, .srt or .vtt file, as the words that were spoken."""

import html
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import regex

from wl.data.lines import iter_lines
from wl.schema.errors import WlError
from wl.schema.tags import without_tags
from wl.scoring.units import UNSPACED

SUBTITLE_FORMATS = {".srt": "srt", ".vtt": "webvtt"}
TRANSCRIPT_SUFFIXES = (".txt", *SUBTITLE_FORMATS)
FLASH_SECONDS = 0.05  # a cue this short only holds the screen between two others

# Where two lines meet, with letters of a script without spaces on both sides. Punctuation may lie between.
_UNSPACED_JOINT = regex.compile(rf"(?<=[{UNSPACED}][^\w\n]*)\n(?=[^\w\n]*[{UNSPACED}])")
_LANGUAGE_TAG = re.compile(r"[a-zA-Z]{2,3}(?:[-_]\w+)?")
_TIMING = re.compile(r"^(?:\d+:)?(\d+):(\d+)(?:[.,](\d+))? *[-–—]+ ?>.*\n(?=\S)", re.MULTILINE)
_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]+)>")
_MARKUP = re.compile(r"<rt>.*?</rt>|</?[a-zA-Z][^<>]*>|<[\d:.]+>|\{\\[^{}]*\}|[\u200e\u200f\u202a-\u202e\ufeff]")
_TIME = r"\d{1,2}:\d\d(?::\d\d)?(?:[.,]\d+)?"
_TIMES = rf"{_TIME}(?:\s*(?:-+>?|–)\s*{_TIME})?"
# A bare 10:30 may be spoken, so it counts as a stamp only when it has the line to itself.
_TIME_STAMP = re.compile(rf"^{_TIMES}$|^\d+:\d\d:\d\d(?:[.,]\d+)?\s|[(\[]{_TIMES}[)\]]")
_TURN_MARK = re.compile(r"^(?:>>+|[-‐–—]+(?!\d))\s*|(?<=\s)>>+\s*")
_NAME = r"[\p{Lu}\p{Lo}][\p{L}\p{M}\d.'’_-]{0,19}"
_LABEL = regex.compile(rf"^({_NAME}(?: (?:{_NAME}|#?\d+)){{0,3}}) ?(?::(?:\s+|$)|：\s*)")
# A meeting's export puts the name and the time on a line of their own.
_HEADING = regex.compile(rf"^({_NAME}(?: (?:{_NAME}|\d+)){{0,3}})(?:\s\s+|\t){_TIME}$")
_ASIDE = re.compile(r"^[(（][^()（）]*[)）]$")
_CAPTION_ASIDE = regex.compile(r"^[(（][^()（）]*[)）]:?|[(（][^()（）\p{Ll}\p{Lo}\d]{6,}[)）]|[♪♫♬]")


class Cue(NamedTuple):
    """One subtitle, or one line of a text file."""

    text: str
    line: int | None = None  # of a text file, from 1
    start: float | None = None  # seconds
    end: float | None = None
    speaker: str | None = None


def transcript_beside(recording: Path) -> Path | None:
    """For talk.mp3: talk.txt, .srt or .vtt, in that order and in any letter case. Else talk.en.srt or the like."""
    return TranscriptFinder().beside(recording)


class TranscriptFinder:
    """`transcript_beside` for many recordings. Each folder is listed once."""

    def __init__(self) -> None:
        self._listing = cache(_transcripts_in)

    def beside(self, recording: Path) -> Path | None:
        listing = self._listing(recording.parent)
        if exact := listing.get(recording.stem, {}).get("") or listing.get(recording.name, {}).get(""):
            return exact
        tagged = list(listing.get(recording.stem, {}).values())
        if len(tagged) > 1:
            names = ", ".join(sorted(path.name for path in tagged))
            raise WlError(f"{recording}: has several transcripts ({names}); rename the right one to {recording.stem}.*")
        return tagged[0] if tagged else None


def read_cues(path: Path) -> list[Cue]:
    """In spoken order, without markup, time stamps, speaker labels and descriptions of sounds."""
    if path.suffix.lower() in SUBTITLE_FORMATS:
        return _spoken(_subtitles(path), timed=True)
    return text_cues("".join(iter_lines(path)))


def text_cues(text: str) -> list[Cue]:
    """`read_cues` for what a text file would hold."""
    return _spoken([Cue(line.strip(), number) for number, line in enumerate(text.split("\n"), 1)], timed=False)


def read_transcript(path: Path) -> str:
    """All that was spoken, as one line."""
    return joined_lines(cue.text for cue in read_cues(path))


def joined_lines(lines: Iterable[str]) -> str:
    return _UNSPACED_JOINT.sub("", "\n".join(lines)).replace("\n", " ")


def _spoken(written: list[Cue], timed: bool) -> list[Cue]:
    lines = list(_new_lines(written, timed))
    labels = Counter(label[1] for _, _, line in lines if (label := _LABEL.match(line)))
    in_capitals = sum(line.isupper() for _, _, line in lines) > len(lines) / 2
    cues: list[Cue] = []
    speaker = None
    for cue, voice, line in lines:
        label = _LABEL.match(line)
        # "Warning: hot" is speech. A label comes back, is numbered, or stands out in capitals.
        if label and (labels[label[1]] > 1 or label[1][-1].isdigit() or (label[1].isupper() and not in_capitals)):
            voice, line = label[1], line[label.end() :]
        speaker = voice or speaker
        if _ASIDE.match(line) or not any(map(str.isalnum, line)):
            continue
        if cues and cues[-1][1:] == (cue.line, cue.start, cue.end, speaker):
            line = joined_lines([cues.pop().text, line])
        cues.append(cue._replace(text=line, speaker=speaker))
    return cues


def _transcripts_in(folder: Path) -> dict[str, dict[str, Path]]:
    """By stem and then by language tag, which is empty for talk.srt, the file with the preferred suffix."""
    listing: dict[str, dict[str, Path]] = {}
    paths = [path for path in folder.glob("*") if path.suffix.lower() in TRANSCRIPT_SUFFIXES and path.is_file()]
    for path in sorted(paths, key=lambda path: (TRANSCRIPT_SUFFIXES.index(path.suffix.lower()), path)):
        listing.setdefault(path.stem, {}).setdefault("", path)
        stem, _, tag = path.stem.rpartition(".")
        if path.suffix.lower() in SUBTITLE_FORMATS and _LANGUAGE_TAG.fullmatch(tag):
            listing.setdefault(stem, {}).setdefault(tag, path)
    return listing


def _subtitles(path: Path) -> list[Cue]:
    """FFmpeg's demuxers give each cue's times and raw text, in order of time."""
    import av

    # YouTube opens a cue with a line of one space. Any other such line is meant to be blank.
    lines = [line for before, line in pairwise(["", *iter_lines(path)]) if not ("-->" in before and line == " \n")]
    content = "\n".join(map(str.strip, lines)).strip() + "\n"
    with av.open(io.BytesIO(content.encode()), "r", format=SUBTITLE_FORMATS[path.suffix.lower()]) as container:
        found = [(bytes(each).decode(), each.pts or 0, each.duration or 0) for each in container.demux() if each.size]
    # They pass over a faulty cue in silence, and in WebVTT over all that follows it.
    starts = {start % 3_600_000 for _, start, _ in found}
    for timing in _TIMING.finditer(content):
        if (int(timing[1]) * 60 + int(timing[2])) * 1000 + int(timing[3] or 0) not in starts:
            raise WlError(f"{path}: cannot read the subtitle at {timing[0].strip()!r}; mend it, or the lines above it")
    if not found and "-->" not in content and content.strip() and not content.startswith("WEBVTT"):
        raise WlError(f"{path}: holds no subtitles; if it is plain text, rename it to .txt")
    return [Cue(text, None, start / 1000, (start + length) / 1000) for text, start, length in found]


def _new_lines(cues: list[Cue], timed: bool) -> Iterator[tuple[Cue, str | None, str]]:
    """Each line with its cue and any speaker. Live captions roll up, and so show a line again above the next."""
    shown: list[str] = []
    for before, cue in pairwise([Cue(""), *cues]):
        lines = [_without_markup(line, timed) for line in cue.text.splitlines()]
        follows_on = cue.start is not None and cue.start == before.end
        flashes = (cue.end or 0) - (cue.start or 0) < FLASH_SECONDS
        rolled = follows_on and (len(lines) > 1 or flashes) and [text for _, text in lines[:1]] == shown[-1:]
        shown = [text for _, text in lines]
        yield from ((cue, voice, text) for voice, text in lines[rolled:])


def _without_markup(line: str, is_caption: bool) -> tuple[str | None, str]:
    """The speaker that the markup names, if any, and the rest."""
    if heading := _HEADING.match(line):
        return heading[1], ""
    voice = _VOICE.search(line)
    line = " ".join(without_tags(html.unescape(_MARKUP.sub("", line))).split())
    line = _TURN_MARK.sub("", _TIME_STAMP.sub("", line).strip())
    if is_caption:
        line = _CAPTION_ASIDE.sub(" ", line)
    return voice and voice[1].strip(), " ".join(line.split())
