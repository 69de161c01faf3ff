"""Choosing among a pool's candidates by a weighted sum of their scores, and saying how sure the choice is."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from wl.correction.pool import Pool
from wl.schema.settings import Settings

HEARING = ("list", "encoder", "decoder", "ctc")  # their scores are log-probabilities given the audio
MOST_SHARE = 0.99  # a pool of one candidate is no proof


class Choice(NamedTuple):
    text: str
    source: str
    confidence: float


class Selection(Settings):
    """A component that has no weight neither scores nor proposes, and is not run."""

    weights: dict[str, float]
    calibration: dict[str, float] = Field(default_factory=dict)  # of `evidence`; without it, confidence is the share

    @property
    def leader(self) -> str:
        """The component with most weight: in a baseline, the one whose list it returns."""
        return max(self.weights, key=self.weights.__getitem__)

    def choose(self, pool: Pool) -> Choice:
        best, share = self._best(pool)
        kept = "fallback" if "llm" in self.weights and not pool.proposals["llm"] else "first_pass"
        source = next(name for name in pool.proposers[pool.texts[best]] if name in self.weights) if best else kept
        if self.calibration:
            odds = sum(self.calibration[name] * value for name, value in self.evidence(pool).items())
            share = float(1 / (1 + np.exp(-odds)))
        return Choice(pool.texts[best], source, share)

    def evidence(self, pool: Pool) -> dict[str, float]:
        """A choice can lead its pool and still fit the audio badly, so its own scores count beside its share."""
        best, share = self._best(pool)
        costs = {name: -pool.scores[name][best] for name in HEARING if name in self.weights}
        share = min(share, MOST_SHARE)
        fits = {name: float(-np.log1p(np.clip(cost, 0, 1e3))) for name, cost in costs.items()}
        return {"bias": 1.0, "share": float(np.log(share / (1 - share))), **fits}

    def _best(self, pool: Pool) -> tuple[int, float]:
        totals = sum(weight * pool.relative(name) for name, weight in self.weights.items())
        allowed = [not self.weights.keys().isdisjoint(names) for names in pool.proposers.values()]
        totals = np.where(allowed, totals, -np.inf)
        return int(totals.argmax()), float(1 / np.exp(totals - totals.max()).sum())


def untrained(name: str) -> Selection:
    """Returns the first entry of one stored list, which a list always scores highest."""
    return Selection(weights={"list": 0.0, name: 1.0})
