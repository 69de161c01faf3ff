"""Word-level combination: mending the tuned Whisper's transcript, a few words at a time.

A list of whole transcripts seldom has every word right in one entry. So words from the other entries, and known words
that are spelled almost alike, are tried one edit at a time, and all the edits that help are made together.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import regex
from rapidfuzz.distance import Indel

from wl.asr.tuned import TunedWhisper
from wl.correction.pool import Pool
from wl.correction.vocabulary import Vocabulary
from wl.data.dataset import Utterance
from wl.schema.style import opens_with_capital
from wl.scoring.normalize import basic
from wl.scoring.units import joined, units

CTC_SCORE_WEIGHT = 0.5  # beside the decoder's. It only steers the search; selection has its own weights, from dev.
EDITS_FOR_CTC, EDITS_FOR_DECODER = 40, 8  # for each utterance; the decoder costs the more

_WORD = regex.compile(r"[^\p{P}](?:.*[^\p{P}])?")  # without the punctuation around it


class Edit(NamedTuple):
    start: int
    end: int
    words: tuple[str, ...]


@dataclass
class Reviser:
    whisper: TunedWhisper
    vocabulary: Vocabulary

    def revised(self, pools: Sequence[Pool]) -> list[list[str]]:
        """For each pool, its draft with every helpful edit, and with the best one alone."""
        utterances = [pool.utterance for pool in pools]
        drafts = self._drafts(pools)
        edits = [self._edits(draft, pool) for draft, pool in zip(drafts, pools, strict=True)]
        spelling = self._spelling(utterances, list(map(_variants, drafts, edits, strict=True)))
        kept = [[0, *(1 + np.argsort(-each[1:], stable=True)[:EDITS_FOR_DECODER])] for each in spelling]
        edits = [[each[index - 1] for index in indices[1:]] for each, indices in zip(edits, kept, strict=True)]
        heard = self.whisper.score(utterances, list(map(_variants, drafts, edits, strict=True)))
        totals = [each[indices] + more for each, indices, more in zip(spelling, kept, heard, strict=True)]
        return [
            [edited(draft, helpful), edited(draft, helpful[:1])]
            for draft, helpful in zip(drafts, map(helpful_edits, edits, totals, strict=True), strict=True)
        ]

    def _drafts(self, pools: Sequence[Pool]) -> list[str]:
        beams = [pool.proposals["decoder"] for pool in pools]
        spelling = self._spelling([pool.utterance for pool in pools], [[text for text, _ in each] for each in beams])
        return [
            each[int(np.argmax(scores + [logprob or 0 for _, logprob in each]))].text
            for each, scores in zip(beams, spelling, strict=True)
        ]

    def _spelling(self, utterances: Sequence[Utterance], texts: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """What the CTC head and the vocabulary think of each text."""
        return [
            CTC_SCORE_WEIGHT * np.array(scores) + self.vocabulary.score(choices)
            for scores, choices in zip(self.whisper.score_letters(utterances, texts), texts, strict=True)
        ]

    def _edits(self, draft: str, pool: Pool) -> list[Edit]:
        """Those that leave the fewest unknown words."""
        words, unknown = units(draft), self.vocabulary.unknown
        others = dict.fromkeys(text for hypotheses in reversed(pool.proposals.values()) for text, _ in hypotheses)
        borrowed = (edit for other in others for edit in differences(words, units(other)))
        edits = dict.fromkeys([*borrowed, *respellings(words, self.vocabulary)])
        return sorted(
            edits, key=lambda edit: unknown(" ".join(edit.words)) - unknown(" ".join(words[edit.start : edit.end]))
        )[:EDITS_FOR_CTC]


def differences(words: Sequence[str], other: Sequence[str]) -> Iterator[Edit]:
    """Each stretch in which `other` has other words, and each word alone where the two stretches are equally long."""
    start = other_start = 0
    for same in Indel.opcodes(list(map(basic, words)), list(map(basic, other))).as_matching_blocks():
        stretch = tuple(other[other_start : same.b])
        if stretch or start < same.a:
            yield Edit(start, same.a, stretch)
        if len(stretch) == same.a - start > 1:
            yield from (Edit(place, place + 1, (word,)) for place, word in enumerate(stretch, start))
        start, other_start = same.a + same.size, same.b + same.size


def respellings(words: Sequence[str], vocabulary: Vocabulary) -> Iterator[Edit]:
    """Known words for each unknown one, or for a pair that holds one, with the capital and punctuation that it had."""
    for start in range(len(words)):
        for end in range(start + 1, min(start + 2, len(words)) + 1):
            span = " ".join(words[start:end])
            if vocabulary.unknown(span) and (found := _WORD.search(span)):
                for known in vocabulary.near(basic(found[0]).replace(" ", "")):
                    cased = known.capitalize() if opens_with_capital(span) else known
                    yield Edit(start, end, tuple(f"{span[: found.start()]}{cased}{span[found.end() :]}".split()))


def helpful_edits(edits: Sequence[Edit], totals: np.ndarray) -> list[Edit]:
    """The best first, and none overlapping. `totals` has the draft's own score, and then each edit's."""
    helpful: list[Edit] = []
    for index in np.argsort(-totals[1:], stable=True):
        edit = edits[index]
        if totals[index + 1] > totals[0] and not any(_clash(edit, other) for other in helpful):
            helpful.append(edit)
    return helpful


def edited(draft: str, edits: Iterable[Edit]) -> str:
    words = units(draft)
    for start, end, new in (ordered := sorted(edits, reverse=True)):
        words[start:end] = new
    return joined(words) if ordered else draft


def _clash(one: Edit, other: Edit) -> bool:
    """They overlap, or they touch and one inserts, which may only be the same word again."""
    gap = max(one.start - other.end, other.start - one.end)
    return gap < 0 or (gap == 0 and (one.start == one.end or other.start == other.end))


def _variants(draft: str, edits: Sequence[Edit]) -> list[str]:
    return [draft, *(edited(draft, [edit]) for edit in edits)]
