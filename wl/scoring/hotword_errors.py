"""Errors on listed words and on other words, apart: B-WER and U-WER (Le et al., Interspeech 2021)."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from rapidfuzz.distance import Levenshtein

from wl.scoring.hotwords import Hotwords
from wl.scoring.units import units


@dataclass(frozen=True)
class Rate:
    errors: int
    words: int
    wer: float | None  # None where there are no such words


class HotwordTally:
    """An error belongs to the word that was said, or else to the one that was inserted."""

    def __init__(self, hotwords: Hotwords) -> None:
        self.hotwords, self._errors, self._words = hotwords, Counter[bool](), Counter[bool]()

    def add(self, reference: str, output: str) -> None:
        said, written = _is_listed(self.hotwords, reference), _is_listed(self.hotwords, output)
        self._words.update(said)
        edits = Levenshtein.editops(units(reference), units(output))
        self._errors.update(written[edit.dest_pos] if edit.tag == "insert" else said[edit.src_pos] for edit in edits)

    def rates(self) -> dict[str, Rate]:
        counts = {"listed": (self._errors[True], self._words[True]), "other": (self._errors[False], self._words[False])}
        return {
            kind: Rate(errors, words, 100 * errors / words if words else None)
            for kind, (errors, words) in counts.items()
        }


def hotword_errors(hotwords: Hotwords, references: Iterable[str], outputs: Iterable[str]) -> dict[str, Rate]:
    tally = HotwordTally(hotwords)
    for reference, output in zip(references, outputs, strict=True):
        tally.add(reference, output)
    return tally.rates()


def _is_listed(hotwords: Hotwords, text: str) -> list[bool]:
    """For each of the text's units."""
    inside = {place for start, end, _ in hotwords.mentions(text) for place in range(start, end)}
    flags, end = [], 0
    for unit in units(text):
        start = text.index(unit, end)
        end = start + len(unit)
        flags.append(not inside.isdisjoint(range(start, end)))
    return flags
