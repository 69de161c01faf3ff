"""Hotwords as a component: it favours candidates that hold them, and puts them where a recogniser nearly did."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from rapidfuzz import fuzz, process

from wl.correction.components import Component, Texts
from wl.correction.pool import Pool
from wl.correction.selection import Selection
from wl.schema.rows import Hypothesis
from wl.schema.style import Style
from wl.scoring.hotwords import Hotwords, Mention, words

REWARD_A_BYTE, MOST_REWARD = 0.7, 8.0  # in log-probability; bytes suit Chinese and English alike
LEAST_SIMILARITY = 88  # percent of the letters
SPAN_WORDS = 3
COMPARED = 5  # hypotheses of a list; a stretch that all of them have was heard clearly
PROPOSED = 4
NOT_LOGPROBS = ("unchanged", "length", "revision")


@dataclass
class Listed(Component):
    name = "hotwords"
    needs = frozenset[str]()
    hotwords: Hotwords
    style: Style

    def propose(self, pools: Sequence[Pool]) -> list[list[Hypothesis]]:
        return [[Hypothesis(self.style.candidate(text)) for text in self._amended(pool)] for pool in pools]

    def score(self, pools: Sequence[Pool], texts: Texts) -> list[list[float]]:
        return [[sum(map(_reward, self.hotwords.mentions(text))) for text in choices] for choices in texts]

    def _amended(self, pool: Pool) -> Iterator[str]:
        """Each recogniser's best, with all its near misses replaced, and with each of them alone."""
        for hypotheses in filter(None, pool.proposals.values()):
            best, *others = (text for text, _ in hypotheses[:COMPARED])
            if misses := self._near_misses(best, others)[:PROPOSED]:
                yield self.hotwords.replaced(best, sorted(misses))
                yield from (self.hotwords.replaced(best, [miss]) for miss in misses)

    def _near_misses(self, text: str, others: Sequence[str]) -> list[Mention]:
        """Disputed stretches that are spelled almost like a hotword, the closest first, and none overlapping."""
        taken, rivals = list(self.hotwords.mentions(text)), [{span.key for span in _spans(other)} for other in others]
        spans = [span for span in _spans(text) if not (rivals and all(span.key in rival for rival in rivals))]
        if not spans:
            return []
        keys = [span.key for span in spans]
        similarity = process.cdist(keys, self._keys, scorer=fuzz.ratio, score_cutoff=LEAST_SIMILARITY, dtype=np.uint8)
        misses: list[Mention] = []
        closest = similarity.max(1)
        for index in sorted(np.flatnonzero(closest), key=lambda index: -int(closest[index])):
            start, end, _ = spans[index]
            if all(end <= other.start or other.end <= start for other in taken + misses):
                misses.append(Mention(start, end, self._keys[similarity[index].argmax()]))
        return misses

    @cached_property
    def _keys(self) -> list[str]:
        return list(self.hotwords.entries)


def with_hotwords(selection: Selection) -> Selection:
    """A hotword is that much likelier than any of the other components believed, so it has their weights together."""
    weight = sum(max(0.0, weight) for name, weight in selection.weights.items() if name not in NOT_LOGPROBS)
    return selection.updated({"weights": selection.weights | {Listed.name: weight}})


def _reward(mention: Mention) -> float:
    return min(MOST_REWARD, REWARD_A_BYTE * len(mention.key.encode()))


def _spans(text: str) -> Iterator[Mention]:
    found = words(text)
    for first in range(len(found)):
        for end in range(first + 1, min(first + SPAN_WORDS, len(found)) + 1):
            yield Mention(found[first].start, found[end - 1].end, "".join(word.key for word in found[first:end]))
