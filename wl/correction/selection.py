"""Choosing among a pool's candidates by a weighted sum of their scores."""

from typing import NamedTuple

import numpy as np

from wl.correction.pool import PARTS, Pool
from wl.schema.settings import Settings


class Choice(NamedTuple):
    text: str
    source: str
    confidence: float


class Selection(Settings):
    """A part that has no weight neither scores nor proposes, and is not run."""

    weights: dict[str, float]

    @property
    def parts(self) -> list[str]:
        return [part for part in PARTS if part in self.weights]

    def choose(self, pool: Pool) -> Choice:
        totals = sum(weight * np.array(pool.scores[name]) for name, weight in self.weights.items())
        proposers = [[part for part in parts if part in self.weights] for parts in pool.proposers.values()]
        totals = np.where([bool(parts) for parts in proposers], totals, -np.inf)
        best = int(totals.argmax())
        kept = "fallback" if pool.llm_rejected and "llm" in self.weights else "first_pass"
        source = proposers[best][0] if best else kept
        return Choice(pool.texts[best], source, float(1 / np.exp(totals - totals[best]).sum()))


FIRST_PASS = Selection(weights={"list": 1.0})  # a list scores its own first entry highest
