"""Fitting the selection weights on dev by MWER, and keeping only the components that earn their place."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wl.correction.pool import Pool
from wl.correction.selection import Selection
from wl.scoring.errors import word_errors
from wl.scoring.normalize import basic

ALWAYS = ("list", "unchanged", "length")  # these cost nothing to compute
STYLE_COST = 0.25  # a word in the wrong case or punctuation, against 1 for a wrong word
PULL = 3.0  # toward the best single part, in word errors for a squared unit of weight; more dev rows outweigh it
FOLDS = 5
MIN_SAVING = 0.01  # the share of held-out errors, and at least one, that a part must save to be kept
# Standard errors by which held-out rows must beat the baseline. Training seldom does harm in its own domain, and at the
# usual 95 % level, thirty dev rows cannot show that a fifth of the errors are gone.
MIN_EVIDENCE = 1.0
STEPS, STEP_SIZE = 150, 0.03
CALIBRATION_PULL, NEWTON_STEPS = 2.0, 200
SCALES = np.geomspace(0.05, 20, 60)


class HeldOut(NamedTuple):
    errors: np.ndarray  # [rows]: of the choices
    expected: float  # over all candidates by their probability, which is far less noisy


@dataclass(frozen=True)
class ScoreArrays:
    """Pools as arrays, padded to the largest."""

    names: list[str]
    scores: np.ndarray  # [rows, candidates, names]
    allowed: np.ndarray  # [rows, candidates]
    costs: np.ndarray  # [rows, candidates]

    @classmethod
    def build(cls, pools: Sequence[Pool], costs: Sequence[list[float]], parts: Collection[str]) -> ScoreArrays:
        names, shape = [*ALWAYS, *parts], (len(pools), max(map(len, costs)))
        table = cls(names, np.zeros((*shape, len(names))), np.zeros(shape, dtype=bool), np.zeros(shape))
        for row, (pool, cost) in enumerate(zip(pools, costs, strict=True)):
            table.scores[row, : len(cost)] = np.array([pool.relative(name) for name in names]).T
            table.allowed[row, : len(cost)] = [not set(names).isdisjoint(by) for by in pool.proposers.values()]
            table.costs[row, : len(cost)] = cost
        return table

    def rows(self, chosen: np.ndarray) -> ScoreArrays:
        return ScoreArrays(self.names, self.scores[chosen], self.allowed[chosen], self.costs[chosen])

    def probabilities(self, weights: np.ndarray) -> np.ndarray:
        totals = np.where(self.allowed, self.scores @ weights, -np.inf)
        odds = np.exp(totals - totals.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True)

    def errors(self, weights: np.ndarray) -> np.ndarray:
        """[rows]: the cost of each row's choice."""
        return self.costs[np.arange(len(self.costs)), self.probabilities(weights).argmax(1)]

    def fit(self) -> np.ndarray:
        """The weights with the fewest expected errors, by Adam, from and pulled toward the best single score."""
        prior = min(np.eye(len(self.names)), key=lambda single: self.errors(single).sum())
        weights, mean, square = prior.copy(), np.zeros_like(prior), np.zeros_like(prior)
        for step in range(1, STEPS + 1):
            chances = self.probabilities(weights)
            regret = self.costs - (chances * self.costs).sum(1, keepdims=True)
            gradient = np.tensordot(chances * regret, self.scores) + 2 * PULL * (weights - prior)
            mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
            weights -= STEP_SIZE * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-9)
        return weights

    def held_out(self) -> HeldOut:
        """Each row's cost under weights fitted without it. Folds are runs of rows, as speakers' rows are."""
        folds = np.arange(len(self.costs)) * FOLDS // len(self.costs)
        fits = [(self.rows(folds == fold), self.rows(folds != fold).fit()) for fold in range(FOLDS)]
        expected = sum((fold.probabilities(weights) * fold.costs).sum() for fold, weights in fits)
        return HeldOut(np.concatenate([fold.errors(weights) for fold, weights in fits]), expected)

    def scaled(self, weights: np.ndarray) -> Selection:
        """Scaling the weights changes no choice, so it is free to make a choice's share match how often it is right."""
        right = self.errors(weights) == 0
        scale = min(SCALES, key=lambda scale: ((self.probabilities(scale * weights).max(1) - right) ** 2).sum())
        return Selection(
            weights={name: float(scale * weight) for name, weight in zip(self.names, weights, strict=True)}
        )


def fit_selection(
    pools: Sequence[Pool], references: Sequence[str], needs: Mapping[str, Collection[str]], baseline: str
) -> Selection | None:
    """`needs` has the components, cheapest first. None when nothing can be shown to beat the `baseline` component."""
    if len(pools) < FOLDS:
        return None
    costs = [[cost(reference, text) for text in pool.texts] for pool, reference in zip(pools, references, strict=True)]
    kept = [name for name in needs if name not in ALWAYS]
    result = ScoreArrays.build(pools, costs, kept).held_out()
    for name in kept[::-1]:
        if name == baseline or any(name in needs[other] for other in kept):
            continue
        fewer = [other for other in kept if other != name]
        without = ScoreArrays.build(pools, costs, fewer).held_out()
        if without.expected - result.expected < max(1, MIN_SAVING * result.expected):
            kept, result = fewer, without
    untrained = list(map(cost, references, (pool.favourite(baseline) for pool in pools), strict=True))
    if lead(result.errors, untrained) <= MIN_EVIDENCE:
        return None
    arrays = ScoreArrays.build(pools, costs, kept)
    return calibrated(arrays.scaled(arrays.fit()), pools, references)


def calibrated(selection: Selection, pools: Sequence[Pool], references: Sequence[str]) -> Selection:
    """Fit confidence to how often a choice has no word error: a logistic regression, by Newton's method."""
    evidence = [selection.evidence(pool) for pool in pools]
    names, inputs = list(evidence[0]), np.array([list(row.values()) for row in evidence])
    outputs = (selection.choose(pool).text for pool in pools)
    right = np.array([basic(reference) == basic(text) for reference, text in zip(references, outputs, strict=True)])
    prior = np.array([0.0 if name == "bias" else 0.5 for name in names])  # every kind of evidence counts in favour
    pulls = np.array([0.1 if name == "bias" else CALIBRATION_PULL for name in names])
    weights = prior.copy()
    for _ in range(NEWTON_STEPS):
        chances = 1 / (1 + np.exp(-inputs @ weights))
        curvature = inputs.T @ inputs / 4 + np.diag(pulls)  # its upper bound, so that no step overshoots
        weights -= np.linalg.solve(curvature, inputs.T @ (chances - right) + pulls * (weights - prior))
    return selection.updated({"calibration": dict(zip(names, weights.tolist(), strict=True))})


def lead(costs: ArrayLike, others: ArrayLike) -> float:
    """By how many standard errors `costs` are the lower, on the same rows."""
    gains = np.asarray(others) - np.asarray(costs)
    return float(gains.sum() / np.linalg.norm(gains)) if gains.any() else 0.0


def cost(reference: str, text: str) -> float:
    wrong_words = word_errors(basic(reference), basic(text))
    return wrong_words + STYLE_COST * max(0, word_errors(reference, text) - wrong_words)
