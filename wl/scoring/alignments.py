"""Which words of two transcripts go together, for the reports that show it. jiwer aligns them."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import jiwer

from wl.scoring.units import joined

LETTERS = {"equal": "C", "substitute": "S", "delete": "D", "insert": "I"}


class Mistake(NamedTuple):
    """A stretch of neighbouring errors, such as `u s` written as `us`."""

    start: int  # in the reference's words
    end: int
    said: str
    written: str


def alignment(reference: Sequence[str], hypothesis: Sequence[str]) -> str:
    """One letter a step, as in sclite: Correct, Substituted, Deleted or Inserted."""
    return "".join(
        LETTERS[chunk.type] * max(chunk.ref_end_idx - chunk.ref_start_idx, chunk.hyp_end_idx - chunk.hyp_start_idx)
        for chunk in _chunks(reference, hypothesis)
    )


def mistakes(reference: Sequence[str], hypothesis: Sequence[str]) -> Iterator[Mistake]:
    for is_right, group in groupby(_chunks(reference, hypothesis), lambda chunk: chunk.type == "equal"):
        if not is_right:
            chunks = list(group)
            start, end = chunks[0].ref_start_idx, chunks[-1].ref_end_idx
            written = hypothesis[chunks[0].hyp_start_idx : chunks[-1].hyp_end_idx]
            yield Mistake(start, end, joined(reference[start:end]), joined(written))


def _chunks(reference: Sequence[str], hypothesis: Sequence[str]) -> list[jiwer.AlignmentChunk]:
    return jiwer.process_words(" ".join(reference), " ".join(hypothesis), _SPLIT, _SPLIT).alignments[0]


_SPLIT = jiwer.ReduceToListOfListOfWords()  # the words are normalised already
