"""Errors on listed words and on other words, apart: B-WER and U-WER (Le et al., Interspeech 2021)."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from wl.scoring.hotwords import Hotwords
from wl.scoring.units import units


class Part(NamedTuple):
    errors: int
    words: int


def hotword_errors(hotwords: Hotwords, references: Iterable[str], outputs: Iterable[str]) -> tuple[Part, Part]:
    """For listed words, then the others. An error belongs to the word that was said, or else to the one inserted."""
    errors, words = Counter[bool](), Counter[bool]()
    for reference, output in zip(references, outputs, strict=True):
        said, written = _is_listed(hotwords, reference), _is_listed(hotwords, output)
        words.update(said)
        edits = Levenshtein.editops(units(reference), units(output))
        errors.update(written[edit.dest_pos] if edit.tag == "insert" else said[edit.src_pos] for edit in edits)
    return Part(errors[True], words[True]), Part(errors[False], words[False])


def _is_listed(hotwords: Hotwords, text: str) -> list[bool]:
    """For each of the text's units."""
    inside = {place for start, end, _ in hotwords.mentions(text) for place in range(start, end)}
    flags, end = [], 0
    for unit in units(text):
        start = text.index(unit, end)
        end = start + len(unit)
        flags.append(not inside.isdisjoint(range(start, end)))
    return flags
