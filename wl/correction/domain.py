"""Telling, row by row, when to trust the untrained system in place of the run.

One sign is the row's words, and not its sound: a run trained on synthetic or studio speech should still be trusted on
a phone call about the same things. But few words are strange to a run on open-domain speech. There the sign is that
the untrained system hears the row clearly, while the run is unsure.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from wl.correction.selection import Choice
from wl.correction.vocabulary import checksums
from wl.schema.rows import Hypothesis
from wl.schema.settings import Settings
from wl.scoring.errors import word_errors
from wl.scoring.normalize import basic
from wl.scoring.units import units

UNSEEN_COUNT = 0.3  # rows; what a word that no row has is taken to have had
# The share of the training rows that are more familiar, and the least threshold, since a few rows cannot tell.
ODD, STRANGE = (0.95, 1.65), (0.995, 3.0)
CONFIDENCE_QUANTILES = (0.03, 0.5)  # of dev's: below the first it is low, and below the second less than usual
CLEAR_COSTS = (0.3, 0.2, 0.15, 0.1, 0.05)  # negative log-probability a word; whisper-base has 0.15 on audiobooks
SURE = 0.5  # a run's choice stands if it is likelier right than not
MOST_HARM = 0.02  # the share of more errors that giving way may cost inside the domain


class Domain(Settings):
    rows_with: dict[int, int]  # by each word's checksum, so that a shared run does not spell out its training text
    mean: float  # of a word's rarity, in the untrained transcript of a row from the domain
    deviation: float
    odd: float  # standard deviations of a row's rarity, as is the next
    strange: float

    @classmethod
    def of(cls, references: Sequence[str], transcripts: Sequence[str]) -> Domain:
        """`transcripts` are the untrained system's. Its usual mistakes belong to the domain as much as the truth."""
        heard = list(map(checksums, transcripts))
        rows_with = Counter(
            word for text, words in zip(references, heard, strict=True) for word in {*checksums(text), *words}
        )
        rarities = [[_rarity(rows_with[word] - 1) for word in words] for words in heard]  # each row held out
        every = np.array([rarity for row in rarities for rarity in row] or [0.0])
        mean, deviation = float(every.mean()), max(float(every.std()), 1.0)
        scores = [_standard_score(row, mean, deviation) for row in rarities]
        odd, strange = (max(least, float(np.quantile(scores, share))) for share, least in (ODD, STRANGE))
        return cls(rows_with=rows_with, mean=mean, deviation=deviation, odd=odd, strange=strange)

    def joined(self, other: Domain) -> Domain:
        """Both domains' words, judged as the broader one judges, so that no row of either becomes strange."""
        broader = max(self, other, key=lambda domain: domain.mean)
        return broader.model_copy(update={"rows_with": dict(Counter(self.rows_with) + Counter(other.rows_with))})

    def excludes(self, untrained: str, in_its_language: bool, choice: Choice, confidences: Sequence[float]) -> bool:
        """Strange words may be only mishearings, so the run's own choice has a say. `confidences` are from dev."""
        (low, usual), score = confidences, self._score(untrained) if in_its_language else math.inf
        if score > self.strange:
            return choice.confidence < usual or self._score(choice.text) > self.strange
        return score > self.odd and choice.confidence < low

    def _score(self, text: str) -> float:
        rarities = [_rarity(self.rows_with.get(word, 0)) for word in checksums(text)]
        return _standard_score(rarities, self.mean, self.deviation)


def gives_way(choice: Choice, untrained: Hypothesis, clear_cost: float) -> bool:
    """The run would overrule a transcript that was heard clearly, and is not sure of its own."""
    words = basic(untrained.text)
    is_clear = 0 < -(untrained.logprob or 0) < clear_cost * len(units(words))
    return is_clear and choice.confidence < SURE and basic(choice.text) != words


def fit_clear_cost(choices: Sequence[Choice], untrained: Sequence[Hypothesis], references: Sequence[str]) -> float:
    """The highest that dev allows. Where Whisper is sure and wrong, as it can be of jargon, that is 0."""

    def errors(clear_cost: float) -> int:
        return sum(
            word_errors(basic(reference), basic((plain if gives_way(choice, plain, clear_cost) else choice).text))
            for choice, plain, reference in zip(choices, untrained, references, strict=True)
        )

    allowed = (1 + MOST_HARM) * errors(0)
    return next((cost for cost in CLEAR_COSTS if errors(cost) <= allowed), 0.0)


def _rarity(rows: int) -> float:
    return -math.log(rows + UNSEEN_COUNT)


def _standard_score(rarities: Sequence[float], mean: float, deviation: float) -> float:
    return (sum(rarities) - mean * len(rarities)) / deviation / math.sqrt(len(rarities) or 1)
