"""95 % intervals and a paired test.

One speaker's errors go together, so whole speakers are resampled (Bisani and Ney, ICASSP 2004). Units with
equal counts are interchangeable: drawing how many of each kind, not which ones, makes a million rows cheap.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import NDArray

MIN_UNITS = 6  # with five, even a gain on every one has p = 0.06
FEW_UNITS = 20
RESAMPLES = 2_000
RESAMPLES_AT_ONCE = 100
SIGN_FLIPS = 10_000
NORMAL_QUANTILE = 1.959964  # leaves 2.5 % above it
UNKNOWN_SPEAKER = -1

Counts = NDArray[np.integer]
Interval = tuple[float, float]


@dataclass(frozen=True)
class Resampler:
    """Its methods take one count an utterance. They are seeded: the same rows give the same figures."""

    unit: str  # "speaker" or "utterance"
    unit_of_utterance: Counts
    words: Counts  # one a unit
    caveat: str | None

    @classmethod
    def over(cls, speakers: Counts, words: Counts) -> Resampler:
        """`speakers` numbers each utterance's speaker from 0. An utterance by an unknown one is a unit by itself."""
        known = int(speakers.max()) + 1
        if known >= MIN_UNITS:
            unknown = speakers == UNKNOWN_SPEAKER
            units = np.where(unknown, known + np.cumsum(unknown) - 1, speakers)
            caveat = f"With only {known} speakers, the intervals are rough." if known < FEW_UNITS else None
            return cls("speaker", units, _totals(units, words), caveat)
        if len(words) < MIN_UNITS:
            caveat = f"Intervals and the paired test need at least {MIN_UNITS} utterances."
        elif known:
            caveat = (
                f"Too few speakers to resample ({known}, of {MIN_UNITS} needed): "
                "the intervals and p hold for these voices only, and say nothing about new ones."
            )
        else:
            caveat = "Speakers are unknown. If they repeat, the true intervals are wider and p is larger."
        return cls("utterance", np.arange(len(words)), words, caveat)

    def interval(self, errors: Counts) -> Interval | None:
        """Around `errors` per hundred words; None where resampling has nothing to go on."""
        size = len(self.words)
        if size < MIN_UNITS:
            return None
        kinds, counts = np.unique(_totals(self.unit_of_utterance, errors) + 1j * self.words, return_counts=True)
        random = np.random.default_rng(0)
        rates = []
        for _ in range(RESAMPLES // RESAMPLES_AT_ONCE):
            drawn = random.multinomial(size, counts / size, RESAMPLES_AT_ONCE)
            rates.append(100 * (drawn @ kinds.real) / np.maximum(drawn @ kinds.imag, 1))
        low, high = np.percentile(rates, [2.5, 97.5])
        if low == high:  # no errors at all, say: an interval of no width would claim certainty
            return None
        rate = 100 * errors.sum() / self.words.sum()
        stretch = _small_sample_stretch(size)
        return float(rate - stretch * (rate - low)), float(rate + stretch * (high - rate))

    def p_value(self, differences: Counts) -> float | None:
        """How often swapping two systems' outputs, for random units, gives so large a difference either way."""
        if len(self.words) < MIN_UNITS:
            return None
        sizes, counts = np.unique(np.abs(_totals(self.unit_of_utterance, differences)), return_counts=True)
        random = np.random.default_rng(0)
        swapped = np.zeros(SIGN_FLIPS, dtype=np.int64)
        for size, count in zip(sizes, counts, strict=True):
            swapped += size * (2 * random.binomial(count, 0.5, SIGN_FLIPS) - count)
        return (1 + int(np.sum(np.abs(swapped) >= abs(differences.sum())))) / (1 + SIGN_FLIPS)


def _totals(units: Counts, counts: Counts) -> Counts:
    return np.bincount(units, weights=counts).astype(np.int64)


def _small_sample_stretch(size: int) -> float:
    """A percentile interval over few units is too narrow. Widen it as Student's t widens a normal one."""
    z, freedom = NORMAL_QUANTILE, size - 1
    t = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)  # Fisher's expansion
    return t / z * sqrt(size / freedom)
