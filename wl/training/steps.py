"""Which rows each step trains on. It depends only on the seed and the step, so a run can resume anywhere."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from wl.runtime.batching import even_groups

SORTED_BATCHES = 16  # rows are grouped by length within this many batches, so the groups differ between epochs


@dataclass
class Steps:
    sizes: Sequence[int]
    batch_size: int
    seed: int

    def __post_init__(self) -> None:
        self._epoch = lru_cache(2)(self._batches)  # loading runs a step ahead of training

    @property
    def per_epoch(self) -> int:
        return math.ceil(len(self.sizes) / self.batch_size)

    def batch(self, step: int) -> list[int]:
        epoch, position = divmod(step, self.per_epoch)
        return self._epoch(epoch)[position]

    def micro_batches(self, batch: list[int], budget: int, ranks: int) -> list[list[list[int]]]:
        """For each rank, its share of `batch`, in groups that fit `budget`."""
        shares = [batch[rank::ranks] for rank in range(ranks)]
        return [
            [[share[index] for index in group] for group in even_groups([self.sizes[row] for row in share], budget)]
            for share in shares
        ]

    def _batches(self, epoch: int) -> list[list[int]]:
        shuffler = random.Random(f"{self.seed} {epoch}")
        rows = shuffler.sample(range(len(self.sizes)), len(self.sizes))
        window = SORTED_BATCHES * self.batch_size
        for start in range(0, len(rows), window):
            rows[start : start + window] = sorted(rows[start : start + window], key=self.sizes.__getitem__)
        batches = [rows[start : start + self.batch_size] for start in range(0, len(rows), self.batch_size)]
        shuffler.shuffle(batches)
        return batches
