"""Match a recording's speech with its transcript, and keep the clips whose words are certain.

Whisper hears each stretch on its own, so no word times are needed. Where a stretch and its words disagree, it is cut
at its longest pause and heard again, until the disagreement has a stretch to itself. That also brings back speech that
Whisper had skipped.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from wl.alignment.anchors import search_windows
from wl.alignment.letters import letters
from wl.alignment.placement import Options, Placement, options_for, place
from wl.alignment.script import Script
from wl.alignment.stretches import Stretch
from wl.schema.limits import MAX_CLIP_SECONDS

# Letters in a row that only one side has. A stretch is heard again at the first, and given up at the second.
SUSPECT_LETTERS, FOREIGN_LETTERS = 6.0, 12.0
EDGE_LETTERS = 8
EDIT_WEIGHTS = {"insert": 1.0, "delete": 1.0, "replace": 0.25, "equal": -0.5}

Listen = Callable[[Sequence[Stretch]], Sequence[Sequence[str]]]  # each stretch's hypotheses, best first


class Match(NamedTuple):
    stretch: Stretch
    heard: str
    placement: Placement
    disagreement: float

    @classmethod
    def of(cls, stretch: Stretch, hypotheses: Sequence[str], placement: Placement, script: Script) -> Match:
        written, spellings = script.spelling(placement.first, placement.last), list(map(letters, hypotheses))
        # A short word beside an edge is always a near rival, but not when Whisper heard the edge just as it is written.
        placement = placement._replace(
            sure_start=placement.sure_start or written[:EDGE_LETTERS] == spellings[0][:EDGE_LETTERS],
            sure_end=placement.sure_end or written[-EDGE_LETTERS:] == spellings[0][-EDGE_LETTERS:],
        )
        return cls(stretch, hypotheses[0], placement, min(disagreement(heard, written) for heard in spellings))

    @property
    def agrees(self) -> bool:
        return self.placement.placed and self.disagreement < FOREIGN_LETTERS


class Passage(NamedTuple):
    """Stretches that follow each other in the audio and in the transcript."""

    matches: tuple[Match, ...]

    @property
    def start(self) -> float:
        return self.matches[0].stretch.start

    @property
    def end(self) -> float:
        return self.matches[-1].stretch.end

    @property
    def first(self) -> int:
        return self.matches[0].placement.first

    @property
    def last(self) -> int:
        return self.matches[-1].placement.last

    @property
    def is_clip(self) -> bool:
        sure = self.matches[0].placement.sure_start and self.matches[-1].placement.sure_end
        return sure and self.end - self.start <= MAX_CLIP_SECONDS and all(match.agrees for match in self.matches)


def match(pieces: Sequence[Stretch], script: Script, listen: Listen) -> list[Passage]:
    """All of the speech, in order. The passages that are clips do not overlap, in time or in words."""
    heard = dict(zip(pieces, listen(pieces), strict=True))
    windows = search_windows([letters(heard[piece][0]) for piece in pieces], script)

    @cache
    def options(stretch: Stretch) -> Options:
        return options_for(letters(heard[stretch][0]), script, windows[stretch.piece])

    @cache
    def judged(stretch: Stretch, placement: Placement) -> Match:
        return Match.of(stretch, heard[stretch], placement, script)

    stretches = list(pieces)
    while True:
        placements = place(list(map(options, stretches)), script)
        matches = list(map(judged, stretches, placements, strict=True))
        passages = _joined(matches, _has_unsure_cut)
        doubtful = {stretch: stretch.halves() for stretch in _doubtful(passages, script) if stretch.has_pause}
        if not doubtful:
            return _without_scraps(passages)
        halves = [half for pair in doubtful.values() for half in pair]
        heard.update(zip(halves, listen(halves), strict=True))
        stretches = [part for stretch in stretches for part in doubtful.get(stretch, [stretch])]


def disagreement(heard: str, written: str) -> float:
    """About how many letters the worst place has too many or too few. Misheard ones count for less."""
    worst = running = 0.0
    for edit in Levenshtein.opcodes(heard, written):
        length = max(edit.src_end - edit.src_start, edit.dest_end - edit.dest_start)
        running = max(0.0, running + EDIT_WEIGHTS[edit.tag] * length)
        worst = max(worst, running)
    return worst


def _follows_on(before: Match, after: Match) -> bool:
    return before.agrees and after.agrees and before.placement.last == after.placement.first


def _has_unsure_cut(before: Match, after: Match) -> bool:
    return _follows_on(before, after) and not (before.placement.sure_end and after.placement.sure_start)


def _joined(matches: Sequence[Match], belong_together: Callable[[Match, Match], bool]) -> list[Passage]:
    groups: list[list[Match]] = []
    for each in matches:
        if groups and belong_together(groups[-1][-1], each):
            groups[-1].append(each)
        else:
            groups.append([each])
    return [Passage(tuple(group)) for group in groups]


def _doubtful(passages: Sequence[Passage], script: Script) -> Iterator[Stretch]:
    for passage in passages:
        for each in passage.matches:
            if not passage.is_clip or each.disagreement >= SUSPECT_LETTERS:
                yield each.stretch
    # Words that nobody seems to say may be the opening or the close of a neighbour, which Whisper skipped.
    matches = [each for passage in passages for each in passage.matches]
    placed = [None, *(each for each in matches if each.placement.placed), None]
    for before, after in pairwise(placed):
        if (before.placement.last if before else 0) < (after.placement.first if after else len(script.words)):
            yield from (each.stretch for each in (before, after) if each)


def _without_scraps(passages: Sequence[Passage]) -> list[Passage]:
    """Put the parts of a piece together again, so that clips are like those that `wl transcribe` will cut."""
    whole: list[Passage] = []
    for passage in passages:
        if whole and whole[-1].is_clip and passage.is_clip:
            before, after = whole[-1].matches[-1], passage.matches[0]
            both = Passage(whole[-1].matches + passage.matches)
            if before.stretch.piece == after.stretch.piece and _follows_on(before, after) and both.is_clip:
                whole[-1] = both
                continue
        whole.append(passage)
    return whole
