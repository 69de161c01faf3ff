"""One utterance's candidate transcripts, and what every component thinks of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from wl.data.dataset import Utterance
from wl.schema.rows import Hypothesis

WORST_SCORE = -100.0  # below the best; further down, differences are noise


@dataclass
class Pool:
    utterance: Utterance
    proposals: dict[str, Sequence[Hypothesis]] = field(default_factory=dict)  # by component, best first
    proposers: dict[str, list[str]] = field(default_factory=dict)  # for each text; the first is the first pass's own
    scores: dict[str, list[float]] = field(default_factory=dict)  # by component, one a text

    @property
    def texts(self) -> list[str]:
        return list(self.proposers)

    def add(self, component: str, hypotheses: Sequence[Hypothesis]) -> None:
        self.proposals[component] = hypotheses
        for text, _ in hypotheses:
            self.proposers.setdefault(text, []).append(component)

    def best(self, component: str) -> Hypothesis:
        """What a component writes alone. Where it has nothing, the first pass stands in."""
        return (self.proposals[component] or self.proposals["list"])[0]

    def favourite(self, component: str) -> str:
        return self.best(component).text

    def relative(self, component: str) -> np.ndarray:
        """Its scores, counted from its best."""
        scores = np.array(self.scores[component], dtype=float)
        return np.maximum(scores - max(scores.max(), -1e9), WORST_SCORE)

    def keep(self, texts: Collection[str]) -> None:
        kept = [index for index, text in enumerate(self.proposers) if text in texts or not index]
        self.scores = {name: [values[index] for index in kept] for name, values in self.scores.items()}
        self.proposers = {
            text: by for index, (text, by) in enumerate(self.proposers.items()) if text in texts or not index
        }
