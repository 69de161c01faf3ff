"""The second pass's steps for a batch: propose, prune and score. A `Selection` then chooses."""

from collections.abc import Sequence
from dataclasses import dataclass

from wl.asr.length import LOOKAHEAD, cut_short, new_tokens
from wl.correction.components import LIST_KEYS, Component
from wl.correction.pool import Pool
from wl.data.dataset import Utterance
from wl.schema.config import PoolConfig
from wl.scoring.normalize import basic
from wl.scoring.units import units

TEXTS_AT_ONCE = 48  # a prefix tree's mask grows with the square of its size


@dataclass
class Pipeline:
    config: PoolConfig
    components: Sequence[Component]
    reported: Sequence[Component] = ()  # these only say what they would write, and never touch the pool

    def pools(self, utterances: Sequence[Utterance], scored: bool = True) -> list[Pool]:
        pools = [Pool(utterance) for utterance in utterances]
        for component in self.components:
            for pool, hypotheses in zip(pools, component.propose(pools), strict=True):
                pool.add(component.name, hypotheses)
        if scored:
            self._score(pools)
        for component in self.reported:
            for pool, hypotheses in zip(pools, component.propose(pools), strict=True):
                pool.proposals[component.name] = hypotheses
        return pools

    def _score(self, pools: Sequence[Pool]) -> None:
        judges = [component for component in self.components if component.prunes]
        for judge in judges:  # first, to spare the dearer components most of the candidates
            _rescore(judge, pools)
            for pool in pools:
                self._prune(pool, judge.name)
        for pool in () if judges else pools:
            _prune_unheard(pool)
        for component in self.components:
            if not component.prunes:
                _rescore(component, pools)
        for pool in pools:
            pool.scores["unchanged"] = [float(not index) for index in range(len(pool.texts))]
            pool.scores["length"] = [len(units(basic(text))) for text in pool.texts]

    def _prune(self, pool: Pool, judge: str) -> None:
        """Keep the judge's favourites and each component's leaders, unless they are cut short."""
        scores = dict(zip(pool.texts, pool.scores[judge], strict=True))
        short = cut_short(list(scores.values()), list(map(units, scores)))
        whole = [text for text, is_short in zip(scores, short, strict=True) if not is_short]
        leaders = {text for proposals in pool.proposals.values() for text, _ in proposals[: self.config.leaders]}
        favourites = sorted(whole, key=lambda text: -scores[text])[: self.config.shortlist]
        pool.keep({*favourites, *leaders.intersection(whole)})


def _prune_unheard(pool: Pool) -> None:
    """With nothing to hear the candidates, each counts as no likelier than a recogniser's own, and length decides."""
    favourites = {proposals[0].text for proposals in pool.proposals.values() if proposals}
    heard = [pool.favourite(name) for name in LIST_KEYS if name in pool.proposals]
    least = max(new_tokens(units(text)) for text in heard) - LOOKAHEAD
    pool.keep({text for text in pool.texts if text in favourites or new_tokens(units(text)) >= least})


def _rescore(component: Component, pools: Sequence[Pool]) -> None:
    pieces = [
        (pool, pool.texts[start : start + TEXTS_AT_ONCE])
        for pool in pools
        for start in range(0, len(pool.proposers), TEXTS_AT_ONCE)
    ]
    scores = component.score([pool for pool, _ in pieces], [texts for _, texts in pieces])
    for (pool, _), values in zip(pieces, scores, strict=True):
        pool.scores.setdefault(component.name, []).extend(values)
