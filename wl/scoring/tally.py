"""Running totals over rows. No transcript is kept, only a few numbers an utterance."""

from array import array
from collections import Counter
from collections.abc import Sequence

import numpy as np

from wl.schema.rows import Row
from wl.scoring.uncertainty import UNKNOWN_SPEAKER, Counts
from wl.scoring.units import character_units
from wl.scoring.utterance import SYSTEMS, Edits, Utterance

UTTERANCES_AT_ONCE = 1024
NAMED_ROWS = 10


def listing(ids: Sequence[str], total: int) -> str:
    """The first few of `total` ids."""
    unnamed = total - len(ids[:NAMED_ROWS])
    return ", ".join(map(repr, ids[:NAMED_ROWS])) + (f" and {unnamed:,} more" if unnamed else "")


class Tally:
    def __init__(self) -> None:
        self.raw_words = self.characters = self.character_units = self.reference_removed = 0
        self.words = array("i")  # one an utterance, as is `speakers`
        self.speakers = array("i")
        self.speaker_numbers: dict[str, int] = {}
        self.rows_with: Counter[str] = Counter()
        self.first_uncorrected: str | None = None
        self.blank_references = 0  # in rows where a system wrote words
        self.blank_reference_ids: list[str] = []  # the first few
        self.confidences = array("d")  # one for each row that has one, as is `right`
        self.right = array("b")
        self.improper_confidences = 0
        self._oracle_steps: list[int] = []  # what the nth hypothesis adds to the oracle's errors
        self._pending = array("i")
        self._edits = np.zeros((len(SYSTEMS), len(Edits._fields)), dtype=np.int64)
        self._errors: list[Counts] = []

    def add(self, row: Row, utterance: Utterance) -> None:
        self.words.append(utterance.words)
        self.raw_words += utterance.raw_words
        self.characters += len(utterance.reference)
        self.character_units += character_units(utterance.reference)
        self.reference_removed += bool(row.reference_removed)
        numbers = self.speaker_numbers
        self.speakers.append(numbers.setdefault(row.speaker, len(numbers)) if row.speaker else UNKNOWN_SPEAKER)
        self.rows_with.update(iter(utterance.outputs))
        self.rows_with["hypotheses"] += bool(row.hypotheses)
        if row.corrected is None and self.first_uncorrected is None:
            self.first_uncorrected = row.id
        if not utterance.words and any(output.text for output in utterance.outputs.values()):
            self.blank_references += 1
            if self.blank_references <= NAMED_ROWS:
                self.blank_reference_ids.append(row.id)
        if row.confidence is not None and row.corrected is not None:
            if 0 <= row.confidence <= 1:
                self.confidences.append(row.confidence)
                self.right.append(not utterance.outputs["corrected"].edits.errors)
            else:
                self.improper_confidences += 1

        self._oracle_steps += [0] * (len(utterance.best_so_far) - len(self._oracle_steps))
        previous = 0
        for rank, best in enumerate(utterance.best_so_far):
            if best != previous:
                self._oracle_steps[rank] += best - previous
                previous = best

        for system in SYSTEMS:
            self._pending.extend(utterance.output(system).edits)
        if len(self.words) % UTTERANCES_AT_ONCE == 0:
            self._settle()

    def edits(self, system: str) -> Edits:
        """Summed over all utterances."""
        self._settle()
        return Edits(*self._edits[list(SYSTEMS).index(system)].tolist())

    def errors(self, system: str) -> Counts:
        """Word errors, one count an utterance."""
        self._settle()
        column = list(SYSTEMS).index(system)
        return np.concatenate([batch[:, column] for batch in self._errors])

    def oracle_errors(self) -> list[int]:
        """With lists cut to 1, 2, … hypotheses."""
        return np.cumsum(self._oracle_steps).tolist()

    def _settle(self) -> None:
        edits = np.array(self._pending).reshape(-1, *self._edits.shape)  # [utterance, system, field of Edits]
        self._edits += edits.sum(axis=0)
        self._errors.append(edits[:, :, :3].sum(axis=2, dtype=np.int32))
        del self._pending[:]
