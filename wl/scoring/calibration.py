"""Whether `confidence` means what it says: of the rows at 0.8, four in five should be exactly right."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

BINS = 10


@dataclass(frozen=True)
class Calibration:
    """In percent, like every rate in a report."""

    error: float  # the expected calibration error, over bins of equal width
    mean_confidence: float
    share_right: float
    utterances: int  # those with a confidence

    @classmethod
    def of(cls, confidences: Sequence[float], right: Sequence[int]) -> Calibration:
        claimed, found = np.asarray(confidences), np.asarray(right)
        bins = np.minimum((claimed * BINS).astype(int), BINS - 1)
        gaps = np.bincount(bins, weights=claimed - found)
        size = len(claimed)
        return cls(100 * float(abs(gaps).sum()) / size, 100 * float(claimed.mean()), 100 * float(found.mean()), size)
