"""Group timed words into subtitles that can be read at a glance."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import regex
from rich.cells import cell_len

from wl.transcription.transcript import Segment, Word

LINE_WIDTH = 42  # the usual broadcast limit; a Chinese or Japanese character counts as two
LONGEST_SECONDS = 7.0
SHORTEST_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 1.0  # a cue never shows words this far ahead of the speaker
SENTENCE_ENDS, CLAUSE_ENDS = tuple(".?!…。？！؟।"), tuple(",;:、，；：،")
TITLE = regex.compile(r"[A-Z][a-z]{0,2}\.")  # "Mr." and "J." end no sentence
# Thai, Lao, Khmer and Burmese put spaces only between phrases, so any other break may fall inside a word.
PHRASE_LETTER = regex.compile(r"\p{Line_Break=Complex_Context}")


class Cue(NamedTuple):
    start: float
    end: float
    lines: tuple[str, ...]  # one or two
    channel: int | None = None


def cues(segments: Sequence[Segment], duration: float, width: int = LINE_WIDTH) -> list[Cue]:
    """In the order of their starts. Those of different channels overlap where the speakers do."""
    made = [
        cue._replace(channel=channel)
        for channel in dict.fromkeys(segment.channel for segment in segments)
        for cue in _one_speakers([segment for segment in segments if segment.channel == channel], duration, width)
    ]
    return sorted(made, key=lambda cue: cue.start)


def _one_speakers(segments: Sequence[Segment], duration: float, width: int) -> list[Cue]:
    """Each cue runs from its first word to its last. A brief one lingers, until the next at the latest."""
    groups = [group for segment in segments if segment.words for group in _split(segment.words, width)]
    limits = [group[0].start for group in groups[1:]] + [duration]
    return [
        Cue(words[0].start, min(max(words[-1].end, words[0].start + SHORTEST_SECONDS), limit), _lines(words, width))
        for words, limit in zip(groups, limits, strict=False)
    ]


def _split(words: Sequence[Word], width: int) -> Iterator[Sequence[Word]]:
    """Halve at the most natural break until every part fits."""
    if len(words) == 1 or _fits(words, width):
        yield words
    else:
        at = max(range(1, len(words)), key=lambda at: _break_merit(words, at))
        yield from _split(words[:at], width)
        yield from _split(words[at:], width)


def _fits(words: Sequence[Word], width: int) -> bool:
    return (
        words[-1].end - words[0].start <= LONGEST_SECONDS
        and all(after.start - before.end <= LONGEST_PAUSE_SECONDS for before, after in pairwise(words))
        and max(map(cell_len, _lines(words, width))) <= width
        and not _parts_a_phrase_needlessly(words, width)
    )


def _break_merit(words: Sequence[Word], at: int) -> float:
    """In seconds of pause: punctuation counts for some, and so does being near the middle."""
    before, after = words[at - 1], words[at]
    punctuation = -0.6 if _inside_a_phrase(after) else _finality(before.text)
    return after.start - before.end + punctuation - 1.5 * abs(at / len(words) - 0.5)


def _inside_a_phrase(word: Word) -> bool:
    return PHRASE_LETTER.match(word.text) is not None


def _finality(word: str) -> float:
    if TITLE.fullmatch(word.strip()):
        return -0.3
    return 0.6 if word.endswith(SENTENCE_ENDS) else 0.3 if word.endswith(CLAUSE_ENDS) else 0.0


def _parts_a_phrase_needlessly(words: Sequence[Word], width: int) -> bool:
    at = _line_break(words, width)
    return at is not None and _inside_a_phrase(words[at]) and not all(map(_inside_a_phrase, words[1:]))


def _lines(words: Sequence[Word], width: int) -> tuple[str, ...]:
    at = _line_break(words, width)
    return (_joined(words),) if at is None else (_joined(words[:at]), _joined(words[at:]))


def _line_break(words: Sequence[Word], width: int) -> int | None:
    """None if one line holds them. Otherwise where the two lines are most even, between phrases if they fit so."""

    def fault(at: int) -> tuple[bool, int]:
        longer = max(cell_len(_joined(words[:at])), cell_len(_joined(words[at:])))
        return longer > width or _inside_a_phrase(words[at]), longer

    return min(range(1, len(words)), key=fault, default=None) if cell_len(_joined(words)) > width else None


def _joined(words: Sequence[Word]) -> str:
    return "".join(word.text for word in words).strip()
