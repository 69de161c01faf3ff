"""Word errors between two transcripts. A word is one of `units`, so in Chinese or Thai it is a character."""

from collections.abc import Callable, Iterable, Sequence

from rapidfuzz.distance import Levenshtein

from wl.scoring.normalize import basic
from wl.scoring.units import Unit, character_units, prevailing_unit, units


def word_errors(reference: str, hypothesis: str) -> int:
    """Substitutions, deletions and insertions together."""
    return Levenshtein.distance(units(reference), units(hypothesis))


def error_kinds(reference: Sequence[str], hypothesis: Sequence[str]) -> tuple[int, int, int]:
    """The numbers of substitutions, deletions and insertions."""
    kinds = [edit[0] for edit in Levenshtein.editops(reference, hypothesis).as_list()]
    return kinds.count("replace"), kinds.count("delete"), kinds.count("insert")


def corpus_wer(references: Iterable[str], outputs: Iterable[str], normalise: Callable[[str], str] = basic) -> float:
    """In percent."""
    pairs = [(normalise(reference), normalise(output)) for reference, output in zip(references, outputs, strict=True)]
    return 100 * sum(word_errors(*pair) for pair in pairs) / max(1, sum(len(units(words)) for words, _ in pairs))


def corpus_unit(references: Iterable[str]) -> Unit:
    text = basic(" ".join(references))
    return prevailing_unit(character_units(text), len(units(text)))
