"""Word errors between two transcripts. A word is one of `units`, so in Chinese or Thai it is a character."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from wl.scoring.normalize import basic
from wl.scoring.units import Unit, character_units, joined, prevailing_unit, units


class Mistake(NamedTuple):
    """A stretch of neighbouring errors, such as `u s` written as `us`."""

    start: int  # in the reference's words
    end: int
    said: str
    written: str

    def touches(self, other: "Mistake") -> bool:
        return self.start <= other.end and other.start <= self.end


def word_errors(reference: str, hypothesis: str) -> int:
    """Substitutions, deletions and insertions together."""
    return Levenshtein.distance(units(reference), units(hypothesis))


def error_kinds(reference: Sequence[str], hypothesis: Sequence[str]) -> tuple[int, int, int]:
    """The numbers of substitutions, deletions and insertions."""
    kinds = [edit[0] for edit in Levenshtein.editops(reference, hypothesis).as_list()]
    return kinds.count("replace"), kinds.count("delete"), kinds.count("insert")


def alignment(reference: Sequence[str], hypothesis: Sequence[str]) -> str:
    """One letter a step, as in sclite: Correct, Substituted, Deleted or Inserted."""
    letters = {"equal": "C", "replace": "S", "delete": "D", "insert": "I"}
    return "".join(
        letters[run.tag] * max(run.src_end - run.src_start, run.dest_end - run.dest_start)
        for run in Levenshtein.opcodes(reference, hypothesis)
    )


def mistakes(reference: Sequence[str], hypothesis: Sequence[str]) -> Iterator[Mistake]:
    said = written = 0
    for block in Levenshtein.editops(reference, hypothesis).as_matching_blocks():  # ends with an empty block
        if (block.a, block.b) != (said, written):
            yield Mistake(said, block.a, joined(reference[said : block.a]), joined(hypothesis[written : block.b]))
        said, written = block.a + block.size, block.b + block.size


def corpus_wer(references: Iterable[str], outputs: Iterable[str], normalise: Callable[[str], str] = basic) -> float:
    """In percent."""
    pairs = [(normalise(reference), normalise(output)) for reference, output in zip(references, outputs, strict=True)]
    return 100 * sum(word_errors(*pair) for pair in pairs) / max(1, sum(len(units(words)) for words, _ in pairs))


def corpus_unit(references: Iterable[str]) -> Unit:
    text = basic(" ".join(references))
    return prevailing_unit(character_units(text), len(units(text)))
