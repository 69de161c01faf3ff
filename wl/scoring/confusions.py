"""The commonest mistakes that correction fixed, introduced and left, and the utterances that hold them."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest
from typing import NamedTuple

from wl.scoring.alignments import Mistake, mistakes
from wl.scoring.units import joined, units
from wl.scoring.utterance import Utterance

COMMONEST = 10

Pair = tuple[str, str]  # said and written
Step = tuple[int | None, str | None]  # a place in the reference, and the word written for it


class Confusion(NamedTuple):
    said: str
    written: str
    times: int
    utterances: list[int]


class Confusions:
    def __init__(self, compare: bool) -> None:
        kinds = ("fixed", "introduced", "remaining") if compare else ("remaining",)
        self._times: dict[str, Counter[Pair]] = {kind: Counter() for kind in kinds}
        self._utterances: defaultdict[tuple[str, Pair], list[int]] = defaultdict(list)

    def add(self, utterance: Utterance, number: int | None) -> None:
        """`number` is the utterance's place in the page's list, if it has one."""
        words = units(utterance.reference)
        before, after = (
            list(mistakes(words, units(utterance.output(system).text))) for system in ("first_pass", "corrected")
        )
        sides = {"fixed": (before, after), "introduced": (after, before), "remaining": (after, [])}
        for kind, times in self._times.items():
            these, others = sides[kind]
            pairs = [pair for mistake in these for pair in _unshared(mistake, others, words)]
            times.update(pairs)
            if number is not None:
                for pair in set(pairs):
                    self._utterances[kind, pair].append(number)

    def commonest(self) -> dict[str, list[Confusion]]:
        return {
            kind: [
                Confusion(*pair, count, self._utterances[kind, pair]) for pair, count in times.most_common(COMMONEST)
            ]
            for kind, times in self._times.items()
        }


def _unshared(mistake: Mistake, others: list[Mistake], reference: Sequence[str]) -> Iterator[Pair]:
    """The parts of `mistake` that the other pass has right. A word that both get wrong, however, is in none."""
    first = bisect_left(others, mistake.start, key=lambda other: other.end)  # a whole talk has thousands
    near = others[first : bisect_right(others, mistake.end, key=lambda other: other.start)]
    if not near:
        yield mistake.said, mistake.written
        return
    their_places = {place for other in near for place in range(other.start, other.end)}
    their_words = {word for other in near for word in units(other.written)}
    inserts_more = _insertions(mistake) > sum(map(_insertions, near))

    def shared(step: Step) -> bool:
        place, word = step
        return (not inserts_more or word in their_words) if place is None else place in their_places

    def agreement(steps: list[Step]) -> tuple[int, int]:
        repeated = [place for place, word in steps if word in their_words]
        return sum(place in their_places for place in repeated), repeated.count(None)

    # Where the lengths differ, the words can pair off from either end. The better way agrees with the other pass.
    places, written = range(mistake.start, mistake.end), units(mistake.written)
    ways: list[list[Step]] = [list(zip_longest(places[::way], written[::way]))[::way] for way in (1, -1)]
    for is_shared, group in groupby(max(ways, key=agreement), shared):
        if not is_shared:
            run = list(group)
            yield joined(reference[at] for at, _ in run if at is not None), joined(word for _, word in run if word)


def _insertions(mistake: Mistake) -> int:
    return max(0, len(units(mistake.written)) - (mistake.end - mistake.start))
