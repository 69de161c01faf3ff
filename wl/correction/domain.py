"""Telling, row by row, that speech is unlike anything a run was trained on.

The sign is its words, not its sound: a run trained on synthetic or studio speech should still be trusted on a phone
call about the same things.
"""

import math
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from wl.correction.selection import Choice
from wl.schema.settings import Settings
from wl.scoring.normalize import basic
from wl.scoring.units import units

USUAL_QUANTILE = 0.995  # of the training rows' surprise
LEAST_THRESHOLD = 6.0  # in log-probability; a few rows cannot show what is usual
TRUSTED_CONFIDENCE = 0.5


class Domain(Settings):
    languages: list[str]  # the commonest first
    vocabulary: list[int]  # checksums, so that a shared run does not spell out its training text
    new_word_rate: float  # in the untrained transcript of a row that is from the domain
    threshold: float

    @classmethod
    def of(cls, references: Sequence[str], transcripts: Sequence[str], languages: Iterable[str]) -> "Domain":
        """`transcripts` are the untrained system's. Its usual mistakes belong to the domain as much as the truth."""
        heard = list(map(_checksums, transcripts))
        rows_with = Counter(
            word for text, words in zip(references, heard, strict=True) for word in {*_checksums(text), *words}
        )
        counts = [(sum(rows_with[word] == 1 for word in words), len(words)) for words in heard]  # each row held out
        rate = (sum(new for new, _ in counts) + 1) / (sum(total for _, total in counts) + 2)
        usual = np.quantile([_surprise(new, total, rate) for new, total in counts], USUAL_QUANTILE)
        threshold = max(LEAST_THRESHOLD, float(usual))
        return cls(
            languages=[code for code, _ in Counter(languages).most_common()],
            vocabulary=sorted(rows_with),
            new_word_rate=rate,
            threshold=threshold,
        )

    def excludes(self, untrained: str, language: str, choice: Choice) -> bool:
        """Strange words may be only mishearings, so a choice that is both familiar and sure still stands."""
        is_strange = language not in self.languages or self._is_strange(untrained)
        return is_strange and (choice.confidence < TRUSTED_CONFIDENCE or self._is_strange(choice.text))

    def _is_strange(self, text: str) -> bool:
        words = _checksums(text)
        return (
            _surprise(sum(word not in self._known for word in words), len(words), self.new_word_rate) > self.threshold
        )

    @cached_property
    def _known(self) -> frozenset[int]:
        return frozenset(self.vocabulary)


def _checksums(text: str) -> list[int]:
    return [zlib.crc32(word.encode(errors="replace")) for word in units(basic(text))]


def _surprise(new: int, total: int, rate: float) -> float:
    """About minus the log of the chance of this many new words, or more."""
    if new <= rate * total:
        return 0.0
    shares = ((new, rate), (total - new, 1 - rate))
    return sum(count * math.log(count / total / expected) for count, expected in shares if count)
