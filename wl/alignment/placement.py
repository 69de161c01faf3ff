"""Give each piece of speech a run of the transcript's words, or none, so that the whole agrees best.

Scores count letters. A piece earns what its words agree with it beyond chance, and it costs to pass over words or
over a piece. So a badly recognised piece is still placed when its neighbours leave just its words between them.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from wl.alignment.script import Script

CHANCE_ERRORS = 0.65  # edits a letter; unrelated texts need about 0.8
JOINT_COST = 1.0  # to begin or end a piece in the middle of a phrase
SKIP_COST, SKIP_JOINT_COST = 2.0, 2.0  # to pass over words, and more for each end that is in the middle of a phrase
UNPLACED_COST = 2.0
HOPELESS_SCORE, SCORE_BEAM = -10.0, 40.0  # runs that score less, or this far under the best, are not kept
SURE_MARGIN = 1.5
LEAST_RUN_SCORE = 10.0


class Options(NamedTuple):
    """The runs of words that a piece may have. An empty run leaves it unplaced."""

    window: range
    firsts: np.ndarray
    lasts: np.ndarray
    scores: np.ndarray

    def mirrored(self, end: int) -> Options:
        window = range(end - self.window[-1], end - self.window[0] + 1)
        return Options(window, end - self.lasts, end - self.firsts, self.scores)


class Placement(NamedTuple):
    first: int
    last: int  # one past the last word
    score: float
    sure_start: bool  # no other choice of that edge does nearly as well
    sure_end: bool

    @property
    def placed(self) -> bool:
        return self.last > self.first


def options_for(heard: str, script: Script, window: range) -> Options:
    positions = np.arange(window.start, window.stop, dtype=np.int32)
    offsets = script.offsets[positions]
    lengths = offsets - offsets[:, None]
    likely = np.nonzero((lengths > max(0, len(heard) / 2 - 10)) & (lengths < 1.5 * len(heard) + 15))
    lengths, firsts, lasts = lengths[likely], positions[likely[0]], positions[likely[1]]
    texts = [script.spelling(first, last) for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True)]
    scores = CHANCE_ERRORS * (len(heard) + lengths) / 2 - cdist([heard], texts, scorer=Levenshtein.distance)[0]
    scores -= JOINT_COST * (script.joints[firsts] + script.joints[lasts])
    kept = (scores > max(HOPELESS_SCORE, scores.max(initial=0) - SCORE_BEAM)) & bool(heard)
    unplaced = np.full(len(positions), -UNPLACED_COST * bool(heard))
    return Options(
        window,
        np.r_[positions, firsts[kept]],
        np.r_[positions, lasts[kept]],
        np.r_[unplaced, scores[kept]].astype(np.float32),
    )


def place(pieces: Sequence[Options], script: Script) -> list[Placement]:
    """The best path, by the max-product form of the forward-backward algorithm, which also shows its near rivals."""
    end = len(script.words)
    skip_costs = SKIP_COST / 2 + SKIP_JOINT_COST * script.joints  # for each of a skip's two ends
    mirrored = (options.mirrored(end) for options in reversed(pieces))
    afters = [best[::-1] for best in _best_before(mirrored, skip_costs[::-1])][::-1]
    placements: list[Placement] = []
    for options, before, after in zip(pieces, _best_before(iter(pieces), skip_costs), afters, strict=True):
        window, firsts, lasts, scores = options
        onward = scores + after[lasts - window.start]
        totals = before[firsts - window.start] + onward
        # Of two paths that tie, keep to the one that has been begun.
        reached = placements[-1].last if placements else 0
        step = np.where(firsts == reached, 0, skip_costs[reached] + skip_costs[firsts])
        best = np.where(firsts < reached, -np.inf, onward - step).argmax()
        rivals = totals > totals[best] - SURE_MARGIN
        sure = [not (rivals & ((edges != edges[best]) | (firsts == lasts))).any() for edges in (firsts, lasts)]
        placements.append(Placement(int(firsts[best]), int(lasts[best]), float(scores[best]), *sure))
    return list(_without_flukes(placements))


def _without_flukes(placements: Sequence[Placement]) -> Iterator[Placement]:
    """Among much unspoken text, a short piece finds some that suits it. A long unbroken run is no chance."""
    run: list[Placement] = []
    for placement in [*placements, None]:
        if run and not (placement and placement.placed and run[-1].placed and placement.first == run[-1].last):
            is_fluke = sum(each.score for each in run) < LEAST_RUN_SCORE
            yield from (each._replace(last=each.first) if is_fluke else each for each in run)
            run = []
        run += [placement] if placement else []


def _best_before(pieces: Iterator[Options], skip_costs: np.ndarray) -> Iterator[np.ndarray]:
    """For each piece, the best score of all those before it, for each position of its window that it may begin at."""
    reached = np.full(len(skip_costs), -np.inf)
    reached[0] = 0.0
    earliest = 0
    for window, firsts, lasts, scores in pieces:
        near = slice(earliest, window.stop)
        skipped = np.maximum.accumulate(reached[near] - skip_costs[near]) - skip_costs[near]
        before = np.maximum(reached[near], skipped)[window.start - earliest :]
        yield before
        reached[near] = -np.inf
        np.maximum.at(reached, lasts, before[firsts - window.start] + scores)
        earliest = window.start
